"""A round of local training."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.dataset import Rows
from mammofed.common.queries.training import Train


def train(query: Train, rows: Rows) -> NDArray[Any]:
    from mammofed.common.nets import training

    settings = rows.dataset.settings
    trained, loss = training.train(
        query.model, rows, rows.y, settings.training, query.round, settings.seed
    )
    answer = np.concatenate([[1, loss], trained.flat() - query.model.flat()], dtype=np.float32)
    answer *= len(rows) / query.rows
    return answer
