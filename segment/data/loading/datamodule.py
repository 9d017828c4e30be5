"""The one LightningDataModule. Every random choice follows from (seed, epoch, place in it)."""

import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from segment.core.children import child_context
from segment.core.progress import progress
from segment.data.dataset import Item
from segment.data.loading.features import CachedFeatures
from segment.data.loading.views import Views
from segment.data.loading.workers import (
    Draw,
    TrainingExamples,
    ValidationExamples,
    set_up_worker,
    start_workers,
)

RANK_PRELOAD_SECONDS = 30


@dataclass
class Position:
    """Where training stands. The clock advances it, and checkpoints keep it."""

    epoch: int = 0
    batch: int = 0


class SegmentationData(LightningDataModule):
    def __init__(self, views: Views, batch_size: int, workers: int | str, seed: int) -> None:
        super().__init__()
        self.views, self.batch_size, self.workers, self.seed = views, batch_size, workers, seed
        train, self.val_items = views.dataset.splits["train"], views.dataset.splits["val"]
        self.train_items = [item for item in train for _ in range(views.windows_to_cover(item))]
        self.features: CachedFeatures | None = None
        self.position = Position()

    def preload(self, seconds: float, device: torch.device) -> None:
        """Decode what fits in memory and in `seconds`; workers share it."""
        if self._workers_for(device):
            self.views.memory.share()
        items, deadline = self.views.dataset.splits["train"], perf_counter() + seconds

        def load(item: Item) -> None:
            if self.views.memory.room and perf_counter() < deadline:
                self.views.source(item)

        with self.views.dataset.mapping() as map_items:
            list(progress(map_items(load, items), "Decoding", total=len(items), unit="image"))

    def setup(self, stage: str) -> None:
        assert self.trainer
        if not self.views.memory.entries and not self.features:  # as in a rank that got a copy
            self.preload(RANK_PRELOAD_SECONDS, self.trainer.strategy.root_device)

    def train_dataloader(self) -> DataLoader:
        assert self.trainer
        windows = self.features.windows if self.features else len(self.train_items)
        ranks = self.trainer.global_rank, self.trainer.world_size
        batches = Batches(windows, self.batch_size, self.seed, self.position, *ranks)
        examples = TrainingExamples(self.views, self.train_items, self.features, self.seed)
        return self._loader(examples, batch_sampler=batches)

    def val_dataloader(self) -> DataLoader:
        assert self.trainer
        # Lightning's sampler would repeat images to give every rank as many.
        share = range(len(self.val_items))[self.trainer.global_rank :: self.trainer.world_size]
        examples = ValidationExamples(self.views, self.val_items, self.features)
        return self._loader(examples, sampler=share)

    def _loader(self, examples: Dataset, **sampling: Any) -> DataLoader:
        assert self.trainer
        device = self.trainer.strategy.root_device
        workers = self._workers_for(device, self.trainer.num_devices)
        loader = DataLoader(
            examples,
            **sampling,
            num_workers=workers,
            persistent_workers=workers > 0,
            multiprocessing_context=child_context(set_up_worker.__module__) if workers else None,
            worker_init_fn=set_up_worker,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),  # or starting an epoch would draw from the global one
        )
        if workers:
            start_workers(loader)
        return loader

    def _workers_for(self, device: torch.device, devices: int = 1) -> int:
        """On a CPU the network has use for every core. Batches travel through shared memory."""
        if isinstance(self.workers, int):
            return self.workers
        if device.type == "cpu" or sys.platform != "linux":
            return 0
        cores = (os.process_cpu_count() or 1) // devices
        per_worker = 64 * self.batch_size * int(np.prod(self.views.preprocessing.size))
        return max(0, min(8, cores - 1, shutil.disk_usage(Path("/dev/shm")).free // per_worker))


@dataclass
class Batches:
    """This rank's batches of the epoch at `position`. The last is filled up from the first."""

    windows: int
    batch_size: int
    seed: int
    position: Position
    rank: int = 0
    ranks: int = 1

    def __len__(self) -> int:
        return -(-self.windows // (self.batch_size * self.ranks))

    def __iter__(self) -> Iterator[list[Draw]]:
        epoch, done = self.position.epoch, self.position.batch
        order = np.random.default_rng((self.seed, epoch)).permutation(self.windows)
        places = np.arange(len(self) * self.ranks * self.batch_size)
        for batch in places.reshape(len(self), self.ranks, -1)[done:, self.rank].tolist():
            yield [(epoch, place, int(order[place % self.windows])) for place in batch]
