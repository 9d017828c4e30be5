"""A command's hold on its output folder.

A command replaces or deletes only files that it wrote and that nobody has changed since, and one
that is refused leaves nothing behind. `claim` sees to both, with `atomic` keeping the ledger.
"""

import os
import sqlite3
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from segment.core.errors import InUse, UserError, require
from segment.core.files import PARTIAL, remove_partial_files, unwritable
from segment.core.keys import Place
from segment.core.ledger import STATE, Ledger, Version, held
from segment.core.model_files import has_checkpoint


@dataclass(frozen=True)
class Result:
    """What a command gives. It stands for its folder wherever a path is taken."""

    folder: Path
    content: dict[str, Any]
    """Its figures, such as those of metrics.json."""
    summary: str
    """What the command line prints."""

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return self.summary


class Incomplete(UserError):
    """The command has a result, and also mistakes to report."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result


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
def claim(output: Place | None, command: str, writes: Sequence[str]) -> Generator[Path]:
    """Hold `output` for `command`, which may then write the files and folders in `writes`.

    Refuses a folder that another command holds, or where one of `writes` is not this command's or
    was changed. A UserError before the first result takes back all that was made.
    """
    place = Path("outputs" if output is None else output).expanduser()
    made = list(takewhile(lambda folder: not os.path.lexists(folder), (place, *place.parents)))
    folder = new_output(command) if output is None else place
    if output is None:
        made.insert(0, folder)
    state = folder / STATE
    found = set(state.glob("*")) if os.path.lexists(state) else None
    with ExitStack() as undo:  # after the lock is closed, as Windows deletes no open file
        undo.callback(_remove_if_empty, *[state] * (found is None), *made)
        with _locked(folder):
            try:
                with _entered(Ledger(folder, command), writes):
                    yield folder
            except _NothingWritten as refusal:
                for file in set(state.glob("*")).difference(found or ()):
                    if file.is_file():
                        undo.callback(file.unlink)
                mistake = refusal.args[0]
            else:
                return
    raise mistake


def claimed_ledger(folder: Path) -> Ledger:
    return next(ledger for ledger in held if ledger.folder == folder)


def clear(folder: Path, names: Sequence[str]) -> None:
    """Empty the folders `names` of a claimed output; or refuse, if a file is not the command's."""
    from segment.core.inputs import list_files

    files = [f"{name}/{file}" for name in names for file in list_files(folder / name)]
    ledger = claimed_ledger(folder)
    for name in files:
        ledger.require_ours(name)
    for name in files:
        ledger.discard(name)


@contextmanager
def written_by_library(folder: Path, names: Sequence[str]) -> Generator[None]:
    """Within, the files `names` of a claimed output may be written without `atomic`."""
    ledger = claimed_ledger(folder)
    for name in names:
        ledger.spare(name)
        ledger.record(name, Version(ledger.command))
    try:
        yield
    finally:
        for name in names:
            if (folder / name).is_file():
                ledger.adopt(name)


class _NothingWritten(Exception):
    """Carries the UserError of a command that has left no result."""


@contextmanager
def _entered(ledger: Ledger, writes: Sequence[str]) -> Generator[None]:
    folder = ledger.folder
    try:
        for name in writes:
            _require_replaceable(ledger, name)
    except UserError as mistake:
        raise _NothingWritten(mistake) from None
    new = [folder / name for name in writes if not (folder / name).exists()]
    spellings = (os.path.abspath(folder), os.path.realpath(folder))  # noqa: PTH100
    try:
        ledger.compact()
        start = ledger.file.stat().st_size
        for name in writes:
            if ledger.writer(f"{name}/") != ledger.command:
                ledger.record(f"{name}/", Version(ledger.command))
            _remove_scratch(folder / name)
        claimed = ledger.file.stat().st_size
    except OSError as error:
        raise _NothingWritten(unwritable(folder, error)) from None
    held[ledger] = tuple(path.rstrip(os.sep) + os.sep for path in spellings), frozenset(writes)
    try:
        yield
    except UserError as mistake:
        if len(new) == len(writes) and not _has_results(new):
            _take_back(ledger, new)
        elif ledger.file.stat().st_size > claimed:
            raise
        _remove_if_empty(*new)
        os.truncate(ledger.file, start)
        raise _NothingWritten(mistake) from None
    finally:
        del held[ledger]


def _require_replaceable(ledger: Ledger, name: str) -> None:
    path = ledger.folder / name
    if path.is_dir():  # its files are checked when their turn comes
        owner = ledger.writer(f"{name}/")
        require(
            owner == ledger.command,
            f"{path} exists, and "
            + (f"is a result of segment.{owner}" if owner else "segment did not write it")
            + ". Choose another output=.",
        )
    # A run is continued and not replaced, and its config is there to be edited.
    elif ledger.writer(name) == ledger.command == "train" and (
        has_checkpoint(ledger.folder) or name in ("config.yaml", "run.json")
    ):
        return
    elif ledger.require_ours(name):
        try:
            path.open("r+b").close()
        except OSError as error:
            raise InUse.of(path) from error


def _remove_scratch(path: Path) -> None:
    """Only the command's own: others may be writing elsewhere under the folder."""
    remove_partial_files(path)
    for scratch in path.parent.glob(".*.partial.*"):
        if (found := PARTIAL.fullmatch(scratch.name)) and found[1] == path.name:
            scratch.unlink()


def _has_results(paths: Sequence[Path]) -> bool:
    """What is worth continuing from lies in folders: checkpoints, masks."""
    files = (file for path in paths for file in path.rglob("*"))
    return any(file.is_file() and file.suffix != ".log" for file in files)


def _take_back(ledger: Ledger, paths: Sequence[Path]) -> None:
    for path in paths:
        for log_file in path.glob("*.log"):
            log_file.unlink()
        if ledger.version(path.relative_to(ledger.folder).as_posix()):
            path.unlink()


def _remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Generator[None]:
    # SQLite's lock is portable and, unlike flock, is not inherited by forked children:
    # it ends the moment its owner dies.
    try:
        (folder / STATE).mkdir(parents=True, exist_ok=True)
        lock = sqlite3.connect(folder / STATE / "lock", timeout=0)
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
