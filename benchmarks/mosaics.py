"""How often a mosaic is told from one photo in more pixels, on any folders of photos.

python benchmarks/mosaics.py PHOTOS ...

Half of each folder stands for the training photos. Mosaics are made of 3x3 of the others. For
larger photos, the training photos are shrunk to a third and the others are left as they are.
"""

import sys
from pathlib import Path

import numpy as np
from measuring import print_header, print_row

from segment.core.excerpts import evenly
from segment.core.geometry import Preprocessing, resize_photo, snap, texture
from segment.core.images import read_photo
from segment.core.inputs import list_images
from segment.inference.mosaics import is_mosaic


def trained_on(photos, size):
    usual = np.mean([texture(resize_photo(photo, size), size) for photo in photos], axis=0)
    return Preprocessing("scale", (224, 224), photo=size, texture=tuple(usual))


if __name__ == "__main__":
    print_header("Photos", "Mosaics tiled", "Larger photos shrunk", "Enlarged photos shrunk")
    for folder in map(Path, sys.argv[1:]):
        photos = [read_photo(file) for file in evenly(list_images(folder), 32)]
        known, new, size = photos[::2], photos[1::2], photos[0].shape[:2]
        draws = np.random.default_rng(0).integers(len(new), size=(10, 3, 3))
        mosaics = (
            np.vstack([np.hstack([resize_photo(new[i], size) for i in row]) for row in rows])
            for rows in draws
        )
        usual, small = trained_on(known, size), trained_on(known, snap(np.divide(size, 3), 1))
        enlarged = (resize_photo(photo, snap(np.multiply(size, 3), 1)) for photo in new)
        shares = (
            np.mean([is_mosaic(mosaic, usual) for mosaic in mosaics]),
            np.mean([not is_mosaic(photo, small) for photo in new]),
            np.mean([not is_mosaic(photo, usual) for photo in enlarged]),
        )
        print_row(folder, *(f"{share:.0%}" for share in shares))
