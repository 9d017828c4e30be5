"""python -m segment.train: one run, or with -m a sweep of them."""

import sys

from segment.cli.command import is_sweep, run
from segment.cli.sweep import sweep
from segment.cli.training import train

if __name__ == "__main__":
    if is_sweep(sys.argv):
        sweep()
    else:
        run("train", train)
