"""Reading the text and JSON files that come with a data set."""

import json
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from segment.core.errors import UserError, require

MAX_ANNOTATION_BYTES = 2**30
_STUMBLES = (LookupError, TypeError, ValueError, AttributeError, OverflowError, SyntaxError)


def read_text(path: Path) -> str:
    content = read_bytes(path)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError as error:
        raise UserError(f"{path} is not Unicode text. Save it as UTF-8.") from error


def head_of(path: Path) -> str:
    """The start of a file that may be anything, to tell what it is. Empty if it is unreadable."""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(2**14)
        return head.decode(json.detect_encoding(head), errors="replace")
    return ""


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments, stripped."""
    stripped = enumerate(map(str.strip, read_text(path).splitlines()), start=1)
    return [(number, line) for number, line in stripped if line and not line.startswith("# ")]


def delimiter_of(header: str) -> str:
    return max(",;\t|", key=header.count)


def read_annotations(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}. Export it again.") from error


def read_yaml(path: Path) -> Any:
    """Every value is text, so that a class may be called `no`."""
    try:
        return yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {error}. Correct it.") from error


@contextmanager
def well_formed(path: Path | str, format_name: str) -> Generator[None]:
    """What a parser stumbles over becomes a UserError that names the file."""
    try:
        yield
    except (*_STUMBLES, OSError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not valid {format_name}: {cause}. Export it again.") from error


def read_bytes(path: Path) -> bytes:
    try:
        require(
            path.stat().st_size <= MAX_ANNOTATION_BYTES,
            f"{path} is past the limit of {MAX_ANNOTATION_BYTES >> 30} GB an annotation file. "
            "Export it in parts.",
        )
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
