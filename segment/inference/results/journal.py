"""Which result files `predict` wrote, and from what, so that it can skip or replace them."""

import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from segment.core.errors import UserError, require
from segment.core.files import atomic, unwritable

JOURNAL = Path(".segment", "predictions.db")

# A command holds its output alone, and in that mode the log also works on network drives.
_SETUP = """
PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;
CREATE TABLE IF NOT EXISTS files (name BLOB, content TEXT, source TEXT,
    PRIMARY KEY (name, content, source)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS areas (source TEXT PRIMARY KEY, pixels TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS kinds (name TEXT PRIMARY KEY, settings TEXT) WITHOUT ROWID;
"""


class Journal:
    """Files are known by their content. A `source` stands for a model, its options and an input."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        with self._writable():
            self._database = sqlite3.connect(
                folder / JOURNAL, isolation_level=None, check_same_thread=False
            )
            self._database.executescript(_SETUP)

    def close(self) -> None:
        self._database.close()

    def is_current(self, name: str, source: str) -> bool:
        """Whether `name` holds the result of `source`. Refuses a file that is someone else's."""
        path = self.folder / name
        if not path.exists():
            return False
        rows = self._run(
            "SELECT source FROM files WHERE name=? AND content=?", _key(name), fingerprint(path)
        )
        require(
            rows,
            f"{path} was edited, or segment did not write it, so it is kept. "
            "Move it away, or choose another output=.",
        )
        return (source,) in rows

    @contextmanager
    def writing(self, name: str, source: str) -> Generator[Path]:
        """Like `atomic`. The file is entered before it appears, so a kill leaves no stranger."""
        with atomic(self.folder / name) as scratch:
            yield scratch
            entry = _key(name), fingerprint(scratch), source
            self._run("INSERT OR IGNORE INTO files VALUES (?,?,?)", *entry)

    def keep_areas(self, source: str, areas: list[int]) -> None:
        self._run("INSERT OR REPLACE INTO areas VALUES (?,?)", source, json.dumps(areas))

    def areas(self, source: str) -> list[int] | None:
        rows = self._run("SELECT pixels FROM areas WHERE source=?", source)
        return json.loads(rows[0][0]) if rows else None

    def keep_settings(self, kind: str, settings: str) -> None:
        self._run("INSERT OR REPLACE INTO kinds VALUES (?,?)", kind, settings)

    def settings(self) -> dict[str, str]:
        """What each kind of result was last made with."""
        return dict(self._run("SELECT name, settings FROM kinds"))

    def _run(self, statement: str, *values: str | bytes) -> list[Any]:
        with self._lock, self._writable():
            return self._database.execute(statement, values).fetchall()

    @contextmanager
    def _writable(self) -> Generator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise unwritable(self.folder / JOURNAL, error) from error


def fingerprint(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Replace or remove it.") from error


def _key(name: str) -> bytes:
    return os.fsencode(name)  # a file's name need not be valid text
