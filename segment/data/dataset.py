"""A data set as the rest of the program sees it, whatever its layout on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from segment.core.files import write_text
from segment.core.geometry import Size
from segment.core.images import read_photo
from segment.core.labels import Labels


class Sample(NamedTuple):
    image: np.ndarray
    """HxWx3 uint8 RGB."""
    mask: np.ndarray
    """HxW uint8 class indices, with VOID where nothing is labelled."""


@dataclass(frozen=True)
class Item:
    """One audited photo and its mask."""

    name: str
    """Unique in the data set, and what a split list calls it."""
    size: Size
    photo_digest: str
    mask_digest: str


@dataclass(frozen=True)
class Dataset:
    labels: Labels
    splits: dict[str, list[Item]]
    """Always `train` and `val`, and whatever others the data has."""
    white: int | None
    """The level that is white in photos of more than 8 bits."""
    settings: dict[str, Any]

    def read(self, item: Item) -> Sample:
        root = Path(self.settings["root"])
        mask = np.array(Image.open(root / "masks" / f"{item.name}.png"))
        return Sample(read_photo(root / "images" / f"{item.name}.jpg"), mask)

    def pixels(self, split: str) -> np.ndarray:
        """How many pixels each class has in `split`."""
        masks = (self.read(item).mask.ravel() for item in self.splits[split])
        return np.sum([np.bincount(m, minlength=256) for m in masks], 0)[: len(self.labels)]

    def items(self, split: str) -> list[Item]:
        return self.splits[split]

    def write_lists(self, folder: Path) -> None:
        for split in ("train", "val"):
            write_text(folder / f"{split}.txt", "".join(f"{i.name}\n" for i in self.splits[split]))

    def record(self) -> dict[str, Any]:
        """What a model card keeps, to find this data again and to tell what has changed."""
        return {"settings": self.settings}
