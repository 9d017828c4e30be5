"""A dict whose arrays child processes map, and do not copy."""

import mmap
import os
import pickle
import weakref
from collections import UserDict
from collections.abc import Hashable
from multiprocessing import reduction
from tempfile import TemporaryFile
from typing import Any, Self


class SharedDict(UserDict[Hashable, Any]):
    """The arrays lie in a file with no name, which goes with the last process however that ends.

    /dev/shm is left to the batches, since containers have little of it.
    """

    def __init__(self, descriptor: int, places: dict[Hashable, Any]) -> None:
        self.descriptor, self.data = descriptor, places
        weakref.finalize(self, os.close, descriptor)
        self._content = memoryview(mmap.mmap(descriptor, 0))

    @classmethod
    def with_room(cls, size: int) -> Self:
        with TemporaryFile() as file:
            file.truncate(max(1, size))  # sparse until it is written
            return cls(os.dup(file.fileno()), {})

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

    def __reduce__(self) -> tuple[Any, ...]:
        return _attach, (reduction.DupFd(self.descriptor), self.data)


def _attach(duplicate: Any, places: dict[Hashable, Any]) -> SharedDict:
    return SharedDict(duplicate.detach(), places)
