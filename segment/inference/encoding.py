"""Results as the bytes of image files, favouring speed over the last few per cent of size."""

import zlib
from io import BytesIO

import cv2
import numpy as np
from PIL import Image

from segment.core.geometry import resize_photo, with_longer_side
from segment.core.labels import Labels

_JPEG_SIDE = 65_500


def user_ids(indices: np.ndarray, labels: Labels) -> np.ndarray:
    if labels.ids == tuple(range(len(labels))):
        return indices
    return np.array(labels.ids, np.min_scalar_type(max(labels.ids)))[indices]


def mask_png(indices: np.ndarray, labels: Labels) -> bytes:
    """A palette PNG of the user's ids, or a 16-bit one if a palette cannot hold them."""
    mask = Image.fromarray(user_ids(indices, labels))
    if mask.mode == "L":
        palette = np.zeros((256, 3), np.uint8)
        palette[list(labels.ids)] = labels.colours
        mask.putpalette(palette.tobytes())
    return _png(mask)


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


def _png(image: Image.Image) -> bytes:
    file = BytesIO()
    image.save(file, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return file.getvalue()
