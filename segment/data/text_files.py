"""Reading the text and JSON files that come with a data set."""

import json
from pathlib import Path
from typing import Any

from segment.core.errors import UserError, require

MAX_ANNOTATION_BYTES = 2**30


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments, stripped."""
    content = _read_bytes(path)
    try:
        lines = content.decode(json.detect_encoding(content)).splitlines()
    except UnicodeError as error:
        raise UserError(f"{path} is not Unicode text. Save it as UTF-8.") from error
    stripped = enumerate(map(str.strip, lines), start=1)
    return [(number, line) for number, line in stripped if line and not line.startswith("# ")]


def read_annotations(path: Path) -> Any:
    try:
        return json.loads(_read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}. Export it again.") from error


def _read_bytes(path: Path) -> bytes:
    try:
        require(
            path.stat().st_size <= MAX_ANNOTATION_BYTES,
            f"{path} is past the limit of {MAX_ANNOTATION_BYTES >> 30} GB an annotation file. "
            "Export it in parts.",
        )
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
