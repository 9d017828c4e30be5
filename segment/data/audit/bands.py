"""Which bands a set's images have, and the scale that brings deep ones to 8 bits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from segment.core.bands import Bands, usual_range
from segment.core.errors import require
from segment.data.audit.contents import Contents
from segment.data.dataset import Entry
from segment.data.findings import Refusal
from segment.data.settings import Settings


def choose_bands(contents: Contents, training: Sequence[Entry]) -> Bands:
    """Their count and choice, and for deep images a scale from the `training` ones."""
    settings = contents.settings
    bands = Bands(
        _usual_count(Counter((info.bands, info.alpha) for _, info in contents.surveyed)),
        tuple(settings.bands or ()),
        separate=any(pair.bands for pair, _ in contents.surveyed),
    )
    require_bands(contents, bands)
    require(
        max(bands.chosen, default=0) <= bands.count,
        f"data.bands={settings.bands} is not valid: the images have {bands.count} bands.",
    )
    return _with_scale(bands, training, settings)


def require_bands(contents: Contents, bands: Bands) -> None:
    faults = [
        f"{pair.photo}: {info.bands} bands"
        for pair, info in contents.surveyed
        if not bands.fits(info.bands, info.alpha)
    ]
    if faults:
        raise Refusal(f"These images lack the usual {bands.count} bands.", faults)


def _usual_count(kinds: Counter[tuple[int, bool]]) -> int:
    """`kinds` counts the images by their bands, and by whether the last looks like transparency."""
    opaque = Counter(bands - alpha for bands, alpha in kinds.elements())

    # Where a fourth band is infrared in some tiles, it is no transparency in the blank ones.
    def rank(count: int) -> tuple[int, int, int]:
        fitting = sum(images for kind, images in kinds.items() if Bands(count).fits(*kind))
        return fitting, opaque[count], count

    usual = max(opaque, key=rank)
    return 3 if usual == 1 and 3 in opaque else usual


def _with_scale(bands: Bands, training: Sequence[Entry], settings: Settings) -> Bands:
    deep = [entry.info.ranges for entry in training if any(entry.info.ranges)]
    if not deep:
        return bands
    used = np.array(bands.chosen or range(1, bands.count + 1)) - 1
    lows, highs = np.array([np.array(ranges)[used % len(ranges)] for ranges in deep]).T
    # A few odd images must not set the scale for all.
    black = np.quantile(lows, 0.1, axis=1, method="higher")
    white = np.quantile(highs, 0.9, axis=1, method="lower")
    white = np.where(white > black, white, np.maximum(highs.max(axis=1), black + 1))
    if any(not entry.info.ranges for entry in training):  # they must match the 8-bit ones
        black, white = map(np.array, usual_range(lows.min(), highs.max()))
    if settings.white != "auto":
        black, white = np.zeros_like(black), np.full(len(white), settings.white)
    if settings.black != "auto":
        black = np.full(len(black), settings.black)
    require((black < white).all(), "data.black must lie below data.white.")
    return replace(bands, black=(*black.tolist(),), white=(*white.tolist(),))
