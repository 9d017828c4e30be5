"""Boundary IoU (Cheng et al., CVPR 2021): IoU of the bands just inside two masks' contours."""

from math import hypot

import cv2
import numpy as np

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
    predicted = np.where(truth == VOID, truth, predicted)
    true_band, predicted_band = _band(truth, width), _band(predicted, width)
    return Tally(
        _count(truth, true_band & predicted_band & (truth == predicted), classes),
        _count(truth, true_band, classes),
        _count(predicted, predicted_band, classes),
    )


def _band(mask: np.ndarray, width: int) -> np.ndarray:
    """What eroding each class by `width` would remove, at a cost free of classes and width."""
    contour = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, _NEIGHBOURS)
    contour[[0, -1]] = contour[:, [0, -1]] = 1
    reach = 2 * width - 1
    return cv2.boxFilter(contour, -1, (reach, reach), normalize=False) > 0


def _count(mask: np.ndarray, where: np.ndarray, classes: int) -> np.ndarray:
    counts = cv2.calcHist([mask], [0], where.view(np.uint8), [classes], [0, classes])
    return counts.ravel().astype(np.int64)
