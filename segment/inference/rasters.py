"""Inputs whose prediction keeps their form: a georeferenced scene, and a stack of slices."""

import gzip
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from math import ceil, sqrt
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from segment.core.bands import Bands
from segment.core.excerpts import evenly
from segment.core.files import atomic
from segment.core.geometry import resize_photo, with_longer_side
from segment.core.images import header_of
from segment.core.labels import PREDICTION_KEY, VOID, checksum
from segment.core.scenes import read_window
from segment.inference.prediction import Prediction, Table

if TYPE_CHECKING:
    from pandas import DataFrame

MASK_SUFFIXES = PICTURE, RASTER, NIFTI = ".png", ".tif", ".nii.gz"
_OVERVIEW_SIDE, _ROWS_READ = 4096, 128


def slices_of(path: Path, bands: Bands) -> int:
    """0 for one image, whose pages, if it has several, are its bands."""
    pages, _, _, count = volume.shape if (volume := header_of(path)) else (1, 0, 0, 0)
    return 0 if pages == 1 or (pages * count == bands.count and count != bands.count) else pages


def is_georeferenced(path: Path) -> bool:
    return bool((volume := header_of(path)) and volume.georeferenced)


def mask_suffix(path: Path, bands: Bands) -> str:
    if slices_of(path, bands):
        return NIFTI if path.name.lower().endswith((".nii", NIFTI)) else RASTER
    return RASTER if is_georeferenced(path) else PICTURE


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


@dataclass(frozen=True, eq=False)
class StackPrediction(Sequence[Prediction]):
    """The prediction of each slice."""

    slices: list[Prediction]
    source: Path

    def __len__(self) -> int:
        return len(self.slices)

    def __getitem__(self, place: Any) -> Any:
        return self.slices[place]

    @property
    def mask(self) -> np.ndarray:
        """SxHxW class ids."""
        return np.stack([one.mask for one in self.slices])

    @property
    def areas(self) -> dict[str, int]:
        total = Counter[str]()
        for one in self.slices:
            total.update(one.areas)
        return dict(total)

    @property
    def area_table(self) -> Table:
        tables = [one.area_table for one in self.slices]
        summed = tables[0].keys() - {"id", "class"}
        total = {key: np.sum([table[key] for table in tables], 0).tolist() for key in summed}
        shares = [count / (sum(total["pixels"]) or 1) for count in total["pixels"]]
        return tables[0] | total | {"share": shares}

    @property
    def object_table(self) -> Table:
        tables = [one.object_table for one in self.slices]
        slices = [place for place, table in enumerate(tables) for _ in table["object"]]
        joined = {key: [value for table in tables for value in table[key]] for key in tables[0]}
        return {"slice": slices} | joined

    @property
    def objects(self) -> DataFrame:
        """A row for each object in each slice."""
        from pandas import DataFrame

        return DataFrame(self.object_table)

    @property
    def overlay(self) -> np.ndarray:
        """Up to 16 slices, side by side."""
        size = self[0].indices.shape
        size = with_longer_side(size, min(512, max(size)))
        shown = [resize_photo(one.overlay, size) for one in evenly(self.slices, 16)]
        across = ceil(sqrt(len(shown)))
        shown += [np.zeros_like(shown[0])] * (-len(shown) % across)
        return np.vstack(
            [np.hstack(shown[at : at + across]) for at in range(0, len(shown), across)]
        )

    def mask_file(self, suffix: str) -> bytes:
        mask = self.mask
        if suffix == NIFTI:
            import nibabel

            source: Any = nibabel.load(self.source)
            image = nibabel.Nifti1Image(mask.T, source.affine)
            image.header["descrip"] = f"{PREDICTION_KEY}={checksum(mask)}"
            return gzip.compress(image.to_bytes(), 1, mtime=0)
        import tifffile

        notes, file = {"axes": "ZYX", PREDICTION_KEY: checksum(mask)}, BytesIO()
        tifffile.imwrite(file, mask, photometric="minisblack", compression="zlib", metadata=notes)
        return file.getvalue()

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the mask as a TIFF stack, or to a `.nii.gz` on the grid of a NIfTI input."""
        with atomic(path := Path(path).expanduser()) as scratch:
            scratch.write_bytes(self.mask_file(NIFTI if path.name.endswith(NIFTI) else RASTER))
        return path
