"""What the predictor says of a stack of slices."""

import gzip
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from math import ceil, sqrt
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from segment.core.excerpts import evenly
from segment.core.files import atomic
from segment.core.geometry import resize_photo, with_longer_side
from segment.core.marks import PREDICTION_KEY, checksum
from segment.inference.encoding import NIFTI, RASTER
from segment.inference.objects.tables import Table
from segment.inference.prediction import Prediction

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class StackPrediction(Sequence[Prediction]):
    """The prediction of each slice."""

    planes: list[Prediction]
    source: Path

    def __len__(self) -> int:
        return len(self.planes)

    def __getitem__(self, place: Any) -> Any:
        return self.planes[place]

    @property
    def mask(self) -> np.ndarray:
        """SxHxW class ids."""
        return np.stack([one.mask for one in self.planes])

    @property
    def areas(self) -> dict[str, int]:
        total = Counter[str]()
        for one in self.planes:
            total.update(one.areas)
        return dict(total)

    @property
    def area_table(self) -> Table:
        tables = [one.area_table for one in self.planes]
        summed = tables[0].keys() - {"id", "class"}
        total = {key: np.sum([table[key] for table in tables], 0).tolist() for key in summed}
        shares = [count / (sum(total["pixels"]) or 1) for count in total["pixels"]]
        return tables[0] | total | {"share": shares}

    @property
    def object_table(self) -> Table:
        tables = [one.object_table for one in self.planes]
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
        shown = [resize_photo(one.overlay, size) for one in evenly(self.planes, 16)]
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
