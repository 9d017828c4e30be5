"""areas.csv: the rows of every input that was predicted into a folder, and none that is stale."""

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from segment.core.labels import Labels
from segment.core.tables import read_csv, write_csv

AREAS = "areas.csv"

type Row = Mapping[str, Any]


class AreaTable:
    def __init__(self, folder: Path, inputs: Collection[str]) -> None:
        """`inputs` are those of this run. The rows of all others are kept."""
        self._file = folder / AREAS
        self._inputs = {label.encode(errors="backslashreplace").decode() for label in inputs}
        self._lock, self._dropped = threading.Lock(), False

    def has_rows(self) -> bool:
        return any(row.get("image", "") in self._inputs for row in self._rows())

    def drop_rows(self) -> None:
        """Call it before a mask is renewed, so that even a kill leaves no stale row beside it."""
        with self._lock:
            if not self._dropped and self.has_rows():
                write_csv(self._file, self._others(), self._columns())
            self._dropped = True

    def write(self, rows: Iterable[Row], *, frames: bool = False) -> None:
        """Replace the rows of this run's inputs."""
        write_csv(self._file, chain(self._others(), rows), self._columns(frames))

    def _columns(self, frames: bool = False) -> list[str]:
        frames = frames or any(row.get("frame") for row in self._others())
        return ["image", *["frame"] * frames, "id", "class", "pixels", "share"]

    def _others(self) -> Iterator[Row]:
        return (row for row in self._rows() if row.get("image", "") not in self._inputs)

    def _rows(self) -> Iterable[Row]:
        return read_csv(self._file) if self._file.exists() else ()


def rows_of(labels: Labels, pixels: list[int], **place: object) -> Iterator[Row]:
    total = sum(pixels)
    for number, name, count in zip(labels.ids, labels.names, pixels, strict=True):
        yield place | {"id": number, "class": name, "pixels": count, "share": count / total}
