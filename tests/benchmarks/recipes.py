"""Feature recipes without a network, cross-validated by patient within the training split.

    MAMMOFED_DATA=... python tests/benchmarks/recipes.py

Needs scikit-learn. No test patient is read, so this table may guide a choice.
"""

import os
from pathlib import Path

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mammofed.client.features.matrix import feature_matrix
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.cohort import load_cohort
from mammofed.common.model import Recipe
from mammofed.common.settings.features import Features
from mammofed.common.settings.images import Images
from mammofed.common.storage import cache_folder

RECIPES = [
    {"extract": ["glcm", "glrlm"], "enhance": ["low-pass"]},
    {"extract": ["lbp-glcm", "lpq"], "segment": "fcmrg"},
    {"extract": ["wavelet"]},
    {"extract": ["intensity"]},
    {"extract": ["shape"]},
    {"extract": ["context"]},
    {"extract": ["margin"]},
    {"extract": ["spiculation"]},
    {"extract": ["spiculation", "context"]},
    {"extract": ["spiculation", "context"], "segment": "fcmrg"},
    {"extract": ["spiculation", "context"], "enhance": ["clahe"]},
    {"extract": ["spiculation", "context"], "augment": ["scale"]},
    {"extract": ["spiculation", "context", "margin", "shape"]},
    {"extract": ["spiculation", "context", "margin", "shape", "glcm", "lbp-glcm", "wavelet"]},
]


def main():
    cache = Cache(cache_folder())
    cohort = load_cohort(Path(os.environ["MAMMOFED_DATA"]) / "cbis-mass-crops", Images(), cache)
    samples = [sample for sample in cohort.samples if sample.record.split == "train"]
    y = np.array([sample.record.label == "malignant" for sample in samples])
    patients = [sample.record.patient for sample in samples]
    splitters = [StratifiedGroupKFold(5, shuffle=True, random_state=seed) for seed in (0, 1)]
    folds = [fold for splitter in splitters for fold in splitter.split(y, y, patients)]
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(C=0.03))
    print("| `extract` | Other settings | Columns | AUC |\n|---|---|---|---|")
    for settings in RECIPES:
        recipe = Recipe(images=Images(), features=Features(**settings))
        x = feature_matrix(samples, recipe, cache, None)
        auc = cross_val_score(model, x, y, cv=folds, scoring="roc_auc").mean()
        other = ", ".join(f"`{k} = {v!r}`" for k, v in settings.items() if k != "extract")
        families = ", ".join(settings["extract"])
        print(f"| {families} | {other} | {x.shape[1]} | {auc:.3f} |".replace("'", '"'), flush=True)


if __name__ == "__main__":
    main()
