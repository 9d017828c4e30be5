"""Working on many files at once."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from segment.core.excerpts import evenly

_THREADS = min(8, os.process_cpu_count() or 1)
_SMALL_FILE = 16_000
"""Work on fewer bytes is mostly Python's, and threads would only wait for each other."""


@contextmanager
def map_for(files: Sequence[Path | str]) -> Generator[Callable[..., Iterator[Any]]]:
    """A `map` for work that decodes `files`: on every core, unless they are small."""
    sample = (Path(file) for file in evenly(files, 20))
    if all(file.stat().st_size < _SMALL_FILE for file in sample if file.exists()):
        yield map
        return
    pool = ThreadPoolExecutor(_THREADS)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
