"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Mapping
from math import isnan
from pathlib import Path
from typing import Any

from segment.core.files import atomic

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write `rows` as they come, under the keys of the first. None and NaN are left blank."""
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        columns: list[str] = []
        for row in rows:
            if not columns:
                columns = list(row)
                writer.writerow(map(_cell, columns))
            writer.writerow(_cell(row.get(column)) for column in columns)


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return None if isinstance(value, float) and isnan(value) else value
