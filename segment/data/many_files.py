"""Work on many files: on every core, and cached until they change."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from segment.core.errors import UserError
from segment.core.excerpts import evenly
from segment.core.files import cache_folder, digest
from segment.core.progress import progress

_THREADS = min(8, os.process_cpu_count() or 1)
_SMALL_FILE = 16_000
"""Work on fewer bytes is mostly Python's, and threads would only wait for each other."""


type Map = Callable[..., Iterator[Any]]


@contextmanager
def on_every_core() -> Generator[Map]:
    pool = ThreadPoolExecutor(_THREADS)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def map_for(files: Sequence[Path | str]) -> AbstractContextManager[Map]:
    """A `map` for work that decodes `files`: on every core, unless they are small."""
    sample = (Path(file) for file in evenly(files, 20))
    is_small = all(file.stat().st_size < _SMALL_FILE for file in sample if file.exists())
    return nullcontext(map) if is_small else on_every_core()


_VERSION = 7
"""Raise this when a cached function's results change."""
_CHUNK = 64


def stamp(path: Path | str | None) -> object:
    """What changes when the file does."""
    if path is not None:
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 (making a Path costs more than the call)
            return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def cached_map[Job](
    work: Callable[[Job], Any],
    jobs: Sequence[Job],
    key: Callable[[Job], object],
    map_jobs: Map = map,
    *,
    root: Path,
    title: str,
) -> Iterator[Any]:
    """For each job, the JSON that `work` returns or the UserError that it raises."""

    def attempt(job: Job) -> str | UserError:
        try:
            return json.dumps(work(job))
        except UserError as error:
            return UserError(str(error))  # without the traceback, which would keep the pixels

    if not jobs:
        return
    bar = progress(None, title, total=len(jobs), unit="file")
    store = _open_store(cache_folder("audits", f"{digest(str(root), title, _VERSION)}.sqlite"))
    with closing(store), bar:
        for start in range(0, len(jobs), _CHUNK):
            chunk = jobs[start : start + _CHUNK]
            keys = [hashlib.sha256(repr(key(job)).encode()).digest()[:16] for job in chunk]
            known = _recall(store, keys)
            missing = {k: job for k, job in zip(keys, chunk, strict=True) if k not in known}
            fresh = {}
            for name, result in zip(missing, map_jobs(attempt, missing.values()), strict=True):
                fresh[name] = result
                bar.update()
            _keep(store, [row for row in fresh.items() if isinstance(row[1], str)])
            bar.update(len(chunk) - len(fresh))
            for result in map((known | fresh).__getitem__, keys):
                yield json.loads(result) if isinstance(result, str) else result


# The store only saves time, so one that is unwritable, busy or damaged must not stop the work.


def _open_store(path: Path) -> sqlite3.Connection:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        store = sqlite3.connect(path)
        store.executescript(
            "PRAGMA synchronous=OFF; CREATE TABLE IF NOT EXISTS results (key PRIMARY KEY, value)"
        )
    except OSError, sqlite3.Error:
        return sqlite3.connect(":memory:")
    return store


def _recall(store: sqlite3.Connection, keys: list[bytes]) -> dict[bytes, str]:
    query = f"SELECT key, value FROM results WHERE key IN ({','.join('?' * len(keys))})"
    with suppress(sqlite3.Error):
        return dict(store.execute(query, keys))
    return {}


def _keep(store: sqlite3.Connection, rows: list[Any]) -> None:
    with suppress(sqlite3.Error), store:
        store.executemany("INSERT OR REPLACE INTO results VALUES (?, ?)", rows)
