"""The confusion matrix, and every score that follows from it."""

from typing import NamedTuple, Self

import numpy as np

from segment.core.counting import joint_counts


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Pixel counts by true class (rows) and predicted class (columns), without void."""
    return joint_counts(truth, predicted, classes)[:classes, :classes]


def mean_iou(matrix: np.ndarray) -> float:
    """The mean over the classes that are in truth or prediction; NaN if all is void."""
    return float(Tally.of(matrix).miou)


class Tally(NamedTuple):
    """Pixels by class, along the last axis. Other axes, such as images, carry over to the scores.

    A score with nothing to measure is NaN, and means leave it out.
    """

    hits: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        return cls(matrix.diagonal(), matrix.sum(1), matrix.sum(0))

    def total(self) -> Tally:
        """Summed over the first axis."""
        return Tally(*(counts.sum(0) for counts in self))

    @property
    def iou(self) -> np.ndarray:
        return ratio(self.hits, self.truth + self.predicted - self.hits)

    @property
    def dice(self) -> np.ndarray:
        return ratio(2 * self.hits, self.truth + self.predicted)

    @property
    def precision(self) -> np.ndarray:
        return ratio(self.hits, self.predicted)

    @property
    def recall(self) -> np.ndarray:
        """Also called class accuracy."""
        return ratio(self.hits, self.truth)

    @property
    def share(self) -> np.ndarray:
        return ratio(self.truth, self.truth.sum(-1, keepdims=True))

    @property
    def miou(self) -> np.ndarray:
        return mean_of_known(self.iou)

    @property
    def pixel_accuracy(self) -> np.ndarray:
        return ratio(self.hits.sum(-1), self.truth.sum(-1))

    @property
    def fwiou(self) -> np.ndarray:
        return ratio(np.nansum(self.truth * self.iou, -1), self.truth.sum(-1))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)


def mean_of_known(values: np.ndarray) -> np.ndarray:
    """`nanmean` along the last axis, without its warning where nothing is known."""
    return ratio(np.nansum(values, -1), np.isfinite(values).sum(-1))
