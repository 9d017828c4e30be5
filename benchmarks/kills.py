"""Kill training at random moments, and check that each resume ends on an unbroken run's weights.

python benchmarks/kills.py [KILLS]
"""

import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from measuring import print_header, print_row, read_json

import segment
from segment.models.checkpoint import read_checkpoint

# Short epochs, so that a good share of the time goes to writing checkpoints.
RECIPE = ("data.count=24", "data.image_size=[48,48]", "data.size=[32,32]", "epochs=8")


def start(run):
    """Returns once the run has a folder to resume from."""
    command = [sys.executable, "-m", "segment.train", *RECIPE, f"output={run}"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not (run / "config.yaml").exists():
        assert process.poll() is None, f"{command} failed"
        time.sleep(0.01)
    return process


def same_weights(first, second):
    a, b = (read_checkpoint(path)[0]["state_dict"] for path in (first, second))
    return all(torch.equal(a[key], b[key]) for key in a)


def main(folder, kills):
    unbroken, moments, rows = folder / "unbroken", random.Random(0), []
    start(unbroken).wait()
    length = read_json(unbroken / "run.json")["total_seconds"]
    while len(rows) < kills:
        delay = moments.uniform(0, length)
        process = start(run := folder / f"killed-{delay}")
        time.sleep(delay)
        process.kill()
        process.wait()
        if read_json(run / "run.json")["status"] == "finished":
            continue
        steps = {f.stem: read_checkpoint(f)[0]["global_step"] for f in run.glob("*/[bl]*.ckpt")}
        torn = any(run.rglob(".*.partial.*"))
        segment.fit(f"resume={run}")
        names = ("checkpoints/last.ckpt", "checkpoints/best.ckpt")
        same = all(same_weights(run / name, unbroken / name) for name in names)
        rows.append((f"{delay:.2f} s", steps.get("last", "none"), torn, same))
    print_header("Killed after", "Step of last.ckpt", "During a write", "Same weights")
    for row in rows:
        print_row(*row)
    return all(same for *_, same in rows)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 20))
