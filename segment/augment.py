"""`python -m segment.augment`."""

import shlex
from typing import Annotated

from segment.core.keys import Key, Output, checked
from segment.core.outputs import Result, claim
from segment.data.settings import Augment, Data, augment_config, data_config


@checked
def augment(
    data: Data,
    *,
    augment: Augment = "default",
    copies: Annotated[int, Key("of each training pair", least=1)] = 3,
    seed: Annotated[int, Key("the same seed gives the same copies", least=0)] = 0,
    output: Output = None,
) -> Result:
    """Write augmented copies of each training pair, as a data set that segment.train reads.

    python -m segment.augment data=folder data.root=my_data copies=3 augment.rotate=10
    """
    from segment.data.augmenting import WRITES, write_augmented
    from segment.data.loading.mirroring import augmentation_for
    from segment.data.opening import open_dataset

    augment = augment_config(augment)
    dataset = open_dataset(data_config(data))
    augmentation = augmentation_for(dataset, augment)
    with claim(output, "augment", WRITES) as folder:
        write_augmented(dataset, augmentation, copies, seed, folder)
    train, val = copies * len(dataset.splits["train"]), len(dataset.splits["val"])
    return Result(
        folder,
        {"train": train, "val": val},
        f"To train on the result, give data=folder {shlex.quote(f'data.root={folder}')}\n"
        f"Wrote {folder}: {train} augmented training pairs and {val} untouched validation pairs.",
    )


if __name__ == "__main__":
    from segment.cli.main import run

    run("augment")
