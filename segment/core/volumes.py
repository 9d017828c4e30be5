"""The formats of science, medicine and remote sensing, each read by its own library."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from segment.core.errors import require
from segment.core.installation import require_extra
from segment.core.marks import PREDICTION_KEY

MAX_VALUES = 2**32
_GDAL_METADATA, _GDAL_NODATA, _ORIENTATION, _WORLD_TRANSFORMS = 42112, 42113, 274, (33922, 34264)


@dataclass(frozen=True)
class Volume:
    """What a file's header says, and a way to its pixels."""

    shape: tuple[int, ...]
    """Pages, height, width and bands."""
    load: Callable[[], np.ndarray]
    nodata: float | None = None
    alpha: bool = False
    """Whether the file calls its last band alpha, as writers also do with infrared."""
    orientation: int = 1
    georeferenced: bool = False
    lossy: bool = False
    notes: str = ""
    """The free text of its header."""


def open_volume(path: Path | str) -> Volume | None:
    """None for a file that is Pillow's to read."""
    name = str(path).lower()
    if not name.endswith(VOLUME_SUFFIXES):
        return None
    return next(read for suffixes, read in READERS.items() if name.endswith(suffixes))(path)


def _volume(
    path: Path | str, shape: tuple[int, ...], axes: str, load: Callable[[], Any], **more: Any
) -> Volume:
    """`axes` are in tifffile's letters: Y, X, C or S for bands, and any other for pages."""
    order = sorted(range(len(axes)), key=lambda axis: "YXCS".find(axes[axis]))
    sides = [prod(n for n, a in zip(shape, axes, strict=True) if a in k) for k in ("Y", "X", "CS")]
    require(prod(shape), f"{path} holds no pixels. Replace or remove it.")
    arranged = prod(shape) // prod(sides), *sides

    def pixels() -> np.ndarray:
        require(
            prod(shape) <= MAX_VALUES,
            f"{path} has {prod(shape):,} values, past the limit of {MAX_VALUES:,}. Cut it up.",
        )
        stored = np.asarray(load())
        require(stored.dtype.kind in "biuf", f"{path} holds {stored.dtype}, not real numbers.")
        native = stored.astype(stored.dtype.newbyteorder("="), copy=False)
        return native.reshape(shape).transpose(order).reshape(arranged)

    return Volume(arranged, pixels, **more)


def _guessed_axes(path: Path | str, shape: tuple[int, ...]) -> str:
    """Of a bare array. A last axis that is far the shortest holds the bands."""
    require(2 <= len(shape) <= 4, f"{path} holds an array of shape {shape}, which is no image.")
    if len(shape) > 2 and shape[-1] < min(shape[-3:-1]):
        return "ZYXS"[-len(shape) :]
    return {2: "YX", 3: "ZYX", 4: "ZCYX"}[len(shape)]


def _tiff(path: Path | str) -> Volume | None:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series: Any = file.series[0]
        page, shape, axes = series.keyframe, series.shape, series.axes
        notes = f"{page.description} {page.tags.valueof(_GDAL_METADATA)}"
        # Palettes, CMYK and YCbCr are ways to store a picture's colours, and are no bands.
        if page.photometric > 2 and shape == page.shape and PREDICTION_KEY not in notes:
            return None
        alike = [other for other in file.series if other.shape == shape]
        if "Q" in axes and "S" not in axes:  # a bare array, which tifffile has cut into pages
            axes = _guessed_axes(path, shape)
        nodata, turn = page.tags.valueof(_GDAL_NODATA), page.tags.valueof(_ORIENTATION, 1)
        more = {
            "nodata": float(nodata) if nodata else None,
            "alpha": page.extrasamples[-1:] in ((1,), (2,)),
            "orientation": int(turn) if turn in range(1, 9) else 1,
            "georeferenced": any(code in page.tags for code in _WORLD_TRANSFORMS),
            "notes": notes,
            "lossy": page.compression in (6, 7),
        }
        places = [file.series.index(other) for other in alike]  # a writer may append one by one

    def load() -> np.ndarray:
        with tifffile.TiffFile(path) as file:
            parts = [file.series[place].asarray() for place in places]
        return np.stack(parts) if parts[1:] else parts[0]

    return _volume(path, (len(places), *shape), f"I{axes}", load, **more)


def _npy(path: Path | str) -> Volume:
    array = np.load(path, mmap_mode="r")
    return _volume(path, array.shape, _guessed_axes(path, array.shape), lambda: array)


def _nifti(path: Path | str) -> Volume:
    require_extra("medical", "nibabel", str(path))
    import nibabel

    image: Any = nibabel.load(path)
    axes, notes = "XYZCCCC"[: image.ndim], str(image.header["descrip"])
    return _volume(path, image.shape, axes, lambda: image.dataobj, notes=notes)


def _dicom(path: Path | str) -> Volume:
    require_extra("medical", "pydicom", str(path))
    from pydicom import dcmread
    from pydicom.pixels import apply_modality_lut

    file = dcmread(path, defer_size=1024)
    shape = int(file.get("NumberOfFrames") or 1), file.Rows, file.Columns, file.SamplesPerPixel
    return _volume(path, shape, "ZYXS", lambda: apply_modality_lut(file.pixel_array, file))


def _heif(path: Path | str) -> Volume:
    require(
        find_spec("pillow_heif"),
        f"{path} is HEIC. Convert it to JPEG, or pip install pillow-heif, which is not among "
        "segment's requirements as its wheels are under the GPL.",
    )
    from pillow_heif import open_heif

    file = open_heif(path)
    bands = 1 if file.mode[0] in "LI" else 3
    shape = *file.size[::-1], bands
    return _volume(path, shape, "YXS", lambda: np.atleast_3d(file)[..., :bands], lossy=True)  # type: ignore[call-overload]


READERS: dict[tuple[str, ...], Callable[[Path | str], Volume | None]] = {
    (".tif", ".tiff"): _tiff,
    (".npy",): _npy,
    (".nii", ".nii.gz"): _nifti,
    (".dcm", ".dicom"): _dicom,
    (".heic", ".heif"): _heif,
}
VOLUME_SUFFIXES = tuple(suffix for suffixes in READERS for suffix in suffixes)
