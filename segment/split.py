"""`python -m segment.split`: write the lists of a seeded split, by a ratio or in folds."""

import shlex
from pathlib import Path

from segment.cli.command import Invocation, run
from segment.core.outputs import claim


def split(invocation: Invocation) -> Path:
    from segment.data.opening import audit, open_dataset

    data = invocation.config["data"]
    data = data | {"val_split": data["val_split"] or "auto"}
    dataset = open_dataset(data)
    splits = {"": dataset} | {
        f"fold{fold}/": audit(data | {"fold": fold}).accept(quietly=True)
        for fold in range(data["folds"] or 0)
    }
    writes = [f"{place}{side}.txt" for place in splits for side in ("train", "val")]
    with claim(invocation.config["output"], "split", writes) as folder:
        for place, lists in splits.items():
            lists.write_lists(folder / place)
    keys = (f"data.{side}_split={folder / side}.txt" for side in ("train", "val"))
    print(f"To train on this split, give {shlex.join(keys)}")
    print(f"Wrote {folder}: {', '.join(['train.txt', 'val.txt', *filter(None, splits)])}.")
    return folder


if __name__ == "__main__":
    run("split", split)
