"""From an image's stored values to the 8-bit bands that a network is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from segment.core.errors import require


class Raster(NamedTuple):
    pixels: np.ndarray
    """HxWxB, in the stored values. An 8-bit grey photo has its band thrice, like one in colour."""
    nodata: np.ndarray | None = None
    """HxW, true where nothing was measured."""
    alpha: bool = False
    """Whether the last band looks like transparency."""
    orientation: int = 1


@dataclass(frozen=True)
class Bands:
    count: int = 3
    """How many the training images had."""
    chosen: tuple[int, ...] = ()
    """Counted from 1. Empty for all."""
    black: tuple[float, ...] = ()
    white: tuple[float, ...] = ()
    """For each band in use, or one for all: the range of an image of more than 8 bits."""
    separate: bool = False
    """Whether each is a file of its own, as nnU-Net has them: NAME_0000, NAME_0001 and so on."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            **{**stored, **{key: tuple(stored[key]) for key in ("chosen", "black", "white")}}
        )

    @property
    def channels(self) -> int:
        """How many the network is given. One band is given thrice, as grey."""
        used = len(self.chosen) or self.count
        return 3 if used == 1 else used

    def fits(self, count: int, alpha: bool) -> bool:
        """Grey and colour photos stand in for each other, and transparency is dropped."""
        counts = {count, count - alpha}
        return self.count in counts or (self.count in (1, 3) and not counts.isdisjoint((1, 3)))

    def __call__(self, raster: Raster, source: object = "The image") -> np.ndarray:
        """HxWxC uint8, with 0 where nothing was measured."""
        pixels = raster.pixels
        require(
            self.fits(count := pixels.shape[2], raster.alpha),
            f"{source} has {count} bands, and the model's training images had {self.count}. Give "
            "images like those, or choose the bands in training with data.bands.",
        )
        if count > 1 and self.chosen:
            pixels = pixels[..., [band - 1 for band in self.chosen]]
        elif count > self.count:
            pixels = pixels[..., : count - raster.alpha]
        if pixels.dtype != np.uint8:
            pixels = self._scaled(pixels, raster.nodata)
        if raster.nodata is not None:
            pixels = pixels * ~raster.nodata[..., None]
        if pixels.shape[2] == 1:
            pixels = pixels.repeat(self.channels, 2)
        return np.ascontiguousarray(pixels)

    def _scaled(self, pixels: np.ndarray, nodata: np.ndarray | None) -> np.ndarray:
        black, white = self.black, self.white
        if not white:  # the model has seen only 8 bits
            measured = pixels if nodata is None else pixels[~nodata]
            black, white = usual_range(
                float(measured.min(initial=0)), float(measured.max(initial=0))
            )
        scaled = np.empty((*pixels.shape[:2], max(pixels.shape[2], len(white))), np.uint8)
        for band in range(scaled.shape[2]):
            low, high = black[band % len(black)], white[band % len(white)]
            plane = pixels[..., band % pixels.shape[2]].clip(low, high).astype(np.float32) - low
            scaled[..., band] = cv2.convertScaleAbs(plane, alpha=255 / (high - low))
        return scaled

    def __str__(self) -> str:
        ends = zip(self.black, self.white, strict=True)
        ranges = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in list(ends)[:12])
        used = f", of which {list(self.chosen)} are used" * bool(self.chosen)
        return f"{self.count}{used}" + f"; black to white is {ranges}" * bool(ranges)


def usual_range(least: float, peak: float) -> tuple[tuple[float], tuple[float]]:
    """The narrowest of 0..1 and 8 to 16 bits that holds the values, or else their own."""
    tops = (1, 255, 1023, 4095, 16383, 65535)
    return (min(0, least),), (next((top for top in tops if peak <= top), ceil(peak)),)


def as_picture(image: np.ndarray) -> np.ndarray:
    """The first three bands, to show as red, green and blue."""
    if image.shape[2] == 3:
        return image
    return np.ascontiguousarray(image[..., np.arange(3) % image.shape[2]])
