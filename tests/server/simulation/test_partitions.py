from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mammofed.client.imaging.picture import Picture
from mammofed.client.intake.cache import Cache, packed
from mammofed.client.intake.records import Record, Sample
from mammofed.common.errors import UserError
from mammofed.common.settings import load_settings
from mammofed.server.simulation.faults import disturbed, with_dropouts
from mammofed.server.simulation.partitions import by_patient, partition
from mammofed.server.simulation.scanners import Scanner, scanned, scanner_of

SAMPLES = [
    Sample(
        Record(
            f"{n}-{view}",
            Path(),
            str(n),
            "malignant" if n % 2 else "benign",
            density=n // 2 % 4 + 1,
            site=["North", "north", "South"][n % 3],
            split="test" if n % 5 == 0 else "train",
        ),
        f"{n}-{view}",
    )
    for n in range(400)
    for view in "ab"
]


def dealt(seed=0, samples=SAMPLES, **simulation):
    return partition(samples, load_settings(seed=seed, simulation=simulation))


def prevalence(samples):
    return np.mean([sample.record.label == "malignant" for sample in samples])


@pytest.mark.parametrize("kind", ["iid", "label", "size", "density", "scanner"])
def test_each_patient_is_at_one_site_and_each_site_can_join(kind):
    sites = dealt(partition=kind, sites=8, alpha=0.05)
    patients = [set(by_patient(own)) for own in sites.values()]
    assert sum(map(len, patients)) == len(set.union(*patients)) == 400
    assert sum(map(len, sites.values())) == 800 and min(map(len, patients)) >= 10
    assert sites == dealt(partition=kind, sites=8, alpha=0.05)
    assert sites != dealt(1, partition=kind, sites=8, alpha=0.05)


def test_each_partition_skews_what_it_names():
    def spread(measure, kind):
        return np.ptp([measure(own) for own in dealt(partition=kind, sites=4).values()])

    assert spread(prevalence, "label") > 0.5 > 0.25 > spread(prevalence, "iid")
    assert spread(len, "size") > 100 and spread(len, "iid") == 0
    sites = dealt(partition="density", sites=4).values()
    assert [{sample.record.density for sample in own} for own in sites] == [{1}, {2}, {3}, {4}]


def test_the_site_column_serves_unless_a_number_of_sites_is_given():
    assert list(dealt()) == ["North", "South"]
    assert list(dealt(sites=2)) == ["site-1", "site-2"]
    with pytest.raises(UserError, match="names 2 sites"):
        dealt(partition="site", sites=3)
    blank = Sample(replace(SAMPLES[0].record, site=None), "")
    with pytest.raises(UserError, match="0-a has no site name"):
        dealt(samples=[blank, *SAMPLES[1:]])


@pytest.mark.parametrize(
    ("simulation", "share"),
    [
        ({"label_noise": 0.2}, 0.2),
        ({"faulty_site": "a"}, 1),
        ({"faulty_site": "a", "fault": "shuffled-labels"}, 0.5),
    ],
)
def test_wrong_labels_never_reach_test_patients(simulation, share):
    after = disturbed({"a": SAMPLES}, load_settings(simulation=simulation), None)["a"]
    wrong = np.array(
        [prevalence([a]) != prevalence([b]) for a, b in zip(SAMPLES, after, strict=True)]
    )
    test = np.array([sample.record.split == "test" for sample in SAMPLES])
    assert not wrong[test].any() and wrong[~test].mean() == pytest.approx(share, abs=0.06)


def test_a_scanner_makes_a_new_picture_and_keeps_the_air(tmp_path):
    cache, pixels = Cache(tmp_path), np.zeros((40, 30), np.uint16)
    pixels[:, :20] = 32768
    cache.put([("0-a", packed(Picture(pixels)))])

    def through(scanner):
        return cache.picture(scanned(SAMPLES[:1], scanner, cache)[0].key).pixels / 65535

    assert through(Scanner(gamma=2))[5, 5] == pytest.approx(0.25, abs=1e-4)
    noisy = through(Scanner(noise=0.1))
    assert noisy[:, :20].std() == pytest.approx(0.1 * 0.5**0.5, rel=0.1) and not noisy[:, 20:].any()
    assert through(Scanner(resolution=0.25))[5, 19] < 0.45
    assert (cache.picture("0-a").pixels == pixels).all()
    assert len({scanner_of(place, 1) for place in range(100)}) == 100


def test_dropouts_miss_roll_calls_but_leave_a_quorum():
    settings = load_settings(simulation={"dropout": 0.5}, federation={"quorum": 3})
    loop = [None]
    link = with_dropouts(lambda _, names: dict.fromkeys(names), settings, lambda: loop[0])
    assert len(link(b"", "abcde")) == 5
    present = []
    for round_ in range(1, 300):
        loop[0] = round_, 300
        present.append(len(link(b"", "abcde")))
        assert len(link(b"", "abcde")) == 5
    assert set(present) == {3, 4, 5}
