"""Choosing a threshold on the validation images, and saying which scores that flatters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from segment.core.errors import require
from segment.data.dataset import Dataset, Item, Sample
from segment.data.splits.unseen import Selection
from segment.inference.labelled import examine_each
from segment.inference.prediction import Prediction
from segment.inference.predictor import Predictor
from segment.reports.charts import COLOURS, GREY, Series, chart
from segment.scoring.pools import pool_of
from segment.scoring.thresholds import THRESHOLDS, Curve, lead_counts

CURVE_FILE = "thresholds.csv"


@dataclass(frozen=True)
class Tuning:
    curve: Curve
    items: Sequence[Item]
    recall: float | None
    """What was asked for, if not the best mIoU."""

    @classmethod
    def on(
        cls, predictor: Predictor, dataset: Dataset, selection: Selection, recall: float | None
    ) -> Self:
        def counts(_: Item, sample: Sample, prediction: Prediction) -> np.ndarray:
            return lead_counts(sample.mask, prediction.logits)

        require(
            (classes := len(predictor.labels)) == 2,
            f"threshold=auto needs a model of two classes, and this one has {classes}.",
        )
        places = pool_of(np.array(selection.groups))
        pools = np.zeros((places.max() + 1, 2, len(THRESHOLDS) + 1), np.int64)
        each = examine_each(predictor, dataset, selection.items, counts, "Tuning")
        for place, own in zip(places, each, strict=True):
            pools[place] += own
        return cls(Curve.of(pools), selection.items, recall)

    @property
    def threshold(self) -> float:
        return self.curve.best(self.recall)

    def metrics(self, scored: Sequence[Item]) -> dict[str, Any]:
        tuned = {item.photo_digest for item in self.items}
        chosen = next(row for row in self.curve.rows() if row["threshold"] == self.threshold)
        return chosen | {
            "goal": "the best mIoU" if self.recall is None else f"a recall of {self.recall:g}",
            "split": "val",
            "images": len(self.items),
            "also_scored": sum(item.photo_digest in tuned for item in scored),
        }

    def warnings(self, scored: Sequence[Item]) -> list[str]:
        shared = self.metrics(scored)["also_scored"]
        which = "the" if shared == len(scored) else f"{shared:,} of the"
        text = (
            f"The threshold was tuned on {which} images that it is scored on, so all these figures "
            "are a little too good. split=test scores it on others."
        )
        return [text] * bool(shared)

    def charts(self) -> dict[str, str | None]:
        def series(x: np.ndarray, y: np.ndarray, colour: str) -> Series:
            return Series(np.c_[x, y].tolist(), colour)

        curve, chosen = self.curve, self.threshold == THRESHOLDS
        scores = [series(THRESHOLDS, y, c) for y, c in zip(curve[:3], COLOURS, strict=False)]
        mark = Series([(self.threshold, 0), (self.threshold, 1)], GREY)
        trade = [
            series(curve.recall[chosen], curve.precision[chosen], COLOURS[-1]),
            series(curve.recall, curve.precision, COLOURS[0]),
        ]
        return {"scores": chart([*scores, mark], "threshold"), "trade": chart(trade, "recall")}
