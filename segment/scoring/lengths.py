"""How long objects are, around and along, for all of a class at once."""

from collections.abc import Sequence

import cv2
import numpy as np

from segment.scoring.components import Components

_THIN = 30
"""Of perimeter squared to area, as in a strip five times as long as wide."""
_SKELETON_WIDTH = 8
"""Thinning takes a pass for each pixel of width, so wider objects are shrunk to this first."""


def perimeters_and_lengths(found: Components, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`sides` has the width and height of a pixel at each object."""
    area, pixel = found.pixels * sides.prod(1), np.sqrt(sides.prod(1))
    rows, outlines = _outlines(found.numbers > 0, found.numbers, sides)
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
    return perimeter, length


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
