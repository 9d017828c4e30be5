"""Samplers and loaders, and how their workers behave."""

import multiprocessing
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from threading import Thread
from typing import Any

import cv2
import numpy as np
from torch.utils.data import DataLoader, DistributedSampler

from segment.core.process import end_with_parent, tune_process
from segment.core.progress import waiting

MOST_WORKERS = 8
BATCHES_A_WORKER = 3
"""In shared memory at once: two that are prefetched, and one in use."""


# Both samplers are DistributedSamplers, which Lightning would otherwise put in their place.
class TrainingSampler(DistributedSampler):
    """An epoch's worth of keys, from `state` on. Each epoch has an order of its own.

    `state` has the `epoch` and the `samples` of it that are done, on all ranks together. An
    epoch's last batch is filled up from its first.
    """

    def __init__(
        self, dataset: Any, batch_size: int, seed: int, state: dict[str, int], rank: int, ranks: int
    ) -> None:
        super().__init__(dataset, ranks, rank, seed=seed)
        self.count, self.batch_size, self.state = len(dataset), batch_size, state
        self.step = batch_size * ranks
        self.batches = -(-self.count // self.step)

    def __len__(self) -> int:
        return self.batches * self.batch_size

    def __iter__(self) -> Iterator[tuple[int, int, int]]:
        epoch, batch = self._position()
        order = None
        for _ in range(self.batches):
            if order is None or not batch:
                order = np.random.default_rng((self.seed, epoch)).permutation(self.count)
            first = batch * self.step + self.rank * self.batch_size
            for place in range(first, first + self.batch_size):
                yield epoch, place, int(order[place % self.count])
            epoch, batch = divmod(epoch * self.batches + batch + 1, self.batches)

    def advance(self) -> None:
        epoch, batch = self._position()
        epoch, batch = divmod(epoch * self.batches + batch + 1, self.batches)
        self.state.update(epoch=epoch, samples=batch * self.step)

    def _position(self) -> tuple[int, int]:
        done = self.state["epoch"] * self.batches + self.state["samples"] // self.step
        return divmod(done, self.batches)


class UnpaddedSampler(DistributedSampler):
    """Each image on one rank. The stock sampler repeats some, to give every rank as many."""

    def __len__(self) -> int:
        return len(range(self.rank, len(self.dataset), self.num_replicas))  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[int]:
        return (self.rank + index * self.num_replicas for index in range(len(self)))


class ResumableLoader(DataLoader):
    """Moves its sampler on by the batches that were taken, not by those that workers prefetch."""

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        for batch in super().__iter__():
            if isinstance(self.sampler, TrainingSampler):  # overfit_batches puts another
                self.sampler.advance()
            yield batch

    def state_dict(self) -> dict[str, int]:
        return dict(getattr(self.sampler, "state", {}))

    def load_state_dict(self, state: dict[str, int]) -> None:
        getattr(self.sampler, "state", {}).update(state)


def affordable_workers(batch_bytes: int, devices: int) -> int:
    """For one of the two loaders of one of a Linux machine's `devices`."""
    cores = (os.process_cpu_count() or 1) // devices
    shared_memory = shutil.disk_usage("/dev/shm").free // (2 * devices)
    return max(0, min(MOST_WORKERS, cores - 1, shared_memory // (BATCHES_A_WORKER * batch_bytes)))


def start_workers(loader: DataLoader) -> None:
    """Before the first step, when no work is lost if a signal ends them as they start."""
    try:
        with waiting("Starting workers"):
            DataLoader.__iter__(loader)
            DataLoader.__iter__(loader)  # returns once each has answered
    except BrokenPipeError as error:  # in handing over its copy; REMEDIES knows torch's words
        raise RuntimeError("A DataLoader worker exited unexpectedly") from error


def set_up_worker(_: int) -> None:
    cv2.setNumThreads(0)
    tune_process()
    # Ctrl-C, and a SIGTERM to every process, are for the trainer, which needs us while it saves.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        Thread(target=_end_when_the_trainer_says, daemon=True).start()
    elif sys.platform != "win32":
        os.setpgrp()
    end_with_parent()  # torch watches the fork server, which waits for us


def _end_when_the_trainer_says() -> None:
    trainer = multiprocessing.parent_process()
    assert trainer
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != trainer.pid:
        pass
    os._exit(0)
