"""Telling a mosaic of many photos' worth from one photo in more pixels.

Both are far larger than the training photos. The first needs tiles, and the second shrinking.
Whichever view has a texture more like that of the training photos is the one that the model knows.
"""

from math import prod
from typing import Any

import numpy as np

from segment.core.geometry import Preprocessing, texture

_LEAST_PHOTOS = 3
"""An image of fewer training photos' area is taken for one photo."""
_CLEARLY = 0.6
"""Photos in more pixels are the commoner case, so they get the benefit of the doubt."""
_PROBES = 4


def is_mosaic(image: Any, preprocessing: Preprocessing) -> bool:
    size = preprocessing.photo
    if not size or prod(image.shape[:2]) < _LEAST_PHOTOS * prod(size):
        return False
    if not isinstance(image, np.ndarray):  # a scene, of which no photo has the pixels
        return True
    tops, lefts = (
        np.linspace(0, max(0, whole - part), _PROBES).astype(int)
        for whole, part in zip(image.shape[:2], size, strict=True)
    )
    tiles = [texture(image[y : y + size[0], x : x + size[1]], size) for y in tops for x in lefts]
    views = np.array([np.mean(tiles, axis=0), texture(image, size)])
    of_tiles, of_whole = np.linalg.norm(views - preprocessing.texture, axis=1)
    return bool(of_tiles < _CLEARLY * of_whole)
