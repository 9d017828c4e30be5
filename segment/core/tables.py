"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import isnan
from pathlib import Path
from typing import Any

from segment.core.files import atomic

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Write `rows` as they come, by default under the keys of the first. None and NaN are blank."""
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    with (
        atomic(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        if columns:
            writer.writerow(map(_cell, columns))
        for row in rows:
            if not columns:
                columns = list(row)
                writer.writerow(map(_cell, columns))
            writer.writerow(_cell(row.get(column)) for column in columns)


def read_csv(path: Path) -> Iterator[dict[str, str]]:
    """The rows that `write_csv` was given, as text."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            yield {column: cell_text(cell) for column, cell in row.items()}


def cell_text(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking it for a formula."""
    return cell.removeprefix("'") if _looks_like_formula(cell) else cell


def _cell(value: Any) -> Any:
    if isinstance(value, str) and _looks_like_formula(value):
        return f"'{value}"
    return None if isinstance(value, float) and isnan(value) else value


def _looks_like_formula(text: str) -> bool:
    """Also behind apostrophes of its own, so that `cell_text` can tell those from ours."""
    return text.lstrip("'").startswith(_FORMULA_STARTS)
