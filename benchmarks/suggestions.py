"""A model from the 30 photos that `suggest` chooses, beside one from 30 random ones.

python benchmarks/suggestions.py data=folder data.root=my_data
"""

import sys
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
from measuring import print_header, print_row, read_json

import segment
from segment.cli.command import compose
from segment.data.opening import open_dataset
from segment.suggest import suggest

COUNT, SEEDS = 30, 3
RECIPE = "model=dinov2 model.recipe.side=224 data.zoom=1 data.batch_size=4 features.views=2"


def score(names, seed, folder):
    folder.mkdir()
    (folder / "list.txt").write_text("\n".join(names))
    keys = (f"data.train_split={folder}/list.txt", f"seed={seed}", "epochs=25", "validate_every=25")
    run = segment.fit(*sys.argv[1:], *RECIPE.split(), *keys, f"output={folder}/run")
    return read_json(run / "metrics.json")["miou"]


if __name__ == "__main__":
    pool = open_dataset(compose("train", sys.argv[1:]).config["data"]).sides["train"]
    with TemporaryDirectory() as name:
        (photos := Path(name, "photos")).mkdir()
        by_path = {str(Path(entry.pair.photo).copy_into(photos)): entry.name for entry in pool}
        chosen = suggest(photos, count=COUNT, output=Path(name, "next")).content["photos"]
        ways = {
            "suggest": lambda seed: [by_path[path] for path in chosen],
            "random": lambda seed: np.random.default_rng(seed).permutation([*by_path.values()])[
                :COUNT
            ],
        }
        rows = {
            way: [score(draw(seed), seed, Path(name, f"{way}{seed}")) for seed in range(SEEDS)]
            for way, draw in ways.items()
        }
    print_header("Photos", "mIoU", "Each seed")
    for way, scores in rows.items():
        print_row(way, f"{mean(scores):.3f}", ", ".join(f"{one:.3f}" for one in scores))
