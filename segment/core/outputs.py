"""A command's hold on its output folder."""

import sqlite3
from collections.abc import Generator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from segment.core.errors import UserError, require
from segment.core.files import read_json, unwritable, write_json


def new_output(command: str) -> Path:
    """Make a folder under `outputs/` that no other command has."""
    stem = f"outputs/{command}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = Path(stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise unwritable(folder, error) from error
    return folder


@contextmanager
def claim(output: Path | str | None, command: str, writes: Sequence[str]) -> Generator[Path]:
    """Hold `output` for `command`, which may then replace the files and folders in `writes`.

    Refuses a folder that another command holds, or where one of `writes` is not this command's.
    """
    folder = new_output(command) if output is None else Path(output).expanduser()
    ledger = folder / ".segment" / "owners.json"
    with _locked(folder):
        owners = read_json(ledger) if ledger.exists() else {}
        for name in writes:
            owner = owners.get(name)
            require(
                owner == command or not (folder / name).exists(),
                f"{folder / name} exists, and "
                + (f"is a result of segment.{owner}" if owner else "segment did not write it")
                + ". Choose another output=.",
            )
        write_json(ledger, owners | dict.fromkeys(writes, command))
        yield folder


@contextmanager
def _locked(folder: Path) -> Generator[None]:
    # SQLite's lock is portable and, unlike flock, is not inherited by forked children:
    # it ends the moment its owner dies.
    try:
        (folder / ".segment").mkdir(parents=True, exist_ok=True)
        lock = sqlite3.connect(folder / ".segment" / "lock", timeout=0)
    except (OSError, sqlite3.Error) as error:
        raise unwritable(folder, error) from error
    with closing(lock):
        try:
            lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise unwritable(folder, error) from error
            raise UserError(
                f"Another command is using {folder}. Wait for it, or choose another output=."
            ) from error
        yield
