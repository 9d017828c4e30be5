"""Georeferenced rasters, which are read a window at a time."""

import warnings
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from segment.core.bands import Raster
from segment.core.errors import UserError
from segment.core.installation import require_extra

type Window = tuple[int, int, int, int]
"""Top, left, height and width."""

_CACHE_BYTES = 2**27
muting = Lock()
"""Held while we or rasterio mute a warning, since all threads share the filters."""


@contextmanager
def open_scene(path: Path | str) -> Generator[Any]:
    require_extra("geo", "rasterio", str(path))
    import rasterio

    try:
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            with muting, warnings.catch_warnings(action="ignore"):  # a slide or a mosaic has no CRS
                scene = rasterio.open(Path(path).absolute())
            with scene:
                yield scene
    except rasterio.errors.RasterioError as error:
        raise UserError(f"Cannot read {path}: {error.__cause__ or error}. Replace it.") from error


def bounds_of(window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
    top, left, height, width = window
    return (top, top + height), (left, left + width)


def read_window(scene: Any, window: Window) -> Raster:
    pixels = np.moveaxis(scene.read(window=bounds_of(window)), 0, -1)
    return raster_of(pixels, scene.nodata, scene.colorinterp[-1].name == "alpha", mapped=True)


def raster_of(
    pixels: np.ndarray, nodata: float | None = None, alpha: bool = False, *, mapped: bool = False
) -> Raster:
    """From HxWxB stored values. On a map, what is transparent was not measured."""
    missing = np.zeros(pixels.shape[:2], bool)
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    if nodata is not None:
        # In unsigned integers 0 or the top is also a value that a single band may measure.
        missing |= (np.all if pixels.dtype.kind == "u" else np.any)(pixels == nodata, axis=2)
    if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
        missing |= ~finite.all(axis=2)
        pixels = np.where(finite, pixels, 0)
    if alpha:
        last = pixels[::4, ::4, -1]
        top = np.iinfo(last.dtype).max if last.dtype.kind in "iu" else 1
        alpha = bool(np.mean((last == 0) | (last == top)) > 0.9)
        missing |= alpha and mapped and pixels[..., -1] == 0
    if pixels.dtype == np.uint8 and pixels.shape[2] - alpha == 1:
        pixels, alpha = pixels[..., :1].repeat(3, 2), False
    return Raster(pixels, missing if missing.any() else None, alpha)
