"""Keeping decoded samples at hand, in bounded memory."""

import os
import shutil
from collections.abc import Callable, Hashable, MutableMapping
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from tempfile import gettempdir
from threading import Lock
from typing import Any

import numpy as np

from segment.core.files import atomic
from segment.data.dataset import Sample
from segment.data.loading.shared_dict import SharedDict

DISK_RESERVE = 10e9
"""The bytes that spilling leaves free, for checkpoints and for others."""


class MemoryCache:
    """Keeps what fits and no more. Training reads in cycles, where eviction would never hit.

    A pickled copy starts empty, but a child process reads what a shared cache holds.
    """

    def __init__(self, capacity: float, entries: SharedDict | None = None) -> None:
        self.capacity = self.room = capacity
        self.entries: MutableMapping[Hashable, Any] = {} if entries is None else entries
        self._adding = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryCache, (self.capacity,)

    def share(self) -> None:
        """Call it while the cache is empty. Windows cannot hand a child a descriptor."""
        if os.name == "posix" and self.room:
            self.room = min(self.room, shutil.disk_usage(gettempdir()).free / 2)
            self.entries = SharedDict.with_room(int(self.room))

    def takes(self, key: Hashable, size: int) -> bool:
        return key in self.entries or size <= self.room

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key in self.entries:
            return self.entries[key]
        value = make()
        size = sum(part.nbytes for part in (value if isinstance(value, tuple) else [value]))
        with self._adding:
            if size <= self.room:
                self.entries[key], self.room = value, self.room - size
            else:
                self.room = 0
        return value


def _for_a_child(cache: MemoryCache) -> tuple[Any, ...]:
    """A shared cache arrives with no room, also in a rank: its file can have only one writer."""
    shared = isinstance(cache.entries, SharedDict)
    return MemoryCache, (0, cache.entries) if shared else (cache.capacity,)


ForkingPickler.register(MemoryCache, _for_a_child)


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
