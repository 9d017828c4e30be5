"""`python -m segment.split`."""

import shlex

from segment.core.keys import Output, checked
from segment.core.outputs import Result, claim
from segment.data.settings import Data, data_config


@checked
def split(data: Data, *, output: Output = None) -> Result:
    """Write the lists of a seeded split, with rare classes on both sides and copies on one.

    python -m segment.split data=folder data.root=my_data data.val_ratio=0.2
    python -m segment.split data=folder data.root=my_data data.folds=5
    """
    from segment.data.opening import audit, open_dataset

    config = data_config(data)
    config["val_split"] = config["val_split"] or "auto"
    dataset, sides = open_dataset(config), ("train", "val")
    splits = {"": dataset} | {
        f"fold{fold}/": audit(config | {"fold": fold}).accept(quietly=True)
        for fold in range(config["folds"] or 0)
    }
    with claim(output, "split", [f"{at}{side}.txt" for at in splits for side in sides]) as folder:
        for place, lists in splits.items():
            lists.write_lists(folder / place)
    keys = (f"data.{side}_split={folder / side}.txt" for side in sides)
    return Result(
        folder,
        {side: [item.name for item in dataset.splits[side]] for side in sides},
        f"To train on this split, give {shlex.join(keys)}\n"
        f"Wrote {folder}: {', '.join(['train.txt', 'val.txt', *filter(None, splits)])}.",
    )


if __name__ == "__main__":
    from segment.cli.main import run

    run("split")
