"""What a network is shown of a data set: augmented windows to train on, whole images to score."""

from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from segment.core.geometry import Preprocessing, resize_mask, resize_photo
from segment.data.dataset import Dataset, Item, Sample
from segment.data.loading.caches import MemoryCache, spilled
from segment.data.loading.transforms import Augmentation

LOSS_SIDE = 1024
"""The validation loss of a larger image is taken on a mask reduced to this side."""


@dataclass
class Views:
    dataset: Dataset
    preprocessing: Preprocessing
    augmentation: Augmentation
    memory: MemoryCache
    scratch: Path
    """Where large decoded photos go when memory is full."""

    def window(self, item: Item, seed: tuple[int, ...]) -> Sample:
        frame = self.preprocessing.network_size(item.size)
        return self.augmentation(self.source(item), seed, self.preprocessing.size, frame)

    def windows_to_cover(self, item: Item) -> int:
        """An epoch shows about all of a large image that trains at its own scale."""
        if self.preprocessing.resize != "native":
            return 1
        return max(1, round(item.area() / prod(self.preprocessing.size)))

    def source(self, item: Item) -> Sample:
        """The sample at the finest scale that a window can ask for."""
        if self.preprocessing.resize == "native":
            return self._native_source(item)
        finest = self.preprocessing.network_size(item.size, self.augmentation.magnification)
        size = min(finest[0], item.size[0]), min(finest[1], item.size[1])
        return self.memory.get(("source", item), partial(self.dataset.read, item, size))

    def whole(self, item: Item) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The network's input, the mask for its loss, and the mask at its own size."""
        return self.memory.get(("whole", item), lambda: self._whole(item))

    def _native_source(self, item: Item) -> Sample:
        key, read = ("source", item), partial(self.dataset.read, item)
        if self.windows_to_cover(item) == 1 or self.memory.takes(key, 4 * item.area()):
            return self.memory.get(key, read)
        return spilled(self.scratch / f"{item.photo_digest}-{item.mask_digest}.npy", read)

    def _whole(self, item: Item) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        image, truth = self.dataset.read(item)
        height, width = self.preprocessing.network_size(item.size)
        if self.preprocessing.resize != "native":  # where it is, the predictor tiles the image
            image = resize_photo(image, (height, width))
        step = -(-max(height, width) // LOSS_SIDE)
        return image, resize_mask(truth, (-(-height // step), -(-width // step))), truth
