"""What objects=true costs: time on photos and on 50,000 dots, and memory at 12,000x12,000.

python benchmarks/objects.py RUN PHOTOS
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from measuring import print_header, print_row, segment

PITCH, ACROSS = 16, 16


def dots(seed):
    """A photo and its mask."""
    random, mask = np.random.default_rng(seed), np.zeros((PITCH * ACROSS,) * 2, np.uint8)
    for place in np.ndindex(ACROSS, ACROSS):
        centre = np.multiply(place, PITCH) + PITCH // 2 + random.integers(-1, 2, 2)
        cv2.circle(mask, centre.tolist(), int(random.integers(3, 6)), 1, -1)
    return mask[..., None] * 150 + random.integers(60, size=(*mask.shape, 3), dtype=np.uint8), mask


def train_on_dots(folder):
    for seed in range(10):
        for kind, image in zip(("images", "masks"), dots(seed), strict=True):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(folder / kind / f"{seed}.png", image)
    data = f"data.root={folder}", "data.resize=native", "data.size=[256,256]", "data.zoom=1"
    keys = "model=timm_fpn", "data=folder", "data.batch_size=2", "epochs=10", "validate_every=10"
    segment("train", *keys, *data, f"output={folder}/run")
    return folder / "run"


def field(path, side):
    photo = dots(0)[0]
    times = -(-side // len(photo))
    cv2.imwrite(path, np.tile(photo, (times, times, 1))[:side, :side])
    return path


def count(output):
    return (output / "objects.csv").read_bytes().count(b"\n") - 1


def added_time(name, run, photos, folder):
    """In CPU seconds, the least of two turns, so without the imports."""
    from segment.predict import predict

    seconds = {False: [], True: []}
    for turn, objects in enumerate([False, True] * 2):
        start = time.process_time()
        result = predict(run, photos, objects=objects, output=folder / f"{name} {turn}")
        seconds[objects].append(time.process_time() - start)
    plain, full = map(min, seconds.values())
    print_row(name, count(result.folder), f"{plain:.2f}", f"{full:.2f}", f"{full / plain - 1:+.0%}")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        scratch = Path(name)
        run, large = train_on_dots(scratch / "dots"), field(scratch / "large.jpg", 12_000)
        keys = "objects=true", "min_area=4", f"output={scratch}/large"
        peak = segment("predict", f"checkpoint={run}", f"input={large}", *keys).megabytes
        print(f"12,000x12,000 with {count(scratch / 'large'):,} objects: {peak:.0f} MB\n")
        print_header("Input", "Objects", "Seconds", "With objects", "Added")
        added_time("photos", *sys.argv[1:], scratch)
        added_time("dots", run, field(scratch / "dots.jpg", 224 * PITCH), scratch)
