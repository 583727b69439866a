"""The report's findings in plain words."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from mammofed.server.results import HIDING

PARTITIONS = {
    "given": "Each data set is one site.",
    "site": "The sites are those of the table's site column.",
    "iid": "Patients were dealt to the sites at random, so these differ less than hospitals do.",
    "label": "Patients were dealt so that the sites differ in how common each class is.",
    "size": "Patients were dealt so that the sites differ in size.",
    "density": "Patients were dealt by breast density, from the first site to the last.",
    "scanner": "Patients were dealt to the sites at random, and then rescanned in simulation.",
}
FIDELITY = {
    "exact": "The method is exact: it gives the model that the pooled data would.",
    "binned": "The method is binned: it gives the model that the pooled data would on shared bins.",
    "approximate": "The method is approximate: pooling the data would give a different model.",
    "substitute": "The method is a substitute for one whose model would be patients' records.",
}
_TITLES = {
    "malignancy": "Telling malignant from not malignant",
    "abnormality": "Telling abnormal from normal",
    "density": "Grading breast density",
}
_PAIRS = {
    "malignancy": "one malignant image and one that is not, the model scores the malignant one",
    "abnormality": "one abnormal image and one normal, the model scores the abnormal one",
    "density": "one image of a density grade and one of another, the model scores the right one",
}
_VERDICTS = {
    "helped": "helped {}",
    "hurt": "hurt {}",
    "no clear difference": "made no clear difference at {}",
    "too few to tell": "cannot be judged at {} for lack of test patients",
    "cannot train alone": "gave a model to {} that could not train one alone",
}


def title(task: str) -> str:
    return _TITLES[task]


def reading(task: str, figures: Mapping[str, Any]) -> str:
    low, high = figures["auc_ci"]
    text = f"Given {_PAIRS[task]} higher {figures['auc'] * 100:.0f} times in 100."
    if high < 0.5:
        return f"{text} That is worse than guessing."
    return f"{text} With this many patients, that could be chance." if low <= 0.5 else text


def joining(sites: Mapping[str, Mapping[str, Any]]) -> str:
    tally = Counter(row["verdict"] for row in sites.values())
    *first, last = (
        phrase.format(f"{tally[verdict]} site{'s' * (tally[verdict] > 1)}")
        for verdict, phrase in _VERDICTS.items()
        if tally[verdict]
    )
    text = f"On their own patients, joining {', '.join(first)}{' and ' * bool(first)}{last}."
    paired = [row.get("all_patients", {}) for row in sites.values()]
    if intervals := [pair["difference_ci"] for pair in paired if "difference" in pair]:
        better, worse = sum(low > 0 for low, _ in intervals), sum(high < 0 for _, high in intervals)
        counts = {"clearly better than": better, "clearly worse than": worse}
        clear = " and ".join(f"{phrase} {count}" for phrase, count in counts.items() if count)
        text += (
            f" On all sites' patients, the joint model is {clear or 'not clearly apart from any'}"
            f" of the {len(intervals)} trained alone."
        )
    return text


def masks(sites: int, masking: bool) -> str:
    if not masking:
        return "Masking was off, so the coordinator read each site's own answers."
    if sites == 1:
        return "A site that is alone cannot be hidden by masks: every total is its own answer."
    if sites < HIDING:
        return (
            "Masks cannot hide one of two sites: its answer is the total less the other's, which"
            " the other site knows."
        )
    return (
        f"Masks let the coordinator read the answers marked below only as totals over {HIDING} or"
        " more sites, as long as it follows the protocol."
    )
