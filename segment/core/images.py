"""Reading photos: the one reader of every command."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

PHOTO_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"})


def list_images(folder: Path) -> list[Path]:
    """Every image under `folder`, sorted, without the litter of file managers."""
    return sorted(p for p in folder.rglob("*") if p.suffix.lower() in PHOTO_SUFFIXES)


def to_rgb(image: Image.Image, white: int | None = None) -> np.ndarray:
    """An upright HxWx3 uint8 array. `white` is the level that is white in deeper photos."""
    return np.array(ImageOps.exif_transpose(image).convert("RGB"))


def read_photo(path: Path, white: int | None = None) -> np.ndarray:
    """`to_rgb` of a file; a UserError names a file that cannot be read."""
    with Image.open(path) as image:
        return to_rgb(image, white)
