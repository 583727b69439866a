"""An image as every model gets it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Picture:
    """A square region, or a whole breast with the chest wall on the left and the air at zero."""

    pixels: NDArray[np.uint16]  # over the full 16-bit range
    lesion: NDArray[np.bool_] | None = None  # the table's box or mask, in a region cut around it
