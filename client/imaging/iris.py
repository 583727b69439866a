"""The iris filter (Kobatake and Murakami 1996): how far gradients converge on each pixel."""

import cv2
import numpy as np

from mammofed.client.imaging.arrays import QUANTUM, Grey, Mask, blur, blur_within, disc, gradient

LINES = 16
_WORKING_PIXELS = 160 * 96  # a rounded opacity needs no more, and the cost stays fixed


def convergence(image: Grey, tissue: Mask, shortest: int, longest: int) -> Grey:
    """The mean over half-lines of the best mean cosine along each, from -1 to 1."""
    gx, gy = gradient(image)
    length = np.hypot(gx, gy)
    inverse = (tissue & (length > QUANTUM / 10)) / np.maximum(length, QUANTUM / 10)
    ux, uy = (np.pad(g * inverse, longest) for g in (gx, gy))
    height, width = image.shape
    output = np.zeros(image.shape, np.float32)
    for angle in np.arange(LINES) * 2 * np.pi / LINES:
        dx, dy = float(np.cos(angle)), float(np.sin(angle))
        cosine = -(ux * dx + uy * dy)
        total, best = np.zeros_like(output), np.full_like(output, -1)
        for radius in range(1, longest + 1):
            x, y = longest + round(radius * dx), longest + round(radius * dy)
            total += cosine[y : y + height, x : x + width]
            if radius >= shortest:
                np.maximum(best, total / radius, out=best)
        output += best
    return output / LINES


def iris(image: Grey, tissue: Mask, reach: float) -> Grey:
    """The filter's positive part, for opacities with a radius of up to `reach` pixels."""
    zoom = min(1, np.sqrt(_WORKING_PIXELS / image.size), 16 / reach)
    size = [max(1, round(side * zoom)) for side in image.shape[::-1]]
    small, inside = (
        cv2.resize(x, size, interpolation=cv2.INTER_AREA)
        for x in (blur_within(image, tissue, 1 / zoom), tissue.astype(np.float32))
    )
    longest = max(2, round(reach * zoom))
    output = convergence(small, inside > 0.99, max(1, longest // 3), longest)
    return cv2.resize(output, image.shape[::-1]).clip(0, 1) * tissue


def candidates(image: Grey, tissue: Mask, reach: float, count: int) -> list[tuple[int, int]]:
    """The strongest peaks of the filter as (x, y), best first."""
    output = blur(iris(image, tissue, reach), max(reach / 16, 0.5)) * tissue
    peaks = (output == cv2.dilate(output, disc(max(1, round(reach / 4))))) & (output > 0.05)
    y, x = np.nonzero(peaks)
    best = np.argsort(-output[y, x], kind="stable")[:count]
    return list(zip(x[best].tolist(), y[best].tolist(), strict=True))
