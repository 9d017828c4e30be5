"""From the `data` config to a Dataset."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from segment.core.card import ModelCard
from segment.core.files import cache_folder, digest
from segment.core.images import list_images, read_photo
from segment.core.labels import Labels
from segment.data.dataset import Dataset, Item
from segment.data.shapes import write_shapes


def open_dataset(settings: Mapping[str, Any], *, earlier: ModelCard | None = None) -> Dataset:
    if settings["root"] is None:
        root = cache_folder("plain", digest(settings["count"], settings["image_size"]))
        if not root.exists():
            write_shapes(root, settings["count"], 0, tuple(settings["image_size"]))
    else:
        root = Path(settings["root"]).resolve()
    items = [
        Item(p.stem, read_photo(p).shape[:2], digest(p.stem), digest(p.stem))
        for p in list_images(root / "images")
    ]
    labels = Labels.of((root / "classes.txt").read_text().split())
    cut = max(1, len(items) // 10)
    splits = {"train": items[cut:], "val": items[:cut]}
    return Dataset(labels, splits, None, {**settings, "root": str(root)})


def reopen_dataset(
    card: ModelCard, settings: Mapping[str, Any], *, trust: bool = False
) -> tuple[Dataset, list[str]]:
    return open_dataset(settings), []
