import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mammofed.common import wire
from mammofed.server.pipeline import fit
from support import Matrix, on_table, skewed_table

REFERENCES = {
    "lda": LinearDiscriminantAnalysis(solver="lsqr"),
    "deep-logistic": LogisticRegression(C=1 / 5, tol=1e-10, max_iter=1000),
}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("model", REFERENCES)
def test_label_skewed_sites_equal_scikit_learn_on_the_pooled_rows(model, classes):
    x, y, _, split = table = skewed_table(classes=classes)
    fitted, _ = on_table(fit, *table, model=model, classical={"l2": 5})
    pooled = make_pipeline(StandardScaler(), REFERENCES[model])
    pooled.fit(x[split == "train"].astype(float), y[split == "train"])
    found = softmax(fitted.logits(Matrix(x)), axis=1)
    assert np.allclose(found, pooled.predict_proba(x.astype(float)), atol=1e-4)


@pytest.mark.parametrize("model", REFERENCES)
def test_masked_equals_clear(model):
    fits = [
        on_table(fit, *skewed_table(), model=model, federation={"masking": masking})[0]
        for masking in (True, False)
    ]
    assert wire.digest(fits[0]) == wire.digest(fits[1])


def test_test_patients_move_neither_the_model_nor_its_operating_point():
    x, y, site, split = skewed_table()
    other = np.where((split == "test")[:, None], -x, x)
    (a, cut_a), (b, cut_b) = (
        on_table(fit, rows, y, site, split, model="deep-logistic") for rows in (x, other)
    )
    assert wire.digest(a) == wire.digest(b) and cut_a == cut_b
