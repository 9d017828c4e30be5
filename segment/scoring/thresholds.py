"""What every threshold between two classes would score, from one pass over the images."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from segment.core.errors import require
from segment.scoring.bootstrap import least_share
from segment.scoring.confidence import lead
from segment.scoring.scores import Tally

CONFIDENCE = 0.9
# Dense near 0 and 1, and short enough to type.
_LOWER = np.union1d(np.arange(1, 51) / 100, np.outer(np.arange(10, 100), 10.0 ** np.arange(-8, -2)))
THRESHOLDS = np.union1d(_LOWER.round(9), (1 - _LOWER).round(9))
_EDGES = np.array([-np.inf, *np.log(THRESHOLDS / (1 - THRESHOLDS)), np.inf])


def lead_counts(truth: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """For each true class, its pixels by how many of the thresholds they pass."""
    odds = lead(logits, (truth.shape[0], truth.shape[1]))
    return np.array([np.histogram(odds[truth == index], _EDGES)[0] for index in (0, 1)])


class Curve(NamedTuple):
    """A score for each of `THRESHOLDS`. Precision and recall are of the second class's pixels."""

    precision: np.ndarray
    recall: np.ndarray
    miou: np.ndarray
    least_recall: np.ndarray
    """What many new images reach, with `CONFIDENCE`."""

    @classmethod
    def of(cls, pools: np.ndarray) -> Self:
        """From the `lead_counts` of each pool of images."""
        counts = pools.sum(0)
        truth, first = counts.sum(1), counts.cumsum(1)[:, :-1]
        require(truth.all(), "The validation masks lack a class, so no threshold can be tuned.")
        second = truth[:, None] - first
        hits, predicted = np.c_[first[0], second[1]], np.c_[first.sum(0), second.sum(0)]
        tally = Tally(hits, truth, predicted)
        lost = pools[:, 1].cumsum(1)
        least = least_share(lost[:, -1:] - lost[:, :-1], lost[:, -1], CONFIDENCE).clip(0)
        return cls(tally.precision[:, 1], tally.recall[:, 1], tally.miou, least)

    def best(self, recall: float | None) -> float:
        """That of the best mIoU, or the highest at which new images should reach `recall`."""
        if recall is None:
            tied = THRESHOLDS[self.miou == self.miou.max()]
            return float(tied[np.abs(tied - 0.5).argmin()])
        require(
            self.least_recall[0] >= recall,
            f"No threshold reaches recall={recall:g}: the most is {self.least_recall[0]:.4f}. "
            "Ask for less, or train longer.",
        )
        return float(THRESHOLDS[self.least_recall >= recall][-1])

    def rows(self) -> Iterator[dict[str, Any]]:
        for threshold, *scores in np.c_[THRESHOLDS, np.round(self, 6).T].tolist():
            yield {"threshold": threshold, **dict(zip(self._fields, scores, strict=True))}
