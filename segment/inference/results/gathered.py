"""The files that many inputs share: the tables, and the annotations of COCO and CVAT.

Each is made from the parts that the journal has for every input. An input's parts are dropped
before its mask is renewed, so a part that is there is true to the mask.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from segment.core.files import discard, write_text
from segment.core.labels import Labels
from segment.core.tables import read_csv, write_csv
from segment.inference.objects.tables import object_sums
from segment.inference.prediction import Prediction
from segment.inference.results.journal import Journal, as_text
from segment.inference.results.wanted import ANNOTATION_FILES, AREAS, OBJECTS

type Parts = Callable[[], Iterator[tuple[str, Any]]]
"""Gives each part with its input's label."""

_SUMMED = ["pixels", "area", "hectares", "objects", "length"]


class Gathered:
    def __init__(
        self, folder: Path, journal: Journal, files: Sequence[str], inputs: Collection[str]
    ) -> None:
        """`inputs` are the labels of this run. The parts of all others are kept."""
        self._folder, self._journal, self._files = folder, journal, files
        self._inputs = set(map(as_text, inputs))
        self._lock, self._withdrawn = threading.Lock(), False
        for file in files:
            holders = journal.holders(file)
            if not (folder / file).exists():  # whoever removed it wants to start afresh
                for label in holders - self._inputs:
                    journal.drop_parts(label, file)
            elif file == AREAS and not holders:  # version 0.2 kept them only there
                self._adopt(file)

    def lacks(self, label: str) -> bool:
        return not all(self._has_parts(label))

    def add(self, label: str, parts: Iterable[tuple[str, Any]]) -> None:
        """`parts` are by file. All of them are kept, or none."""
        self._journal.keep_parts(label, parts)

    def drop(self, label: str) -> None:
        """Call it before a mask is renewed, so that even a kill leaves nothing stale beside it."""
        with self._lock:
            if not self._withdrawn and any(self._has_parts(label)):
                self.write(without=self._inputs)
                self._withdrawn = True
        self._journal.drop_parts(label)

    def write(self, without: Collection[str] = ()) -> None:
        for file in self._files:

            def parts(file: str = file) -> Iterator[tuple[str, Any]]:
                return self._journal.parts(file, without)

            if (self._folder / file).exists() or any(parts()):
                write = _write_table if file.endswith(".csv") else _write_annotations
                write(self._folder / file, parts)

    def totals(self) -> dict[str, dict[str, float]]:
        """For each class, those sums of areas.csv that all the inputs of this run have."""
        totals, columns = defaultdict[str, Counter[str]](Counter), _SUMMED
        scaled = set()
        for _, table in self._journal.parts(AREAS, self._journal.holders(AREAS) - self._inputs):
            scaled.add("area" in table)
            mixed = {"length"} if len(scaled) > 1 else set()  # some in pixels, some in metres
            columns = [column for column in columns if column in table.keys() - mixed]
            for row, name in enumerate(table["class"]):
                totals[name].update({column: float(table[column][row]) for column in columns})
        return {name: {column: sums[column] for column in columns} for name, sums in totals.items()}

    def _has_parts(self, label: str) -> list[bool]:
        return [self._journal.has_part(file, label) for file in self._files]

    def _adopt(self, file: str) -> None:
        for label, rows in groupby(read_csv(self._folder / file), lambda row: row.pop("image", "")):
            self.add(label, ((file, {key: [cell] for key, cell in row.items()}) for row in rows))


def parts_of(prediction: Prediction, files: Collection[str], photo: str) -> dict[str, Any]:
    """What a prediction adds to each of `files`, as plain JSON. `photo` is its copy's name."""
    parts: dict[str, Any] = {}
    if AREAS in files:
        parts[AREAS] = prediction.area_table
    if OBJECTS in files:
        parts[OBJECTS] = prediction.object_table
        parts[AREAS] |= object_sums(parts[AREAS], parts[OBJECTS])
    for file in set(files) - parts.keys():
        from segment.inference.results.annotations import trace

        parts[file] = trace(prediction.indices, prediction.labels, photo), vars(prediction.labels)
    return parts


def _write_table(path: Path, parts: Parts) -> None:
    columns = dict.fromkeys(column for _, table in parts() for column in table)
    rows = (
        dict(zip(table, values, strict=True), image=label)
        for label, table in parts()
        for values in zip(*table.values(), strict=True)
    )
    write_csv(path, rows, ["image", *sorted(columns, key=lambda c: c not in ("frame", "slice"))])


def _write_annotations(path: Path, parts: Parts) -> None:
    """Inputs may have been predicted by several models, whose classes are joined by name."""
    from segment.inference.results import annotations

    classes: dict[str, tuple[int, Any]] = {}
    records = []
    for _, (record, labels) in parts():
        for name, number, colour in zip(*labels.values(), strict=True):
            taken = [own for own, _ in classes.values()]
            classes.setdefault(name, (max(taken) + 1 if number in taken else number, colour))
        places = [list(classes).index(name) for name in labels["names"]]
        for region in record["regions"]:
            region["index"] = places[region["index"]]
        records.append(record)
    if not records:  # neither format has a way to say so
        return discard(path)
    write = annotations.coco if path.match(ANNOTATION_FILES["coco"]) else annotations.cvat
    joined = Labels.of(list(classes), *zip(*classes.values(), strict=True))
    return write_text(path, write(records, joined))
