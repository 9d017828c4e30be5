"""From what a user gives the predictor to stored values: files, pictures and arrays."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from segment.core.bands import Bands, Raster
from segment.core.errors import UserError, require
from segment.core.images import (
    header_of,
    raster_of_picture,
    read_bands,
    read_raster,
    size_of,
    upright,
)
from segment.core.labels import VOID
from segment.core.scenes import open_scene, raster_of, read_window
from segment.core.volumes import Volume
from segment.inference.encoding import NIFTI, PICTURE, RASTER
from segment.inference.objects.ground import Grid

type Photo = str | PathLike[str] | bytes | Image.Image | np.ndarray

USE_STREAM = "For many images, use stream, as in predictor.stream(Path('photos').glob('*.jpg'))."
_OVERVIEW_SIDE, _ROWS_READ = 4096, 128


@dataclass(frozen=True)
class ImageFile:
    """An image on disk, as a model of these `bands` takes it."""

    path: Path
    bands: Bands

    @cached_property
    def parts(self) -> list[Path]:
        """The files that hold it, from `path` on."""
        if not self.bands.separate:
            return [self.path]
        before, found, after = self.path.name.rpartition("_0000.")
        require(found, f"This model takes a file for each band. Give NAME_0000, not {self.path}.")
        return [self.path.with_name(f"{before}_{n:04}.{after}") for n in range(self.bands.count)]

    @property
    def slices(self) -> int:
        """0 for one image, whose pages, if it has several, are its bands."""
        pages, _, _, count = self._header.shape if self._header else (1, 0, 0, 0)
        return 0 if pages == 1 or pages * count * len(self.parts) == self.bands.count else pages

    @cached_property
    def grid(self) -> Grid | None:
        if self.slices or not (self._header and self._header.georeferenced):
            return None
        with open_scene(self.path) as scene:
            return Grid(scene.crs, scene.transform)

    @property
    def mask_suffix(self) -> str:
        """A mask keeps the form of its image."""
        if self.slices and self.path.name.lower().endswith((".nii", NIFTI)):
            return NIFTI
        return RASTER if self.slices or self.grid else PICTURE

    def read(self, page: int | None = None) -> Raster:
        """Upright, unless it lies on a grid."""
        raster = read_bands(self.parts, page) if self.parts[1:] else read_raster(self.path, page)
        return raster if self.grid else upright(raster)

    @cached_property
    def _header(self) -> Volume | None:
        return header_of(self.path)


def first_parts(names: Sequence[str], bands: Bands) -> list[str]:
    """The names of files, without those that are read as a part of another's image."""
    later = set[str]()
    for name in names:
        with suppress(UserError):  # it is reported when its turn comes
            later.update(part.as_posix() for part in ImageFile(Path(name), bands).parts[1:])
    return [name for name in names if name not in later]


def raster_in_memory(image: Image.Image | np.ndarray) -> Raster:
    if isinstance(image, Image.Image):
        return upright(raster_of_picture(image))
    if isinstance(image, list | tuple):
        require(all(isinstance(row, list) for row in image), USE_STREAM)
    array = np.asarray(image)
    require(
        array.ndim in (2, 3) and array.size and array.dtype.kind in "biuf",
        "An image must be a path, a file's bytes, a PIL image or an array of HxW or HxWxC, and "
        f"this is {array.dtype} of shape {array.shape}. For several, use batch or stream.",
    )
    return raster_of(np.atleast_3d(array), alpha=array.shape[2:] == (4,))


def pixels_of(image: Photo) -> int:
    """Without decoding it. What is wrong with an image is told when it is read."""
    if isinstance(image, str | PathLike):
        with suppress(UserError):
            return prod(size_of(Path(image).expanduser()))
    return prod(image.size if isinstance(image, Image.Image) else getattr(image, "shape", ())[:2])


class Strips:
    """A scene that is too large for memory, sliced like an array, from its top down."""

    def __init__(self, scene: Any, bands: Bands) -> None:
        self._scene, self._bands = scene, bands
        self.shape = scene.height, scene.width, bands.channels
        self._rows: slice | None = None

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        rows, columns = window
        if rows != self._rows:
            parts = self._read(*rows.indices(self.shape[0])[:2])
            self._rows, self._strip = rows, np.vstack([image for _, image, _ in parts])
        return self._strip[:, columns].copy()

    def finish(self, indices: np.ndarray) -> np.ndarray:
        """Void `indices` where nothing was measured, and give an overview of the scene."""
        step, overview = ceil(max(self.shape[:2]) / _OVERVIEW_SIDE), []
        for top, image, nodata in self._read(0, self.shape[0]):
            if nodata is not None:
                indices[top : top + len(image)][nodata] = VOID
            overview.append(image[(step // 2 - top) % step :: step, step // 2 :: step].copy())
        return np.vstack(overview)

    def _read(self, start: int, stop: int) -> Iterator[tuple[int, np.ndarray, np.ndarray | None]]:
        for top in range(start, stop, _ROWS_READ):
            raster = read_window(self._scene, (top, 0, min(_ROWS_READ, stop - top), self.shape[1]))
            yield top, self._bands(raster, self._scene.name), raster.nodata
