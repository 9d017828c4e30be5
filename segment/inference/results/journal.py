"""What `predict` remembers beside the ledger: whose each result is, and each part of a table."""

import json
import os
import sqlite3
import threading
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from segment.core.files import unwritable
from segment.core.ledger import STATE

# A command holds its output alone, and in that mode the log also works on network drives.
_SETUP = """
PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;
CREATE TABLE IF NOT EXISTS origins (result BLOB PRIMARY KEY, name BLOB, origin TEXT) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_name ON origins (name);
CREATE TABLE IF NOT EXISTS parts (label TEXT, file TEXT, content TEXT);
CREATE INDEX IF NOT EXISTS by_label ON parts (label, file);
CREATE TABLE IF NOT EXISTS kinds (name TEXT PRIMARY KEY, settings TEXT) WITHOUT ROWID;
"""


class Origin(NamedTuple):
    """The input that a set of results belongs to."""

    stem: str
    """What the results are called."""
    label: str
    """What the tables call it."""
    root: str
    route: str
    """From the output to `root`, which stays the same when both move together."""
    name: str
    content: str = ""


class Journal:
    def __init__(self, folder: Path) -> None:
        self._file = folder / STATE / "predictions.db"
        self._lock = threading.Lock()
        with self._writable():
            self._database = sqlite3.connect(
                self._file, isolation_level=None, check_same_thread=False
            )
            self._database.executescript(_SETUP)

    def close(self) -> None:
        self._database.close()

    def keep_origin(self, result: str, origin: Origin) -> None:
        row = _key(result), os.fsencode(origin.name), json.dumps(origin)
        self._run("INSERT OR REPLACE INTO origins VALUES (?,?,?)", *row)

    def origin(self, result: str) -> Origin | None:
        rows = self._run("SELECT origin FROM origins WHERE result=?", _key(result))
        return Origin(*json.loads(rows[0][0])) if rows else None

    def namesakes(self, name: str) -> list[Origin]:
        rows = self._run("SELECT origin FROM origins WHERE name=?", os.fsencode(name))
        return [Origin(*json.loads(origin)) for (origin,) in rows]

    def keep_parts(self, label: str, parts: Iterable[tuple[str, Any]]) -> None:
        rows = ((as_text(label), file, json.dumps(content)) for file, content in parts)
        with self._lock, self._writable(), self._database:
            self._database.execute("BEGIN")
            self._database.executemany("INSERT INTO parts VALUES (?,?,?)", rows)

    def drop_parts(self, label: str, file: str = "*") -> None:
        self._run("DELETE FROM parts WHERE label=? AND file GLOB ?", as_text(label), file)

    def has_part(self, file: str, label: str) -> bool:
        query = "SELECT 1 FROM parts WHERE label=? AND file=? LIMIT 1"
        return bool(self._run(query, as_text(label), file))

    def holders(self, file: str) -> set[str]:
        rows = self._run("SELECT DISTINCT label FROM parts WHERE file=?", file)
        return {label for (label,) in rows}

    def parts(self, file: str, without: Collection[str]) -> Iterator[tuple[str, Any]]:
        """By label, and one at a time, since a video has one for each frame."""
        query = (
            "SELECT rowid, content FROM parts WHERE label=? AND file=? AND rowid>? "
            "ORDER BY rowid LIMIT 1"
        )
        for label in sorted(self.holders(file).difference(without)):
            last = 0
            while rows := self._run(query, label, file, last):
                [(last, content)] = rows
                yield label, json.loads(content)

    def settings_of_0_2(self) -> list[str]:
        """What version 0.2, which kept no origins, last predicted with."""
        return [settings for (settings,) in self._run("SELECT DISTINCT settings FROM kinds")]

    def _run(self, statement: str, *values: str | bytes | int) -> list[Any]:
        with self._lock, self._writable():
            return self._database.execute(statement, values).fetchall()

    @contextmanager
    def _writable(self) -> Generator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise unwritable(self._file, error) from error


def as_text(label: str) -> str:
    """As a table shows a file's name that is not valid text."""
    return label.encode(errors="backslashreplace").decode()


def _key(result: str) -> bytes:
    """Some disks ignore case, and a file's name need not be valid text."""
    return os.fsencode(result.casefold())
