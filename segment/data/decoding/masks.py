"""A mask file's pixels, before anyone has decided what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from segment.core.errors import require
from segment.core.geometry import Size
from segment.core.images import (
    UPRIGHT,
    deep_colour,
    header_of,
    is_lossy,
    open_image,
    orientation,
    read_plane,
    stored_levels,
    turn,
)
from segment.core.labels import Colour
from segment.core.marks import is_prediction
from segment.core.volumes import Volume

BLACK = (0, 0, 0)
OPAQUE = 255
_INVERTING = [level for level in range(255, -1, -1) for _ in range(3)]
"""ImageJ's lookup table for masks, which shows objects in black."""
_MOST_DRAWN_COLOURS = 32
_MOST_COLOURS = 1024
"""A mask with more is a blurred picture or a cut-out photo, and not a map of classes."""


class MaskValue(NamedTuple):
    """One of the distinct things that a mask's pixels hold."""

    colour: Colour
    """A grey level, or an id of any size, stands in all three channels."""
    alpha: int = OPAQUE
    entry: int | None = None
    """Its index, if the file has a palette."""

    @property
    def level(self) -> int:
        return max(self.colour)

    @property
    def grey(self) -> int | None:
        return self.level if self.level == min(self.colour) else None

    @property
    def id(self) -> int | None:
        return self.grey if self.entry is None else self.entry


NO_LABEL = MaskValue((-1, -1, -1))


@dataclass(frozen=True)
class Mask:
    """Runs of equal pixels, so that each shade is interpreted once and not once a pixel."""

    size: Size
    shades: list[MaskValue]
    runs: np.ndarray
    """Each run's place in `shades`."""
    lengths: np.ndarray
    lossy: bool = False
    predicted: bool = False
    """Whether `predict` wrote it, and nobody has changed it."""

    def counts(self) -> list[int]:
        return np.bincount(self.runs, self.lengths).astype(np.int64).tolist()

    def void_where(self, nodata: np.ndarray | None) -> Mask:
        if nodata is None:
            return self
        shades = list(dict.fromkeys([*self.shades, NO_LABEL]))
        places = self.runs.astype(np.int32).repeat(self.lengths)
        places[nodata.ravel()] = shades.index(NO_LABEL)
        used, runs, lengths = _runs(places)
        return replace(self, shades=[shades[place] for place in used], runs=runs, lengths=lengths)

    def paint(self, values: Sequence[int]) -> np.ndarray:
        """A uint8 picture in which each shade has its one of `values`."""
        return np.array(values, np.uint8)[self.runs].repeat(self.lengths).reshape(self.size)


def read_mask(path: Path | str, exif: bool = True, page: int | None = None) -> Mask:
    """By its stored numbers, however a viewer would show them."""
    palette, notes = None, ""
    if volume := header_of(path):
        pixels = _plane_pixels(read_plane(path, volume, page), volume, path)
        pixels, lossy = turn(pixels, volume.orientation if exif else UPRIGHT), volume.lossy
    else:
        with open_image(path) as image:
            lossy, pixels = is_lossy(image), _stored_pixels(image, path)
            pixels = turn(pixels, orientation(image) if exif else UPRIGHT)
            palette = image.getpalette() if image.mode == "P" else None
            notes = str(image.info)
    if palette and palette != _INVERTING:
        mask = _palette_mask(pixels, palette)
    else:
        mask = mask_of_ids(pixels, lossy) if pixels.ndim == 2 else _colour_mask(pixels, lossy)
    return replace(mask, predicted=True) if is_prediction(notes, lambda: [pixels]) else mask


def mask_of_ids(ids: np.ndarray, lossy: bool = False) -> Mask:
    values, runs, lengths = _runs(ids)
    shades = [MaskValue((value, value, value)) for value in map(int, values)]
    return Mask(ids.shape[:2], shades, runs, lengths, lossy)


def _stored_pixels(image: Image.Image, path: Path | str) -> np.ndarray:
    """HxW numbers where the file holds no more than that, and otherwise HxWx4 RGBA."""
    if (deep := deep_colour(image)) is not None and _is_grey(deep):
        return deep[..., 0]
    if image.mode == "F":
        return _whole_numbers(np.asarray(image), path)
    if image.mode in ("L", "P") or image.mode.startswith("I"):
        return stored_levels(image)
    if image.mode == "1":
        return np.asarray(image.convert("L"))
    return _colour_pixels(np.asarray(image if image.mode == "RGB" else image.convert("RGBA")))


