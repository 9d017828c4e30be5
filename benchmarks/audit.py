"""The audit's CPU time and peak memory against the number of pairs.

python benchmarks/audit.py 3000 30000
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image


def write_pairs(root: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for part in ("images", "masks"):
        (root / part).mkdir(parents=True)
    for index in range(count):
        photo = random.integers(0, 256, (32, 32, 3), np.uint8)
        mask = random.integers(0, 5, (4, 4), np.uint8).repeat(8, 0).repeat(8, 1)
        Image.fromarray(photo).save(root / "images" / f"{index:06}.jpg")
        Image.fromarray(mask).save(root / "masks" / f"{index:06}.png")


def measure(root: str) -> None:
    """Open the data once, in a process of its own, and print the cost without the imports."""
    from segment.data.opening import open_dataset

    before, start = peak_megabytes(), time.process_time()
    open_dataset({"root": root})
    seconds, peak = time.process_time() - start, peak_megabytes()
    print(f"{seconds:8.2f} {peak:8.0f} {peak - before:8.0f}")


def peak_megabytes() -> float:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def main(counts: list[int]) -> None:
    print("   pairs   audit    CPU s  peak MB  of which the audit's")
    for count in counts:
        with TemporaryDirectory() as folder:
            root = Path(folder, "data")
            write_pairs(root, count)
            for state in ("first", "cached"):
                print(f"{count:8} {state:>7}", end=" ", flush=True)
                subprocess.run(
                    [sys.executable, __file__, "--measure", str(root)],
                    env=os.environ | {"SEGMENT_CACHE": folder, "TQDM_DISABLE": "1"},
                    check=True,
                )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2])
    else:
        main([int(count) for count in sys.argv[1:]] or [3000, 30000])
