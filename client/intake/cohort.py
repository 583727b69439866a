"""Loading a cohort: each image is prepared once, then found in the cache."""

import hashlib
import json
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from mammofed.client.imaging.preparation import VERSION, prepare
from mammofed.client.intake.cache import Cache, cache_key, packed
from mammofed.client.intake.decoding import decode
from mammofed.client.intake.layouts import read_records
from mammofed.client.intake.records import Cohort, Record, Sample, Skipped, Unusable
from mammofed.common.settings.images import Images
from mammofed.common.tasks import LABELS
from mammofed.common.terminal import track


def load_cohort(data: Path, recipe: Images, cache: Cache) -> Cohort:
    """The usable samples of `data`, labelled or not, and what was set aside."""
    records = read_records(data)
    if recipe.unit == "image":
        records = _by_image(records)
    samples, skipped = [], []

    def attempt(record: Record) -> Sample | Skipped:
        try:
            return _sample(record, recipe, Cache(cache.folder))
        except Unusable as error:
            return Skipped(record.path, str(error))
        except OSError as error:
            return Skipped(record.path, f"{error.strerror}: check the path.")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for outcome in track(pool.map(attempt, records), "Preparing images", len(records)):
            if isinstance(outcome, Sample):
                samples.append(outcome)
            else:
                skipped.append(outcome)
    return Cohort(samples, skipped)


def _by_image(records: list[Record]) -> list[Record]:
    """One record an image, with its most severe finding."""
    rows = defaultdict(list)
    for record in records:
        rows[record.file].append(record)
    worst = (max(group, key=lambda r: (None, *LABELS).index(r.label)) for group in rows.values())
    return [replace(record, box=None) for record in worst]


def _sample(record: Record, recipe: Images, cache: Cache) -> Sample:
    content = hashlib.sha256(record.file.read_bytes()).hexdigest()
    key = cache_key(VERSION, content, recipe.model_dump_json(), record.box)
    if (header := cache.get(f"header {key}")) is None:
        pixels, patient = decode(record.file)
        header = json.dumps(patient).encode()
        picture = prepare(pixels, record.box, recipe)
        cache.put([(key, packed(picture)), (f"header {key}", header)])
    return Sample(replace(record, patient=record.patient or json.loads(header)), key)
