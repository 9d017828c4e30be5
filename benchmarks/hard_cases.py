"""Foreground IoU of the default recipes on 20 training photos of thin lines, and of small spots.

python benchmarks/hard_cases.py
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from measuring import print_header, print_row, read_json, segment

SIDE, IMAGES = 448, 20
MODELS = ("mobilenet_segnet", "timm_fpn", "dinov2")


def thin_lines(mask, rng):
    for _ in range(2):
        heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.3, 30).cumsum()
        steps = 10 * np.stack([np.cos(heading), np.sin(heading)], axis=1)
        points = rng.uniform(0.25, 0.75, 2) * SIDE + steps.cumsum(0)
        cv2.polylines(mask, [points.astype(np.int32)], False, 1, 2)


def small_spots(mask, rng):
    for _ in range(3):
        centre, axes = rng.integers(SIDE, size=2), rng.integers(7, 15, 2)
        cv2.ellipse(mask, centre.tolist(), axes.tolist(), rng.uniform(0, 180), 0, 360, 1, -1)


def write_set(root, draw):
    """Darker marks on a blotchy ground. Gives the foreground's share of the pixels."""
    rng, shares = np.random.default_rng(0), []
    for split in ("train", "val"):
        for kind in ("images", "masks"):
            (root / split / kind).mkdir(parents=True)
        for number in range(IMAGES):
            draw(mask := np.zeros((SIDE, SIDE), np.uint8), rng)
            blotches = sum(
                cv2.resize(rng.normal(0, 12, (cells, cells)), mask.shape) for cells in (6, 40, SIDE)
            )
            photo = rng.uniform(110, 170, 3) + (blotches - 50.0 * mask)[..., None]
            cv2.imwrite(f"{root}/{split}/images/{number}.jpg", photo.clip(0, 255).astype(np.uint8))
            cv2.imwrite(f"{root}/{split}/masks/{number}.png", mask)
            shares.append(mask.mean())
    return np.mean(shares)


def foreground_iou(model, data, run):
    keys = ("data=binary", f"data.root={data}", "minutes=0.5", f"output={run}")
    segment("train", f"model={model}", *keys)
    return f"{read_json(run / 'metrics.json')['iou']['foreground']:.3f}"


if __name__ == "__main__":
    print_header("Set", "Foreground", *MODELS)
    for draw in (thin_lines, small_spots):
        with TemporaryDirectory() as scratch:
            os.environ["SEGMENT_CACHE"] = f"{scratch}/cache"
            share = write_set(data := Path(scratch, "data"), draw)
            scores = [foreground_iou(model, data, Path(scratch, model)) for model in MODELS]
            print_row(draw.__name__.replace("_", " "), f"{share:.1%}", *scores)
