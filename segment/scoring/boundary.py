"""Boundary IoU (Cheng et al., CVPR 2021): IoU of the bands just inside two masks' contours."""

from math import hypot

import cv2
import numpy as np

from segment.core.counting import joint_counts
from segment.core.geometry import Size
from segment.core.labels import VOID
from segment.scoring.scores import Tally

DIAGONAL_SHARE = 0.02
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def band_width(size: Size) -> int:
    return max(1, round(DIAGONAL_SHARE * hypot(*size)))


def boundary_tally(truth: np.ndarray, predicted: np.ndarray, classes: int, width: int) -> Tally:
    """The pixels of each class in both bands, in the truth's band and in the prediction's."""
    # Void is cut out of the prediction too, so that what is predicted there changes no score.
    predicted = predicted | _void_where(truth == VOID)
    counts = joint_counts(_band(truth, width), _band(predicted, width), classes)
    return Tally(*(tally[:classes] for tally in Tally.of(counts)))


def _band(mask: np.ndarray, width: int) -> np.ndarray:
    """The mask, with void for what eroding each class by `width` would leave.

    Its cost is free of the classes and the width.
    """
    contour = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, _NEIGHBOURS)
    contour[[0, -1]] = contour[:, [0, -1]] = 1
    reach = 2 * width - 1
    inner = cv2.boxFilter(contour, -1, (reach, reach), normalize=False) == 0
    return mask | _void_where(inner)


def _void_where(condition: np.ndarray) -> np.ndarray:
    """Void has every bit set, so `|` puts it into a mask, many times quicker than `np.where`."""
    return condition.view(np.uint8) * np.uint8(VOID)
