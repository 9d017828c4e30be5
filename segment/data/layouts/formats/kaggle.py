"""Kaggle's run lengths: a table with a row for each photo and class, or for each object."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from segment.core.errors import require
from segment.core.geometry import Size
from segment.core.images import is_image, size_of
from segment.data.layouts import Listing
from segment.data.layouts.class_files import label_of
from segment.data.layouts.drawn import Drawings, Format, Sheet, list_numbered
from segment.data.layouts.painting import Patch, Shape
from segment.data.layouts.photos import PhotoFinder
from segment.data.layouts.source import Source
from segment.data.layouts.tree import File, split_in
from segment.data.text_files import delimiter_of, head_of, read_text, well_formed

PRIORITY = 71
_FORMAT = Format("run lengths", layered=False, states_negatives=True)
_RUNS = (
    "encodedpixels",
    "rle",
    "rlemask",
    "maskrle",
    "encoding",
    "segmentation",
    "annotation",
    "pixels",
)
_PHOTO = ("imageidclassid", "imagelabel", "imageid", "image", "imagename", "img", "filename", "id")
_CLASS = ("classid", "class", "classname", "label", "category", "categoryid", "celltype")

type Rows = dict[str, list[tuple[str, np.ndarray]]]
"""For each photo, its labels with rows of start and length."""


def recognise(source: Source) -> Listing | None:
    drawings = Drawings(source, _FORMAT)
    for file in source.annotations(".csv", ".tsv"):
        if "submission" not in file.stem.lower() and (header := _header(file)):
            with well_formed(file.path, _FORMAT.name):
                rows = _rows(file, *header)
                painter = _along_rows if _goes_along_rows(rows, file, source) else _down_columns
            require(
                any(runs.size for own in rows.values() for _, runs in own)
                or split_in(file.stem) == "test",
                f"{file.path} holds no run lengths. Export it again, or remove it.",
            )
            for photo, own in rows.items():
                shapes = [Shape(label, painter, runs) for label, runs in own if runs.size]
                drawings.add(file, Sheet([photo], shapes, split=split_in(file.stem)))
    if not (labels := drawings.labels()):
        return None
    return list_numbered(drawings) if all(map(str.isdecimal, labels)) else drawings.listing()


def _plain(column: str) -> str:
    return re.sub("[^a-z]", "", column.lower())


def _header(file: File) -> tuple[int, str] | None:
    """Its line, and the delimiter."""
    for number, line in enumerate(head_of(Path(file.path)).splitlines()[:10]):
        delimiter = delimiter_of(line)
        columns = set(map(_plain, line.split(delimiter)))
        if columns & {*_RUNS} and columns & {*_PHOTO}:
            return number, delimiter
    return None


def _rows(file: File, skip: int, delimiter: str) -> Rows:
    import pandas as pd  # slow to import, but the csv module refuses long cells

    text = io.StringIO(read_text(Path(file.path)), newline=None)
    table = pd.read_csv(text, sep=delimiter, skiprows=skip, header=None, dtype=str, na_filter=False)
    columns = {_plain(cells[0]): cells[1:] for cells in table.to_numpy().T}
    photos, labels, encoded = (
        next(
            (columns[name] for name in names if name in columns), ["foreground"] * (len(table) - 1)
        )
        for names in (_PHOTO, _CLASS, _RUNS)
    )
    rows: Rows = defaultdict(list)
    for photo, label, cell in zip(map(str.strip, photos), labels, encoded, strict=True):
        if is_image(photo.rpartition("_")[0]) and not is_image(photo):  # a.jpg_CLASS
            photo, _, label = photo.rpartition("_")
        if photo or cell.strip():
            runs = _runs(cell, photo)
            rows[photo].append((label_of(label).removesuffix(".0") if runs.size else "", runs))
    return rows


def _runs(cell: str, photo: str) -> np.ndarray:
    words = [] if cell.strip().lower() in ("-1", "nan", "na", "none", "null") else cell.split()
    if len(words) % 2 or not all(map(str.isdecimal, words)):
        raise ValueError(f"a row of {photo} is not pairs of a start and a length")
    runs = np.array(words, int).reshape(-1, 2)
    runs = runs[runs[:, 1] > 0]
    if (np.diff(runs[:, 0], prepend=0) <= 0).any():
        raise ValueError(f"the starts in a row of {photo} do not count up from 1")
    return runs


def _goes_along_rows(rows: Rows, file: File, source: Source) -> bool:
    """Most sets count down the columns, and some along the rows. The wrong way shreds shapes."""

    def samples() -> Iterator[tuple[np.ndarray, Size]]:
        finder = PhotoFinder(source.photos)
        for name, own in rows.items():
            runs = max((runs for _, runs in own), key=len)
            if runs.size and (photo := finder.find(name, file, split_in(file.stem))):
                size = size_of(photo.path, source.settings.exif)
                yield _flat(runs, size), size

    touching = np.zeros(2, int)
    for flat, size in islice(samples(), 8):
        touching += [np.count_nonzero(flat[step:] & flat[:-step]) for step in size]
    if touching[0] and touching[0] == touching[1]:
        source.findings.warn(
            f"Nothing shows which way the runs in {file.path} go, so they go down the columns. "
            "See in the overlays of segment.check that the masks are not transposed."
        )
    return bool(touching[1] > touching[0])


def _flat(runs: np.ndarray, size: Size) -> np.ndarray:
    flat = np.zeros(size[0] * size[1], bool)
    if runs.sum(1).max() - 1 > flat.size:
        raise ValueError("a run ends outside the image")
    for start, length in runs.tolist():
        flat[start - 1 : start - 1 + length] = True
    return flat


def _down_columns(runs: np.ndarray, size: Size) -> Patch:
    return Patch.of(_flat(runs, size).reshape(size, order="F"))


def _along_rows(runs: np.ndarray, size: Size) -> Patch:
    return Patch.of(_flat(runs, size).reshape(size))
