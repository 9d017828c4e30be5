"""Predicting a large image tile by tile, with one band of tiles in memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from segment.core.geometry import Size, bilinear
from segment.inference.upsampling import winners

_KEPT_VALUES = 2**25
"""The blended logits are kept whole up to this many, and sampled on a coarser grid beyond."""

type Network = Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]]
"""From tiles to their logits, in order."""


@dataclass(frozen=True)
class Tiling:
    size: Size
    overlap: float = 0.25
    """The least share of a tile's side that its neighbour also covers."""

    def splits(self, image: np.ndarray) -> bool:
        return image.shape[0] > self.size[0] or image.shape[1] > self.size[1]

    def predict(
        self, image: np.ndarray, network: Network, classes: int, margin: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The blended logits, reduced if they are many, and the class index of every pixel."""
        height, width = image.shape[:2]
        if width > 2 * height and isinstance(image, np.ndarray):  # so that the band is short

            def turned(tiles: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
                return map(_transposed, network(map(_transposed, tiles)))

            upright = Tiling(self.size[::-1], self.overlap)
            logits, mask = upright.predict(_transposed(image), turned, classes, margin)
            return _transposed(logits), np.ascontiguousarray(mask.T)
        step = ceil(sqrt(height * width * classes / _KEPT_VALUES))
        kept_rows, kept_columns = _centres(height, step), _centres(width, step)
        kept = np.empty((len(kept_rows), len(kept_columns), classes), np.float32)
        indices = np.empty((height, width), np.uint8)
        for top, rows in self._blended_rows(image, network, classes):
            indices[top : top + len(rows)] = winners(rows, margin)
            here = (kept_rows >= top) & (kept_rows < top + len(rows))
            kept[here] = rows[np.ix_(kept_rows[here] - top, kept_columns)]
        return kept, indices

    def _blended_rows(
        self, image: np.ndarray, network: Network, classes: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Runs of rows that no later tile touches, each with the number of its first row."""
        height, width = image.shape[:2]
        down = _weights(height, self.size[0], self.overlap)
        across = _weights(width, self.size[1], self.overlap)
        high, wide = len(down[0]), len(across[0])
        tiles = network(image[y : y + high, x : x + wide] for y in down for x in across)
        band = np.zeros((high, width, classes), np.float32)
        for top, next_top in zip(down, [*list(down)[1:], height], strict=True):
            for left in across:
                weight = np.outer(down[top], across[left])[..., None]
                band[:, left : left + wide] += bilinear(next(tiles), (high, wide)) * weight
            done = next_top - top
            yield top, band[:done]
            band[: high - done] = band[done:]
            band[high - done :] = 0
        next(tiles, None)  # lets the network's threads end


def _transposed(array: np.ndarray) -> np.ndarray:
    return array.swapaxes(0, 1)


def _weights(length: int, side: int, overlap: float) -> dict[int, np.ndarray]:
    """Where tiles start along one axis, and their weights, which sum to one at every pixel.

    A tile fades out towards its edges, where it lacks context, so no seam shows.
    """
    side = min(side, length)
    count = 1 + ceil((length - side) / max(1, int(side * (1 - overlap))))
    starts = np.linspace(0, length - side, count).round().astype(int).tolist()
    window = np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2
    total = np.zeros(length)
    for start in starts:
        total[start : start + side] += window
    return {start: (window / total[start : start + side]).astype(np.float32) for start in starts}


def _centres(length: int, step: int) -> np.ndarray:
    count = ceil(length / step)
    return ((np.arange(count) + 0.5) * length / count).astype(int)
