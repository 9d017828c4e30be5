"""What a network is shown of a data set: augmented windows to train on, whole images to score."""

from dataclasses import dataclass, field
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open

from segment.core.errors import UserError
from segment.core.geometry import Preprocessing, resize_photo
from segment.data.dataset import UNLABELLED_SPLIT, Dataset, Entry, Item, Sample, filled
from segment.data.loading.caches import MemoryCache, spilled
from segment.data.loading.transforms import Augmentation

type Seed = tuple[int, ...]


@dataclass
class TrainingWindows(torch.utils.data.Dataset):
    """Indexed by a number, or by (epoch, place in the epoch, number), which seeds the window."""

    dataset: Dataset
    preprocessing: Preprocessing
    augmentation: Augmentation
    seed: int
    cache: MemoryCache
    scratch: Path
    """Where large decoded photos go when memory is full."""
    features: list[list[tuple[Entry, Seed, Path]]] = field(default_factory=list)
    """Where a frozen encoder's features are cached: the views that each window is one of."""
    guesses: dict[Path, np.ndarray] = field(default_factory=dict)
    """For some of those views, class indices for where their masks are void."""

    def __post_init__(self) -> None:
        labelled, others = (
            [
                item
                for item in self.dataset.sides.get(side, ())
                for _ in range(self._windows_to_cover(item))
            ]
            for side in ("train", UNLABELLED_SPLIT)
        )
        self.labelled = len(labelled)
        """The first so many `items` cover the labelled images once."""
        # Labelled windows stay a quarter of all, unless a teacher has labelled the others.
        repeats = sum(not entry.filling for entry in others) // (3 * len(labelled))
        self.items = labelled * max(1, repeats) + others

    def __len__(self) -> int:
        return len(self.features or self.items)

    def __getitem__(self, key: int | tuple[int, int, int]) -> dict[str, Any]:
        epoch, place, index = key if isinstance(key, tuple) else (0, key, key)
        if not self.features:
            return self.window(self.items[index], (self.seed, epoch, place))._asdict()
        views = self.features[index]
        item, seed, file = views[(epoch + index) % len(views)]
        image, mask = self.cache.get((item, seed), partial(self.window, item, seed))
        if file in self.guesses:
            mask = filled(mask, self.guesses[file])
        return {"image": image, "mask": mask} | _features(file, self.cache)

    def window(self, item: Item, seed: Seed) -> Sample:
        frame = self.preprocessing.network_size(item.size)
        return self.augmentation(self.source(item), seed, self.preprocessing.size, frame)

    def source(self, item: Item) -> Sample:
        """The sample at the finest scale that a window can ask for."""
        key, size = ("source", item), item.size
        if self.preprocessing.resize != "native":
            finest = self.preprocessing.network_size(size, self.augmentation.magnification)
            size = min(finest[0], size[0]), min(finest[1], size[1])
        read = partial(self.dataset.read, item, size)
        if self._windows_to_cover(item) == 1 or self.cache.takes(
            key, (self.dataset.bands.channels + 1) * item.area()
        ):
            return self.cache.get(key, read)
        return spilled(self.scratch / f"{item.photo_digest}-{item.mask_digest}.npy", read)

    def cached(self, file: Path) -> torch.Tensor:
        return _features(file, self.cache)["features"]

    def _windows_to_cover(self, item: Item) -> int:
        """An epoch shows about all of a large image that trains at its own scale."""
        if self.preprocessing.resize != "native":
            return 1
        return max(1, round(item.area() / prod(self.preprocessing.tile)))


@dataclass
class WholeImages(torch.utils.data.Dataset):
    """Each photo as prediction presents it to the network, with its mask at its own size."""

    dataset: Dataset
    items: list[Item]
    preprocessing: Preprocessing
    cache: MemoryCache
    features: list[Path] = field(default_factory=list)
    """Where a frozen encoder's features are cached: the file of each image."""

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        item = self.items[index]
        image, mask = self.cache.get(("whole", item), partial(self._read, item))
        cached = _features(self.features[index], self.cache) if self.features else {}
        return {"name": item.name, "image": image, "mask": mask} | cached

    def _read(self, item: Item) -> tuple[np.ndarray, np.ndarray]:
        image, mask = self.dataset.read(item)
        if self.preprocessing.resize != "native":  # where it is, the module tiles the image
            image = resize_photo(image, self.preprocessing.network_size(item.size))
        return image, mask


def _features(file: Path, cache: MemoryCache) -> dict[str, torch.Tensor]:
    def read() -> torch.Tensor:
        try:
            with safe_open(file, "pt") as stored:
                return stored.get_tensor("features").clone()
        except OSError as error:
            raise UserError(
                f"{file} is gone from the feature cache; resume= computes it again. Runs side by "
                "side need features.disk_gb for all, and several machines need a shared "
                "SEGMENT_CACHE."
            ) from error

    return {"features": cache.get(file, read)}
