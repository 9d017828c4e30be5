"""The size and shape of all the objects of a class at once: one by one, thousands take seconds."""

from collections.abc import Sequence

import cv2
import numpy as np

from segment.core.geometry import bilinear
from segment.inference.objects.ground import Ground
from segment.scoring.components import Components

MEASURES = (
    *("pixels", "area", "perimeter", "length", "centroid_x", "centroid_y"),
    *("left", "top", "width", "height", "confidence"),
)
_THIN = 30
"""Of perimeter squared to area, as in a strip five times as long as wide."""
_SKELETON_WIDTH = 8
"""Thinning takes a pass for each pixel of width, so wider objects are shrunk to this first."""
_ROWS = 256


def measure(own: np.ndarray, probability: np.ndarray, ground: Ground) -> dict[str, np.ndarray]:
    """`MEASURES` of the objects in `own`. The `probability` of their class is of any resolution."""
    found = Components.of(own)
    sides = ground.at(found.centres)
    area, pixel = found.pixels * sides.prod(1), np.sqrt(sides.prod(1))
    rows, outlines = _outlines(own, found.numbers, sides)
    perimeter = np.bincount(rows, [cv2.arcLength(outline, True) for outline in outlines])
    length = np.zeros(len(area))
    np.maximum.at(length, rows, [max(cv2.minAreaRect(outline)[1]) for outline in outlines])
    length += pixel  # outlines run through the centres of pixels

    thin = np.flatnonzero(perimeter**2 > _THIN * area)
    width = 2 * area[thin] / perimeter[thin]
    steps = 2 ** np.log2(width / pixel[thin] / _SKELETON_WIDTH).clip(0).round().astype(int)
    for step in np.unique(steps).tolist():
        some = thin[steps == step]
        # A skeleton stops half the width short of either end.
        along = _skeleton_lengths(found, some, step, sides) + width[steps == step]
        length[some] = np.maximum(length[some], along)

    sizes = found.pixels, area, perimeter, length, *found.centres.T, *found.boxes.T
    return dict(zip(MEASURES, (*sizes, _confidence(found, own, probability)), strict=True))


def _outlines(
    own: np.ndarray, numbers: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, Sequence[np.ndarray]]:
    """Every contour, also of holes, on the ground; and the row of each one's object."""
    contours, _ = cv2.findContours(own.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    x, y = np.reshape([contour[0] for contour in contours], (-1, 2)).astype(int).T
    rows = numbers[y, x] - 1
    scales = sides.astype(np.float32)[rows]
    return rows, [c.astype(np.float32) * scale for c, scale in zip(contours, scales, strict=True)]


def _skeleton_lengths(
    found: Components, some: np.ndarray, step: int, sides: np.ndarray
) -> np.ndarray:
    from skimage.morphology import skeletonize

    corners, sizes = np.hsplit(found.boxes[some], 2)
    (left, top), (right, bottom) = corners.min(0), (corners + sizes).max(0)
    numbers = found.numbers[top:bottom:step, left:right:step]
    chosen = np.zeros(len(sides) + 1, bool)
    chosen[some + 1] = True
    rows, outlines = _outlines(skeletonize(chosen[numbers]), numbers, sides * step)
    # A contour goes along both sides of a skeleton. Its stairs would add up to 8%.
    lengths = [
        cv2.arcLength(cv2.approxPolyDP(outline, stair, True), True) / 2
        for outline, stair in zip(outlines, (step * sides[rows].mean(1)).tolist(), strict=True)
    ]
    return np.bincount(rows, lengths, len(sides))[some]


def _confidence(found: Components, own: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """It is the log odds that are enlarged, as for the mask."""
    probability = probability.clip(1e-7, 1 - 1e-7)
    odds = bilinear(np.log(probability / (1 - probability)), (own.shape[0], own.shape[1]))
    total = np.zeros(len(found.pixels) + 1)
    for top in range(0, len(own), _ROWS):
        inside, rows = own[top : top + _ROWS], slice(top, top + _ROWS)
        values = 1 / (1 + np.exp(-odds[rows][inside]))
        total += np.bincount(found.numbers[rows][inside], values, len(total))
    return total[1:] / found.pixels
