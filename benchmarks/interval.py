"""How often the interval from a few validation images holds the score of all, and how wide it is.

python benchmarks/interval.py [RUN ...] [--pair RUN RUN ...] [--trials N]

Simulated models come first. A cell has the coverage and the median width.
"""

import argparse
from pathlib import Path

import numpy as np
from measuring import print_header, print_row, read_json

from segment.scoring.bootstrap import difference_interval, miou_interval
from segment.scoring.pools import paired
from segment.scoring.scores import Tally
from segment.scoring.sheet import load_pools

SIZES = (2, 5, 10, 20, 30, 100)
POPULATION, PIXELS, FRAMES = 2000, 1e6, 10


def simulated(iou, areas):
    """One object an image. Its errors are half false positives and half false negatives."""
    hits, errors, rest = areas * iou, areas * (1 - iou) / 2, PIXELS - areas
    both = np.stack([rest + errors, hits + errors], -1)
    return Tally(np.stack([rest, hits], -1), both, both)


def simulations():
    """Models by name, pairs of them, and a model on clips (frames by clips by classes)."""
    random = np.random.default_rng(0)
    areas = random.lognormal(np.log(0.08), 0.8, POPULATION).clip(max=0.9) * PIXELS
    chance = random.random(POPULATION)

    def around(mean, sureness):
        return random.beta(mean * sureness, (1 - mean) * sureness, POPULATION)

    models = {
        "weak": simulated(around(0.15, 2), areas),
        "strong": simulated(around(0.92, 30), areas),
        "strong, misses 1 object in 10": simulated(around(0.92, 30) * (chance > 0.1), areas),
        "object in 3 images of 10": simulated(around(0.7, 5), areas * (chance < 0.3)),
    }
    steady = around(0.8, 30)
    brittle = (steady + 0.09).clip(max=1) * (chance > 0.1)
    pairs = {"steady less brittle": (simulated(steady, areas), simulated(brittle, areas))}
    frames = (around(0.7, 5) + random.normal(0, 0.03, (FRAMES, POPULATION))).clip(0, 1)
    return models, pairs, simulated(frames, np.broadcast_to(areas, frames.shape))


def report(name, truth, pools, interval_of, trials):
    """`interval_of` takes the positions of the pools that a trial validates on."""
    cells = []
    for size in SIZES:
        draws = np.random.default_rng(size).integers(pools, size=(trials, size))
        low, high = np.transpose([interval_of(drawn) or (np.nan, np.nan) for drawn in draws])
        held = (low <= truth) & (truth <= high)
        cells.append(f"{held.mean():.0%}, {np.nanmedian(high - low):.3f}")
    print_row(name, f"{truth:.3f}", *cells)


def take(tally, drawn):
    return Tally(*(counts[drawn] for counts in tally))


def report_model(name, tally, trials):
    def interval_of(drawn):
        return miou_interval(take(tally, drawn))

    report(name, tally.total().miou, len(tally.hits), interval_of, trials)


def report_pair(name, one, other, trials):
    def interval_of(drawn):
        return difference_interval([[take(one, drawn)]], [[take(other, drawn)]])

    report(name, one.total().miou - other.total().miou, len(one.hits), interval_of, trials)


def report_clips(frames, trials):
    def frame_by_frame(drawn):
        return miou_interval(Tally(*(counts[:, drawn].reshape(-1, 2) for counts in frames)))

    clips = frames.total()
    report_model(f"clips of {FRAMES} frames", clips, trials)
    report("those, ungrouped", clips.total().miou, POPULATION, frame_by_frame, trials)


def load(run):
    return load_pools(run, read_json(run / "metrics.json")["images"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path)
    parser.add_argument("--pair", nargs=2, type=Path, action="append", default=[])
    parser.add_argument("--trials", type=int, default=500)
    options = parser.parse_args()
    models, pairs, frames = simulations()
    models |= {str(run): load(run).tally for run in options.runs}
    pairs |= {f"{a} less {b}": paired([load(a), load(b)]) for a, b in options.pair}
    print_header("Model", "Score", *(f"{size} groups" for size in SIZES))
    report_clips(frames, options.trials)
    for name, tally in models.items():
        report_model(name, tally, options.trials)
    for name, pair in pairs.items():
        report_pair(name, *pair, options.trials)
