"""Writing files whole or not at all, and the user's cache."""

import hashlib
import json
import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from segment.core.errors import UserError


@contextmanager
def atomic(path: Path) -> Generator[Path]:
    """Give a hidden scratch file to write, which replaces `path` only once it is whole."""
    scratch = path.with_name(f".{os.getpid()}.partial.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from error


def unwritable(path: Path, error: Exception) -> UserError:
    cause = getattr(error, "strerror", None) or error
    return UserError(f"Cannot write {path}: {cause}. Free some space, or choose another folder.")


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed command left of its `atomic` writes."""
    for scratch in folder.rglob(".*.partial.*"):
        scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest(*content: Any) -> str:
    """A short, stable name for plain values."""
    text_keyed = json.loads(json.dumps(content))  # keys that mix numbers and names do not sort
    return hashlib.sha256(json.dumps(text_keyed, sort_keys=True).encode()).hexdigest()[:24]


def cache_folder(*parts: str) -> Path:
    return Path(os.environ.get("SEGMENT_CACHE") or user_cache_path("segment"), *parts)
