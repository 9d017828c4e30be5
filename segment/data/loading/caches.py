"""Keeping decoded samples at hand, in bounded memory."""

import pickle
import shutil
from collections.abc import Callable, Hashable
from itertools import accumulate, pairwise
from multiprocessing import RawArray
from pathlib import Path
from typing import Any

import numpy as np

from segment.core.files import atomic
from segment.data.dataset import Sample

DISK_RESERVE = 10e9
"""The bytes that spilling leaves free, for checkpoints and for others."""


class MemoryCache:
    """Keeps what fits and no more. Training reads in cycles, where eviction would never hit.

    A pickled copy starts empty, unless the cache is shared.
    """

    def __init__(self, capacity: float) -> None:
        self.capacity = self.room = capacity
        self.entries: dict[Hashable, Any] = {}
        self._shared: SharedCopy | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return (_reading, (self._shared,)) if self._shared else (MemoryCache, (self.capacity,))

    def share(self) -> None:
        """Move the entries to where workers map them. They add none, so memory is bounded."""
        if not self._shared:
            self._shared = SharedCopy(self.entries)
            self.entries = self._shared.load()

    def takes(self, key: Hashable, size: int) -> bool:
        return key in self.entries or size <= self.room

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


class SharedCopy:
    """A value whose arrays lie in shared memory, so a child that is handed it copies none."""

    def __init__(self, value: Any) -> None:
        arrays: list[pickle.PickleBuffer] = []
        self.outline = pickle.dumps(value, buffer_callback=arrays.append)
        self.bounds = [0, *accumulate(array.raw().nbytes for array in arrays)]
        self.block = RawArray("B", self.bounds[-1])  # in a file, where /dev/shm has no room
        for array, place in zip(arrays, self._places(), strict=True):
            place[:] = array.raw()

    def load(self) -> Any:
        return pickle.loads(self.outline, buffers=self._places())

    def _places(self) -> list[memoryview]:
        block = memoryview(self.block).cast("B")
        return [block[start:end] for start, end in pairwise(self.bounds)]


def _reading(shared: SharedCopy) -> MemoryCache:
    cache = MemoryCache(0)
    cache.entries = shared.load()
    return cache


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
