"""How well copies and the frames of clips are recognised, on sets made from folders of photos.

python benchmarks/leaks.py PHOTOS [PHOTOS ...]
"""

import logging
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from measuring import print_header, print_row
from PIL import Image

from segment.core.excerpts import evenly
from segment.core.images import read_photo
from segment.core.inputs import list_images
from segment.data.opening import open_dataset
from segment.data.record import Record
from segment.data.splits.groups import Groups

PHOTOS, CLIPS, FRAMES = 100, 20, 8


def opened(root, photos, **keys):
    """`photos` by name, stored as JPEG under names that tell nothing."""
    hidden = dict(zip(np.random.default_rng(0).permutation(len(photos)), photos, strict=True))
    for part in ("images", "masks"):
        (root / part).mkdir(parents=True)
    for number, name in hidden.items():
        mask = np.zeros(photos[name].shape[:2], np.uint8)
        mask[0] = 1
        Image.fromarray(photos[name]).save(root / "images" / f"{number}.jpg", quality=75)
        Image.fromarray(mask).save(root / "masks" / f"{number}.png")
    return open_dataset({"root": str(root), **keys}), {str(n): name for n, name in hidden.items()}


def resaved(photo, random):
    scale = random.uniform(0.4, 1.2)
    photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.rot90(photo[:, :: random.choice([1, -1])], random.integers(4)).copy()


def recognised(folder, photos, random):
    """Of re-saved photos, the shares taken for trained on: of those that were, and of others."""
    half = len(photos) // 2
    first, names = opened(folder / "first", dict(enumerate(photos[:half])))
    trained = {names[item.name] for item in first.splits["train"]}
    again, names = opened(folder / "again", {n: resaved(p, random) for n, p in enumerate(photos)})
    record = Record.from_json(first.record())
    seen = {names[n] for n in Groups(again.in_use(), again.settings).copies_of(record.train)}
    return f"{len(seen & trained)} of {len(trained)}", f"{len(seen - trained)}"


def fixed_camera(photos, random):
    """One backdrop, and in each photo a piece of another that covers 1% of it."""
    backdrop = cv2.resize(photos[0], (320, 240), interpolation=cv2.INTER_AREA)
    for photo in photos:
        shot, (top, left) = backdrop.copy(), random.integers([212, 292])
        shot[top : top + 28, left : left + 28] = cv2.resize(photo[:80, :80], (28, 28))
        yield (shot + random.normal(0, 2, shot.shape)).clip(0, 255).astype(np.uint8)


def leaking_frames(folder, photos, step, random):
    """Validation frames whose clip is also trained on. A frame moves by `step` of its width."""
    frames = {}
    for clip, photo in enumerate(evenly(photos, CLIPS)):
        height, width = photo.shape[0] // 2, int(photo.shape[1] / (1 + step * FRAMES))
        for frame in range(FRAMES):
            top, left = height // 2 + random.integers(-3, 4), round(frame * step * width)
            view = photo[top : top + height, left : left + width] * random.uniform(0.95, 1.05)
            frames[clip, frame] = view.clip(0, 255).astype(np.uint8)
    dataset, names = opened(folder / f"pan {step}", frames, val_ratio=0.3)
    train, val = ([names[item.name][0] for item in dataset.splits[s]] for s in ("train", "val"))
    return f"{np.isin(val, train).sum()} of {len(val)}"


if __name__ == "__main__":
    logging.disable()
    copies = "Copies found", "Others taken for copies"
    print_header(
        "Photos", *copies, "Fixed camera: found", "Others", "Leaks at 5% a frame", "At 25%"
    )
    for source in map(Path, sys.argv[1:]):
        random = np.random.default_rng(0)
        photos = [read_photo(file) for file in evenly(list_images(source), PHOTOS)]
        with TemporaryDirectory() as name:
            folder, os.environ["SEGMENT_CACHE"] = Path(name), name
            print_row(
                str(source),
                *recognised(folder / "own", photos, random),
                *recognised(folder / "fixed", [*fixed_camera(photos, random)], random),
                *(leaking_frames(folder, photos, step, random) for step in (0.05, 0.25)),
            )
