"""What can be known of an output folder of version 0.2, which had no ledger."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

type Entry = tuple[str, str, str | None, str]
"""A name, its command, its content if that is known, and its source."""

# It recorded only top names, and a user may have put anything into those folders since.
_WITHIN = {
    "augment": ("train/*__copy[0-9]*", "val/*"),
    "split": ("train.txt", "val.txt"),
    "train": ("best.ckpt", "last.ckpt", "metrics.csv"),
}


def files_of_0_2(folder: Path, content_of: Callable[[Path], str]) -> Iterator[Entry]:
    try:
        owners = json.loads((folder / ".segment" / "owners.json").read_bytes())
    except OSError, ValueError:
        return
    for top, command in owners.items():
        yield f"{top}/", command, None, ""
        within = (file for glob in _WITHIN.get(command, ()) for file in (folder / top).glob(glob))
        for file in (folder / top, *within):
            if file.is_file() and command != "predict":
                is_state = file.suffix == ".ckpt" or top == "run.json"  # a resume carries these on
                content = content_of(file) if is_state else None
                yield file.relative_to(folder).as_posix(), command, content, ""
    yield from _predictions(folder, content_of)


def _predictions(folder: Path, content_of: Callable[[Path], str]) -> Iterator[Entry]:
    file = (folder / ".segment" / "predictions.db").absolute()
    # Only after a kill is there a log to replay. Otherwise reading must not create one.
    mode = "mode=ro" if file.with_suffix(".db-wal").exists() else "immutable=1"
    if not file.exists():
        return
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{file.as_uri()}?{mode}", uri=True)) as db,
    ):
        for key, content, source in db.execute("SELECT name, content, source FROM files"):
            path = folder / (name := os.fsdecode(key))
            if path.is_file() and content_of(path) == content:
                yield name, "predict", content, source
