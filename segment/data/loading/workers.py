"""What a loader's worker gets, as a pickled copy, and how it behaves."""

import multiprocessing
import os
import signal
import sys
from dataclasses import dataclass
from threading import Thread
from typing import Any

import cv2
from torch.utils.data import DataLoader, Dataset, get_worker_info

from segment.core.children import end_with_parent
from segment.core.progress import waiting
from segment.data.dataset import Item
from segment.data.loading.features import CachedFeatures
from segment.data.loading.views import Views

type Draw = tuple[int, int, int]
"""The epoch, the place in that epoch, and the index of the window."""


@dataclass
class TrainingExamples(Dataset):
    views: Views
    items: list[Item]
    features: CachedFeatures | None
    seed: int

    def __len__(self) -> int:
        return self.features.windows if self.features else len(self.items)

    def __getitem__(self, draw: Draw | int) -> dict[str, Any]:
        epoch, place, index = draw if isinstance(draw, tuple) else (0, draw, draw)
        if self.features:
            return self.features.training_example(index, epoch)
        return self.views.window(self.items[index], (self.seed, epoch, place))._asdict()


@dataclass
class ValidationExamples(Dataset):
    views: Views
    items: list[Item]
    features: CachedFeatures | None

    def __getitem__(self, index: int) -> dict[str, Any]:
        image, mask, truth = self.views.whole(self.items[index])
        cached = self.features.for_validation(index) if self.features else {}
        return {"image": image, "mask": mask, "truth": truth} | cached


def start_workers(loader: DataLoader) -> None:
    """Before the first step, when no work is lost if a signal ends them as they start."""
    try:
        with waiting("Starting workers"):
            iter(loader)
            iter(loader)  # returns once each has answered
    except BrokenPipeError as error:  # in handing over its copy; REMEDIES knows torch's words
        raise RuntimeError("A DataLoader worker exited unexpectedly") from error


def set_up_worker(_: int) -> None:
    worker: Any = get_worker_info()
    worker.dataset.views.memory.room = 0  # or each would fill a cache of its own
    cv2.setNumThreads(0)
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
