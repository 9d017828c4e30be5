"""Results as the bytes of image files, favouring speed over the last few per cent of size."""

import zlib
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from segment.core.geometry import resize_photo, with_longer_side
from segment.core.labels import VOID, Labels
from segment.core.marks import PREDICTION_KEY, checksum

MASK_SUFFIXES = PICTURE, RASTER, NIFTI = ".png", ".tif", ".nii.gz"
_JPEG_SIDE = 65_500


def user_ids(indices: np.ndarray, labels: Labels) -> np.ndarray:
    if labels.ids == tuple(range(len(labels))):
        return indices
    table = labels.id_table()
    return (table.astype(np.uint8) if max(labels.ids) == VOID else table)[indices]


def mask_png(indices: np.ndarray, labels: Labels) -> bytes:
    """A palette PNG of the user's ids, or a 16-bit one if a palette cannot hold them."""
    ids, notes = user_ids(indices, labels), PngInfo()
    notes.add_text(PREDICTION_KEY, checksum([ids]))
    mask = Image.fromarray(ids)
    if mask.mode == "L":
        palette = np.zeros((256, 3), np.uint8)
        palette[VOID] = labels.palette()[VOID]
        palette[list(labels.ids)] = labels.colours
        mask.putpalette(palette.tobytes())
    return _png(mask, pnginfo=notes)


def geotiff(indices: np.ndarray, labels: Labels, crs: Any = None, transform: Any = None) -> bytes:
    """The user's ids with their colours and names, and void as nodata."""
    from rasterio import Env, MemoryFile

    table, (height, width) = labels.id_table(), indices.shape
    profile = {"crs": crs, "transform": transform, "nodata": table[VOID], "dtype": table.dtype}
    with Env(GDAL_CACHEMAX=2**27), MemoryFile() as file:
        with file.open(
            "GTiff", width, height, 1, **profile, tiled=True, compress="deflate"
        ) as mask:
            mask.write_colormap(1, dict(zip(labels.ids, labels.colours, strict=True)))
            mask.update_tags(
                1, **{f"class_{i}": n for i, n in zip(labels.ids, labels.names, strict=True)}
            )

            def written() -> Iterator[np.ndarray]:
                for top in range(0, height, 256):
                    rows = table[indices[top : top + 256]]
                    mask.write(rows, 1, window=((top, top + len(rows)), (0, width)))
                    yield rows

            mask.update_tags(**{PREDICTION_KEY: checksum(written())})
        return file.read()


def probability_png(probability: np.ndarray) -> bytes:
    """A grey PNG in which 255 is certainty."""
    return _png(Image.fromarray(cv2.convertScaleAbs(probability, alpha=255)))


def jpeg(image: np.ndarray) -> bytes:
    """Shrunk where it is longer than the format allows."""
    if max(image.shape) > _JPEG_SIDE:
        image = resize_photo(image, with_longer_side(image.shape[:2], _JPEG_SIDE))
    file = BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=90)
    return file.getvalue()


def _png(image: Image.Image, **more: Any) -> bytes:
    file = BytesIO()
    image.save(file, "PNG", compress_level=1, compress_type=zlib.Z_RLE, **more)
    return file.getvalue()
