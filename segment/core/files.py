"""Writing files whole or not at all, and the user's cache."""

import errno
import hashlib
import json
import logging
import os
import re
from collections.abc import Generator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from segment.core.errors import InUse, UserError
from segment.core.ledger import ledger_of

log = logging.getLogger(__name__)

_writes = count()  # a second write of a file may begin before the first has ended
LOGS = "logs"
PARTIAL = re.compile(r"\.\d+\.partial\.(.+)")


@contextmanager
def atomic(path: Path, source: str = "") -> Generator[Path]:
    """Give a hidden scratch file to write, which replaces `path` only once it is whole.

    In a claimed output it is entered in the ledger, as made from `source`.
    """
    scratch = path.with_name(f".{os.getpid()}{next(_writes):06}.partial.{path.name}")
    try:
        if not (folder := path.parent).is_dir():
            folder.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            (_replace_log if folder.name == LOGS else _replace)(scratch, path, source)
        except BaseException:
            scratch.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise unwritable(path, error) from error


def _replace(scratch: Path, path: Path, source: str) -> None:
    if claimed := ledger_of(path):
        ledger, name = claimed
        ledger.enter(name, scratch, source)
    try:
        scratch.replace(path)
    except PermissionError as error:  # not the folder's fault, which has taken the scratch file
        raise InUse.of(path) from error


def _replace_log(scratch: Path, path: Path, source: str) -> None:
    """People watch a log in Excel, which locks it on Windows. That must not end the run."""
    stand_in = path.with_stem(f"{path.stem}.new")
    try:
        _replace(scratch, path, source)
    except InUse:
        if not stand_in.exists():
            log.warning("%s is open in another program, so %s stands in.", path, stand_in.name)
        with suppress(InUse):
            _replace(scratch, stand_in, source)
        scratch.unlink(missing_ok=True)
    else:
        with suppress(UserError):
            discard(stand_in)


def discard(path: Path) -> None:
    """Delete a file of a claimed output."""
    if path.exists() and (claimed := ledger_of(path)):
        ledger, name = claimed
        ledger.discard(name)


def unwritable(path: Path, error: Exception) -> UserError:
    cause = getattr(error, "strerror", None) or error
    is_full = getattr(error, "errno", None) in (None, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "Free some space, or choose" if is_full else "Choose"
    return UserError(f"Cannot write {path}: {cause}. {remedy} another folder.")


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed command left of its `atomic` writes."""
    for scratch in folder.rglob(".*.partial.*"):
        if PARTIAL.fullmatch(scratch.name):
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}. Restore it from a copy.") from error


def digest(*content: Any) -> str:
    """A short, stable name for plain values."""
    text_keyed = json.loads(json.dumps(content))  # keys that mix numbers and names do not sort
    return hashlib.sha256(json.dumps(text_keyed, sort_keys=True).encode()).hexdigest()[:24]


def cache_folder(*parts: str) -> Path:
    return Path(os.environ.get("SEGMENT_CACHE") or user_cache_path("segment"), *parts)