def _plane_pixels(plane: np.ndarray, volume: Volume, path: Path | str) -> np.ndarray:
    """The same, from HxWxB stored values."""
    if plane.dtype == np.uint8 and plane.shape[2] in (3, 4):
        return _colour_pixels(np.ascontiguousarray(plane))
    numbers = plane[..., 0]
    require(
        (plane[..., 1 : plane.shape[2] - volume.alpha] == plane[..., :1]).all(),
        f"{path} has {plane.shape[2]} bands or pages, and its photo is one image. Give a mask of "
        "one band, with a class id in each pixel.",
    )
    if numbers.dtype == bool:
        return numbers * np.uint8(255)
    # Tools that burn shapes into a raster call its background nodata.
    missing = np.isnan(numbers) | (numbers == (volume.nodata or np.nan))
    if missing.any():
        numbers = np.where(missing, -1, numbers.astype(float))
    return _whole_numbers(numbers, path) if numbers.dtype.kind == "f" else numbers


def _colour_pixels(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2] == 4 and not _alpha_matters(pixels):
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    if pixels.shape[2] == 4:
        return pixels
    return pixels[..., 0] if _is_grey(pixels) else cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)


def _is_grey(pixels: np.ndarray) -> bool:
    red, green, blue = cv2.split(pixels)
    return np.array_equal(red, green) and np.array_equal(red, blue)


def _alpha_matters(pixels: np.ndarray) -> bool:
    alpha = pixels[..., 3]
    if alpha.any():
        return bool(alpha.min() < OPAQUE)
    # Some programs leave the alpha of a whole drawing at zero. An empty cut-out is no drawing.
    return not 1 < len(np.unique(pixels.view("<u4"))) <= _MOST_DRAWN_COLOURS


def _whole_numbers(pixels: np.ndarray, path: Path | str) -> np.ndarray:
    if np.isfinite(pixels).all() and (pixels == pixels.round()).all():
        return pixels.astype(np.int32)
    require(
        pixels.min() >= 0 and pixels.max() <= 1,
        f"{path} holds numbers that are neither ids nor shares from 0 to 1. Export it again.",
    )
    return (pixels * 255).round().astype(np.uint8)


def _palette_mask(indices: np.ndarray, palette: list[int]) -> Mask:
    values, runs, lengths = _runs(indices)
    red, green, blue = ([*palette[channel::3], *[0] * 256] for channel in range(3))
    shades = [MaskValue((red[i], green[i], blue[i]), entry=i) for i in values.tolist()]
    return Mask(indices.shape[:2], shades, runs, lengths)


def _colour_mask(pixels: np.ndarray, lossy: bool) -> Mask:
    packed = pixels.view("<u4")[..., 0]
    values, runs, lengths = _runs(np.where(pixels[..., 3] > 0, packed, 0))  # what is not seen is 0
    channels = values.astype("<u4").view(np.uint8).reshape(-1, 4)
    if lossy or len(values) > _MOST_COLOURS:
        # Only brightness, rough hue and alpha can mean anything here: keep just those.
        level = channels[:, :3].max(axis=1, keepdims=True)
        channels[:, :3] = np.where(channels[:, :3] > level // 2, level, 0)
        values, merged = np.unique(channels.view("<u4")[:, 0], return_inverse=True)
        channels, runs, lossy = values.view(np.uint8).reshape(-1, 4), merged[runs], True
    shades = [MaskValue((red, green, blue), alpha) for red, green, blue, alpha in channels.tolist()]
    return Mask(pixels.shape[:2], shades, runs, lengths, lossy)


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values, which of them each run has, and the runs' lengths."""
    flat = values.ravel()
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    heads = flat[edges[:-1]]
    distinct = np.flatnonzero(np.bincount(heads)) if heads.dtype == np.uint8 else np.unique(heads)
    return distinct, distinct.searchsorted(heads), edges[1:] - edges[:-1]
