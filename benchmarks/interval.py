"""How often the interval from a few of a run's validation images holds the mIoU of them all.

python benchmarks/interval.py RUN [RUN ...]
"""

import sys
from pathlib import Path

import numpy as np
from measuring import print_header, print_row

from segment.scoring.bootstrap import miou_interval
from segment.scoring.scores import Tally
from segment.scoring.sheet import load_pools

IMAGES, TRIALS = (2, 5, 10, 30), 1000


def coverage(pools, images):
    draws = np.random.default_rng(0).integers(len(pools.hits), size=(TRIALS, images))
    intervals = (miou_interval(Tally(*(counts[drawn] for counts in pools))) for drawn in draws)
    return np.mean([low <= pools.total().miou <= high for low, high in intervals])


if __name__ == "__main__":
    print_header("Run", *(f"{images} images" for images in IMAGES))
    for run in sys.argv[1:]:
        print_row(
            run, *(f"{coverage(load_pools(Path(run), 0).tally, images):.0%}" for images in IMAGES)
        )
