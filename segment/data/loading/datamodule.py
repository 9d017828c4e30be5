"""The one LightningDataModule. Every random choice follows from (seed, epoch, place in it)."""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from time import perf_counter
from typing import Any

import cv2
import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader
from torch.utils.data import Dataset as TorchDataset

from segment.core.progress import progress
from segment.data.dataset import Item
from segment.data.loading.features import CachedFeatures
from segment.data.loading.views import Views

RANK_PRELOAD_SECONDS = 30

type Draw = tuple[int, int, int]
"""The epoch, the place in that epoch, and the index of the window."""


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

    def preload(self, seconds: float) -> None:
        """Decode what fits in memory and in `seconds`; forked workers share it."""
        items, deadline = self.views.dataset.splits["train"], perf_counter() + seconds

        def load(item: Item) -> None:
            if self.views.memory.room and perf_counter() < deadline:
                self.views.source(item)

        with self.views.dataset.mapping() as map_items:
            list(progress(map_items(load, items), "Decoding", total=len(items), unit="image"))

    def setup(self, stage: str) -> None:
        if not self.views.memory.entries and not self.features:  # as in a rank that got a copy
            self.preload(RANK_PRELOAD_SECONDS)

    def train_dataloader(self) -> DataLoader:
        assert self.trainer
        windows = self.features.windows if self.features else len(self.train_items)
        ranks = self.trainer.global_rank, self.trainer.world_size
        batches = Batches(windows, self.batch_size, self.seed, self.position, *ranks)
        return self._loader(self._training_example, batch_sampler=batches)

    def val_dataloader(self) -> DataLoader:
        assert self.trainer
        # Lightning's sampler would repeat images to give every rank as many.
        share = range(len(self.val_items))[self.trainer.global_rank :: self.trainer.world_size]
        return self._loader(self._validation_example, sampler=share)

    def _training_example(self, draw: Draw) -> dict[str, Any]:
        epoch, place, index = draw
        if self.features:
            return self.features.training_example(index, epoch)
        return self.views.window(self.train_items[index], (self.seed, epoch, place))._asdict()

    def _validation_example(self, index: int) -> dict[str, Any]:
        image, mask, truth = self.views.whole(self.val_items[index])
        cached = self.features.for_validation(index) if self.features else {}
        return {"image": image, "mask": mask, "truth": truth} | cached

    def _loader(self, example: Callable[[Any], dict[str, Any]], **sampling: Any) -> DataLoader:
        assert self.trainer
        device = self.trainer.strategy.root_device.type
        workers = self.workers if isinstance(self.workers, int) else self._automatic_workers(device)
        return DataLoader(
            _Examples(example),
            **sampling,
            num_workers=workers,
            persistent_workers=workers > 0,
            multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
            worker_init_fn=_start_worker,
            pin_memory=device == "cuda",
            generator=torch.Generator(),  # or starting an epoch would draw from the global one
        )

    def _automatic_workers(self, device: str) -> int:
        """On a CPU the network has use for every core. Batches travel through shared memory."""
        assert self.trainer
        if device == "cpu" or sys.platform != "linux":
            return 0
        cores = len(os.sched_getaffinity(0)) // self.trainer.num_devices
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


@dataclass
class _Examples(TorchDataset):
    example: Callable[[Any], dict[str, Any]]

    def __getitem__(self, index: Any) -> dict[str, Any]:
        return self.example(index)


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)
    # Ctrl-C, and a SIGTERM to every process, are for the trainer, which needs us while it saves.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        Thread(target=_end_when_told_by, args=[os.getppid()], daemon=True).start()
    elif sys.platform != "win32":
        os.setpgrp()


def _end_when_told_by(parent: int) -> None:
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent:
        pass
    os._exit(0)
