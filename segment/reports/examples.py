"""The few images that a report shows, kept as thumbnails while all of them go by."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import ceil, isnan
from typing import Self

import numpy as np

from segment.core.excerpts import evenly
from segment.core.geometry import resize_mask, resize_photo, with_longer_side
from segment.scoring.sheet import ImageScores

THUMBNAIL_SIDE = 320
_SHOWN, _CONTRADICTED, _SAMPLED = 4, 6, 48


@dataclass(frozen=True, eq=False)
class Example:
    name: str
    scores: ImageScores
    photo: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray

    def thumbnail(self, *, enlarge: bool = False) -> Self:
        own = self.truth.shape[:2]
        size = with_longer_side(own, THUMBNAIL_SIDE if enlarge else min(THUMBNAIL_SIDE, max(own)))
        truth, predicted = resize_mask(self.truth, size), resize_mask(self.predicted, size)
        return replace(self, photo=resize_photo(self.photo, size), truth=truth, predicted=predicted)


class Examples:
    def __init__(self, images: int) -> None:
        self._shown = min(_SHOWN, ceil(images / 3))
        self._worst = _Podium(self._shown, lambda scores: -scores.miou)
        self._best = _Podium(self._shown, lambda scores: scores.miou)
        self._contradicted = _Podium(_CONTRADICTED, lambda scores: scores.contradiction)
        # The median is known only at the end, so typical images come from an even sample.
        self._sampled_positions = set(evenly(range(images), _SAMPLED))
        self.sampled: list[Example] = []

    def offer(self, position: int, example: Example) -> None:
        for podium in (self._worst, self._best, self._contradicted):
            podium.offer(example)
        if position in self._sampled_positions:
            self.sampled.append(example)

    def worst(self) -> list[Example]:
        return self._worst.examples

    def best(self) -> list[Example]:
        return _without(self._best.examples, self.worst())

    def typical(self, median: float) -> list[Example]:
        others = _without(self.sampled, self.worst() + self.best())
        scored = [example for example in others if not isnan(example.scores.miou)]
        return sorted(scored, key=lambda e: abs(e.scores.miou - median))[: self._shown]

    def contradicted(self) -> list[Example]:
        return [e for e in self._contradicted.examples if e.scores.contradiction > 0]


class _Podium:
    """The `places` examples with the highest `merit` so far, highest first."""

    def __init__(self, places: int, merit: Callable[[ImageScores], float]) -> None:
        self._places, self._merit = places, merit
        self.examples: list[Example] = []

    def offer(self, example: Example) -> None:
        if not isnan(self._merit(example.scores)):
            ranked = sorted([*self.examples, example], key=lambda e: -self._merit(e.scores))
            self.examples = ranked[: self._places]


def _without(examples: Iterable[Example], taken: list[Example]) -> list[Example]:
    return [example for example in examples if example not in taken]
