"""Write a data set of noisy patches, each in its class's colour, at any size and class count.

python benchmarks/patches.py FOLDER PHOTOS HEIGHT WIDTH CLASSES
"""

import sys
from pathlib import Path

import cv2
import numpy as np

PATCHES, DRAWN_SIDE = 12, 400


def write_patches(root, photos, height, width, classes):
    rng = np.random.default_rng(0)
    colours = rng.integers(40, 215, (classes, 3)).astype(np.uint8)
    places = np.indices([min(side, DRAWN_SIDE) for side in (height, width)]).transpose(1, 2, 0)
    grain = rng.integers(0, 16, (height, width, 3), np.uint8)
    for kind in ("images", "masks"):
        (root / kind).mkdir(parents=True)
    for number in range(photos):
        centres = rng.uniform(0, places.shape[:2], (PATCHES, 2))
        nearest = np.square(places[:, :, None] - centres).sum(-1).argmin(-1)
        drawn = ((number * PATCHES + nearest) % classes).astype(np.uint8)
        mask = cv2.resize(drawn, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        clouds = cv2.resize(rng.integers(0, 24, (8, 8, 3), np.uint8), (width, height))
        cv2.imwrite(f"{root}/images/{number}.jpg", colours[mask] + clouds + grain)
        cv2.imwrite(f"{root}/masks/{number}.png", mask)


if __name__ == "__main__":
    write_patches(Path(sys.argv[1]), *map(int, sys.argv[2:]))
