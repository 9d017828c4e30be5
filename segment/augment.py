"""`python -m segment.augment`: write augmented copies of the training pairs as a data set."""

import shlex
from pathlib import Path

from segment.cli.command import Invocation, run
from segment.core.errors import require_number
from segment.core.outputs import claim


def augment(invocation: Invocation) -> Path:
    config = invocation.config
    require_number("copies", config["copies"], 1, whole=True)
    require_number("seed", config["seed"], 0, whole=True)

    from segment.data.augmenting import WRITES, write_augmented
    from segment.data.loading.mirroring import augmentation_for
    from segment.data.opening import open_dataset

    augmentation_for(None, config["augment"])  # refuses a mistake before the audit
    dataset = open_dataset(config["data"])
    augmentation = augmentation_for(dataset, config["augment"])
    with claim(config["output"], "augment", WRITES) as folder:
        write_augmented(dataset, augmentation, config["copies"], config["seed"], folder)
    train, val = config["copies"] * len(dataset.splits["train"]), len(dataset.splits["val"])
    print(f"To train on the result, give data=folder {shlex.quote(f'data.root={folder}')}")
    print(f"Wrote {folder}: {train} augmented training pairs and {val} untouched validation pairs.")
    return folder


if __name__ == "__main__":
    run("augment", augment)
