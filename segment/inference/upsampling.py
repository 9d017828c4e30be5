"""From logits at the network's resolution back to the image, as `F.interpolate` would do it."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from segment.core.geometry import Size
from segment.scoring.confidence import lead

_BAND_PIXELS = 2**20
_CHUNK_VALUES = 2**16  # small enough to stay in the processor's cache
_LEAD_PIXELS = 2**25  # up to which one plane of floats is quickest, and small enough
_CONTESTED = 255
_LEAST_AGREED, _ROW_VALUES = 0.7, range(2**11, 2**22)
"""Picking pixels out costs three times what whole rows do, if those suit a loop and memory."""


def winners(logits: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """The argmax over the last axis. Of two classes, the second must lead by `margin`."""
    if logits.shape[-1] == 2:
        return (logits[..., 1] - logits[..., 0] > margin).view(np.uint8)
    return logits.argmax(-1).astype(np.uint8)


def upsampled_argmax(logits: np.ndarray, size: Size, margin: float = 0.0) -> np.ndarray:
    """`winners(bilinear(logits, size), margin)`, without making the large array.

    A class that wins at the four corners of a cell wins everywhere between them, so only the few
    pixels in cells along an outline are interpolated.
    """
    if logits.shape[2] == 2 and size[0] * size[1] <= _LEAD_PIXELS:
        return (lead(logits, size) > margin).view(np.uint8)
    coarse = winners(logits, margin)
    if coarse.shape == size:
        return coarse
    corners = np.pad(coarse, (0, 1), mode="edge")
    agreed = (
        (coarse == corners[1:, :-1]) & (coarse == corners[:-1, 1:]) & (coarse == corners[1:, 1:])
    )
    cells = np.where(agreed, coarse, np.uint8(_CONTESTED))
    rows, columns = _Taps.of(logits.shape[0], size[0]), _Taps.of(logits.shape[1], size[1])
    logits = np.ascontiguousarray(logits)
    if agreed.mean() < _LEAST_AGREED and size[1] * logits.shape[2] in _ROW_VALUES:
        return _row_by_row(logits, rows, columns, margin)
    indices = cells.take(columns.before, axis=1).take(rows.before, axis=0)

    pixels = indices.reshape(-1)
    chunk = _CHUNK_VALUES // logits.shape[2]
    for start in range(0, pixels.size, _BAND_PIXELS):
        contested = start + np.flatnonzero(pixels[start : start + _BAND_PIXELS] == _CONTESTED)
        for first in range(0, contested.size, chunk):
            some = contested[first : first + chunk]
            y, x = np.divmod(some, size[1])
            pixels[some] = winners(_interpolate(logits, rows.at(y), columns.at(x)), margin)
    return indices


class _Taps(NamedTuple):
    """For each pixel along one axis: the two logits around it, and the weight of the second."""

    before: np.ndarray
    after: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, source: int, target: int) -> _Taps:
        position = np.maximum((np.arange(target) + 0.5) * (source / target) - 0.5, 0)
        before = position.astype(np.intp)
        weight = (position - before).astype(np.float32)
        return cls(before, np.minimum(before + 1, source - 1), weight)

    def at(self, pixels: np.ndarray) -> _Taps:
        return _Taps(self.before[pixels], self.after[pixels], self.weight[pixels, None])


def _row_by_row(logits: np.ndarray, rows: _Taps, columns: _Taps, margin: float) -> np.ndarray:
    @lru_cache(2)
    def widened(row: int) -> np.ndarray:
        left, right = (logits[row].take(side, axis=0) for side in (columns.before, columns.after))
        return _mix(left, right, columns.weight[:, None])

    indices = np.empty((len(rows.before), len(columns.before)), np.uint8)
    for y, (above, below, weight) in enumerate(zip(*(t.tolist() for t in rows), strict=True)):
        mixed = cv2.addWeighted(widened(above), 1 - weight, widened(below), weight, 0)
        indices[y] = winners(mixed, margin)
    return indices


def _interpolate(logits: np.ndarray, y: _Taps, x: _Taps) -> np.ndarray:
    table = logits.reshape(-1, logits.shape[2])
    upper, lower = (
        _mix(table.take(row + x.before, axis=0), table.take(row + x.after, axis=0), x.weight)
        for row in (y.before * logits.shape[1], y.after * logits.shape[1])
    )
    return _mix(upper, lower, y.weight)


def _mix(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> np.ndarray:
    second -= first
    second *= weight
    second += first
    return second
