"""How far a score would move with other images, and with other seeds.

Resampling shows only what the images hold, and a few of them often lack a model's rare failures and
some classes. So each draw is also made with one imagined image, and again without the classes that
it lacks, whose stray pixels would score 0, and again less its bias. An interval spans every kind.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from segment.scoring.scores import Tally, mean_of_known, ratio

DRAWS = 2000
_Z = 1.96

type Folds = Sequence[Sequence[Tally]]
"""One variant's tallies (pools by classes): for each validation set, one for each seed."""


class Interval(NamedTuple):
    low: float
    high: float


def miou_interval(pools: Tally) -> Interval | None:
    return _interval(_draws([[pools]], 0), least=0) if _scored(pools) > 1 else None


def difference_interval(variant: Folds, other: Folds) -> Interval | None:
    """The interval of `variant`'s mIoU less `other`'s. Each draw gives both the same pools."""
    if sum(_scored(seeds[0]) for seeds in variant) < 2:
        return None
    noise = _seed_noise([*variant, *other]) / len(variant)
    return _interval(_draws(variant, 0) - _draws(other, 1), least=-1, noise=noise)


def least_share(parts: np.ndarray, wholes: np.ndarray, confidence: float) -> np.ndarray:
    """Lower bounds for the share that each column of `parts` has of `wholes`. Rows are pools."""
    parts, wholes = parts[wholes > 0], wholes[wholes > 0]
    repeats, widening = _resampling(len(wholes), 0)
    own, drawn = parts.sum(0) / wholes.sum(), (repeats @ parts) / (repeats @ wholes)[:, None]
    return np.quantile(own + widening[:, None] * (drawn - own), 1 - confidence, axis=0)


def _interval(draws: np.ndarray, least: float, noise: np.ndarray | float = 0) -> Interval:
    """The central 95% of every kind of draw, so a further kind can only widen it."""
    plain, *others, imagined = draws
    known = np.isfinite(plain)  # a draw of all-void images has no score
    kinds = np.array([*others, plain + imagined + _skew_shift(plain[known])]) + noise
    lows, highs = np.percentile(kinds[:, known], [2.5, 97.5], axis=1).clip(least, 1)
    return Interval(float(lows.min()), float(highs.max()))


def _skew_shift(draws: np.ndarray) -> float:
    """How far percentiles fall short towards the long tail, by their Edgeworth expansion."""
    errors = draws - draws.mean()
    return (_Z**2 + 2) / 6 * np.mean(errors**3) / (errors.var() or 1)


def _draws(variant: Folds, side: int) -> np.ndarray:
    """The rows of `_resampled`, and one of the imagined image's effect."""
    by_fold = [
        np.mean([[*_resampled(pools, fold), _imagined(pools, fold, side)] for pools in seeds], 0)
        for fold, seeds in enumerate(variant)
    ]
    return np.mean(by_fold, 0)


def _resampled(pools: Tally, fold: int) -> list[np.ndarray]:
    """Draws of mIoU: plain, widened, over the masks' classes alone, and corrected for bias."""
    repeats, widening = _resampling(len(pools.hits), fold)
    own, drawn = pools.total().miou, Tally(*(repeats @ counts for counts in pools))
    of_shown = mean_of_known(np.where(drawn.truth > 0, drawn.iou, np.nan))
    # The draws lie below `own` by about as much as that lies below the score of all images.
    bias = own - mean_of_known(drawn.miou)
    return [drawn.miou, own + widening * (drawn.miou - own), of_shown, drawn.miou + 2 * bias]


@lru_cache(1)
def _resampling(pools: int, fold: int) -> tuple[np.ndarray, np.ndarray]:
    """How often each draw takes each pool, and by how much its deviation is widened.

    A few pools understate their own spread. The widening turns a normal error into Student's t.
    """
    random = np.random.default_rng([pools, fold])
    repeats = random.multinomial(pools, np.full(pools, 1 / pools), DRAWS).astype(float)
    return repeats, np.sqrt(pools / random.chisquare(max(1, pools - 1), DRAWS))


def _imagined(pools: Tally, fold: int, side: int) -> np.ndarray:
    """Draws of how one more image, on which each class may score anything, would move mIoU.

    It is Jeffreys' prior in a Bayesian bootstrap, so it fades as a class gains images.
    Both sides of a comparison get the same image, and where one does well the other fails.
    """
    total = pools.total()
    size = DRAWS, len(total.truth)
    random = np.random.default_rng([fold, 0])
    # At least what painting the whole image in that class scores, which spares the background.
    least = np.nan_to_num(total.share)
    iou = least + (1 - least) * abs(side - random.beta(0.5, 0.5, size))
    # Kish's effective number: an object that dwarfs the others leaves its class with about one.
    effective = ratio(total.truth**2.0, (pools.truth**2.0).sum(0))
    weight = 1 - random.random(size) ** (1 / effective)  # Beta(1, effective)
    lacking = np.where(random.random(size) < _chance_of_lacking_class(pools), iou, total.iou)
    mixed = np.where(total.truth > 0, total.iou + weight * (iou - total.iou), lacking)
    return mean_of_known(mixed) - total.miou


def _chance_of_lacking_class(pools: Tally) -> float:
    """That a class in no mask does occur. About as many were missed as were seen just once."""
    showing = np.count_nonzero(pools.truth, axis=0)
    missed = np.sum(showing == 1) + 1 / len(pools.truth)
    return missed / max(1, np.sum(showing == 0))


def _scored(pools: Tally) -> int:
    """How many pools are not all void."""
    return int(pools.truth.any(1).sum())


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


def _scores(seeds: Sequence[Tally]) -> np.ndarray:
    return np.array([pools.total().miou for pools in seeds])
