"""Keeping decoded samples at hand, in bounded memory."""

import os
import shutil
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numpy as np

from segment.core.files import atomic
from segment.data.dataset import Sample

DISK_RESERVE = 10e9
"""The bytes that spilling leaves free, for checkpoints and for others."""


class MemoryCache:
    """Keeps what fits and no more. Training reads in cycles, where eviction would never hit.

    Forked workers read what their parent kept but add nothing, and a pickled copy starts empty.
    """

    def __init__(self, capacity: float) -> None:
        self.capacity = self.room = capacity
        self.entries: dict[Hashable, Any] = {}
        self._owner = os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryCache, (self.capacity,)

    def takes(self, key: Hashable, size: int) -> bool:
        return key in self.entries or (size <= self.room and os.getpid() == self._owner)

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key in self.entries:
            return self.entries[key]
        value = make()
        size = sum(part.nbytes for part in (value if isinstance(value, tuple) else [value]))
        if self.takes(key, size):
            self.entries[key], self.room = value, self.room - size
        else:
            self.room = 0
        return value


def spilled(file: Path, read: Callable[[], Sample]) -> Sample:
    """The sample mapped from `file`, so that a window of it costs no more than its own pixels."""
    if not file.exists():
        sample = read()
        file.parent.mkdir(exist_ok=True)
        if shutil.disk_usage(file.parent).free < DISK_RESERVE:
            return sample
        with atomic(file) as scratch:
            np.save(scratch, np.dstack(sample))
    planes = np.load(file, mmap_mode="r")
    return Sample(planes[..., :3], planes[..., 3])
