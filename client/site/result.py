"""What a site keeps of a finished study: the model, and a report that never leaves."""

import json
import logging
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import safetensors.numpy

from mammofed.client.dataset import Dataset
from mammofed.client.site.home import Home
from mammofed.client.site.terms import terms
from mammofed.common import metrics, wire
from mammofed.common.backbones import backbone_path
from mammofed.common.errors import Code, Refused
from mammofed.common.messages import RESULT_FILES
from mammofed.common.model import Model, Recipe
from mammofed.common.queries.view import TEST
from mammofed.common.storage import private_folder
from mammofed.common.tasks import SPLITS

log = logging.getLogger(__name__)


def write_result(home: Home, dataset: Dataset, files: dict[str, bytes], out: Path) -> None:
    """Nothing of the coordinator's is stored as it came: it is parsed, and written afresh."""
    study = dataset.study
    model, federated = _parsed(files)
    if model.recipe != Recipe.of(study) or model.task != study.settings.task:
        raise Refused(Code.OUTSIDE_STUDY, "the final model is not the study's")
    releases = [
        entry
        for entry in home.memory.entries()
        if entry["event"] == "release" and entry["study"] == study.id
    ]
    found = {
        "format": 1,
        "study": study.id,
        "site": home.identity.name,
        "federated": federated,
        "local": _local_figures(model, dataset),
        "patients": {s: len(np.unique(dataset.patient[dataset.split == s])) for s in SPLITS},
        "released": {
            "answers": len(releases),
            "bytes": sum(entry["bytes"] for entry in releases),
            "queries": sum((Counter(entry["queries"]) for entry in releases), Counter[str]()),
        },
    }
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        found,
        figures=metrics.FIGURES,
        terms=list(terms(study, home.identity.name, home.policy)),
        proxy=any(sample.record.proxy for sample in dataset.inputs.samples),
    )
    draft = out.with_name(".partial-result")
    shutil.rmtree(draft, ignore_errors=True)
    store = dataset.inputs.cache.folder
    backbone = backbone_path(store, study.backbone) if study.backbone else None
    model.save(private_folder(draft) / "model", backbone)
    (draft / "metrics.json").write_text(json.dumps(found, indent=2) + "\n")
    (draft / "report.html").write_text(page, encoding="utf-8")
    draft.rename(out)


def _parsed(files: dict[str, bytes]) -> tuple[Model, dict[str, float]]:
    try:
        text, arrays, figures = (files[name] for name in RESULT_FILES)
        given = json.loads(figures)
        federated = {n: float(given[n]) for n in metrics.FIGURES if given.get(n) is not None}
        return wire.join(Model, text, safetensors.numpy.load(arrays)), federated
    except (KeyError, ValueError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise Refused(Code.MALFORMED, "the study's result is malformed") from error


def _local_figures(model: Model, dataset: Dataset) -> dict[str, Any] | None:
    """On this site's test patients. A failure stays here, since it could depend on their data."""
    rows = dataset.rows(TEST)
    if len(np.unique(rows.y)) < 2:
        return None
    try:
        bins, confusion = metrics.tally(model.predictor.logits(rows), rows.y)
        threshold = model.threshold
        cut = None if threshold is None else float(np.log(threshold) - np.log1p(-threshold))
        return metrics.figures(bins, confusion, cut)
    except Exception:
        log.exception("The final model could not be scored on this site's test patients")
        return None
