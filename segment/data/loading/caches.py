"""Keeping decoded samples at hand, in bounded memory that a machine's processes share."""

import mmap
import os
import pickle
import shutil
import weakref
from collections import UserDict
from collections.abc import Callable, Hashable, MutableMapping
from multiprocessing import reduction
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from torch.utils.data import get_worker_info

from segment.core.files import atomic
from segment.data.dataset import Sample

DISK_RESERVE = 10e9
"""The bytes that spilling leaves free, for checkpoints and for others."""

type Index = dict[Hashable, Any]


class MemoryCache:
    """Keeps what fits and no more. Training reads in cycles, where eviction would never hit.

    A pickled copy starts empty, but a child process reads what a shared cache holds.
    """

    def __init__(self, capacity: float, entries: MappedDict | None = None) -> None:
        self.capacity = self.room = capacity
        self.entries: MutableMapping[Hashable, Any] = {} if entries is None else entries
        self._adding = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryCache, (self.capacity,)

    def share(self, file: str) -> Index:
        """Start anew in the empty `file`. The index grows with what is added."""
        self.room = min(self.capacity, shutil.disk_usage(file).free / 2)
        os.truncate(file, max(1, int(self.room)))  # sparse until it is written
        self.entries = MappedDict(os.open(file, os.O_RDWR), {})
        return self.entries.data

    def attach(self, file: str, index: Index) -> None:
        """Read what another process shares. The file can have only one writer."""
        self.entries, self.room = MappedDict(os.open(file, os.O_RDWR), index), 0

    def takes(self, key: Hashable, size: int) -> bool:
        return key in self.entries or (size <= self.room and not get_worker_info())

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key in self.entries:
            return self.entries[key]
        value = make()
        if get_worker_info():  # or each would fill a cache of its own
            return value
        size = sum(part.nbytes for part in (value if isinstance(value, tuple) else [value]))
        with self._adding:
            if size <= self.room:
                self.entries[key], self.room = value, self.room - size
            else:
                self.room = 0
        return value


class MappedDict(UserDict[Hashable, Any]):
    """Its arrays lie in a file, which processes map and do not copy.

    The file needs no name, and then goes with the last process however that ends. /dev/shm is
    left to the batches, since containers have little of it.
    """

    def __init__(self, descriptor: int, index: Index) -> None:
        self.descriptor, self.data = descriptor, index
        weakref.finalize(self, os.close, descriptor)
        self._content = memoryview(mmap.mmap(descriptor, 0))

    def __setitem__(self, key: Hashable, value: Any) -> None:
        arrays: list[pickle.PickleBuffer] = []
        outline, spans = pickle.dumps(value, buffer_callback=arrays.append), []
        with open(self.descriptor, "r+b", closefd=False) as file:
            for array in arrays:
                spans.append(slice(file.tell(), file.tell() + file.write(array.raw())))
        self.data[key] = outline, spans

    def __getitem__(self, key: Hashable) -> Any:
        outline, spans = self.data[key]
        return pickle.loads(outline, buffers=[self._content[span] for span in spans])


def _for_a_child(cache: MemoryCache) -> tuple[Any, ...]:
    if isinstance(cache.entries, MappedDict):
        return _in_the_child, (reduction.DupFd(cache.entries.descriptor), cache.entries.data)
    return cache.__reduce__()


def _in_the_child(duplicate: Any, index: Index) -> MemoryCache:
    return MemoryCache(0, MappedDict(duplicate.detach(), index))


reduction.ForkingPickler.register(MemoryCache, _for_a_child)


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
    return Sample(planes[..., :-1], planes[..., -1])
