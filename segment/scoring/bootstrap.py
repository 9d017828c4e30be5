"""How far mIoU would move with other images, and with other seeds."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from segment.scoring.scores import Tally

DRAWS = 2000

type Folds = Sequence[Sequence[Tally]]
"""One variant's tallies (images by classes): for each validation set, one for each seed."""


class Interval(NamedTuple):
    """The central 95% of the draws."""

    low: float
    high: float


def miou_interval(images: Tally) -> Interval | None:
    return _central(_resampled_miou(images, 0).clip(0, 1)) if len(images.hits) > 1 else None


def difference_interval(variant: Folds, other: Folds) -> Interval | None:
    """The interval of `variant`'s mIoU less `other`'s. Each draw gives both the same images."""
    if sum(len(seeds[0].hits) for seeds in variant) < 2:
        return None
    draws = _resampled_mean(variant) - _resampled_mean(other)
    return _central(draws + _seed_noise([*variant, *other]) / len(variant))


def _scores(seeds: Sequence[Tally]) -> np.ndarray:
    return np.array([images.total().miou for images in seeds])


def _resampled_mean(variant: Folds) -> np.ndarray:
    by_fold = [
        np.mean([_resampled_miou(images, fold) for images in seeds], 0)
        for fold, seeds in enumerate(variant)
    ]
    return np.mean(by_fold, 0)


def _resampled_miou(images: Tally, fold: int) -> np.ndarray:
    repeats, widening = _draws(len(images.hits), fold)
    own = images.total().miou
    return own + widening * (Tally(*(repeats @ counts for counts in images)).miou - own)


@lru_cache(1)
def _draws(images: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
    """How often each draw takes each image, and by how much its deviation is widened.

    A few images understate their own spread. The widening turns a normal error into Student's t.
    """
    random = np.random.default_rng([images, fold])
    repeats = random.multinomial(images, np.full(images, 1 / images), DRAWS).astype(float)
    return repeats, np.sqrt(images / random.chisquare(max(1, images - 1), DRAWS))


def _seed_noise(cells: Folds) -> np.ndarray:
    """Draws of the error that the choice of seeds leaves in a sum of the cells' means.

    They come from Student's t. Resampling two or three seeds would understate their spread, and
    so call chance differences real.
    """
    freedom = sum(len(seeds) - 1 for seeds in cells)
    if freedom == 0:
        return np.zeros(DRAWS)
    variance = sum(_scores(seeds).var() * len(seeds) for seeds in cells) / freedom
    error = np.sqrt(variance * sum(1 / len(seeds) for seeds in cells))
    return error * np.random.default_rng(0).standard_t(freedom, DRAWS)


def _central(draws: np.ndarray) -> Interval | None:
    known = draws[np.isfinite(draws)]  # a draw of all-void images has no score
    return Interval(*np.percentile(known, [2.5, 97.5]).tolist()) if len(known) else None
