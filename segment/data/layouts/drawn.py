"""From the shapes that a layout parsed to pairs: one list of classes, and one way to draw."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segment.core.errors import require
from segment.core.excerpts import some
from segment.core.images import require_readable_size, size_of
from segment.core.spelling import canonical
from segment.data.layouts import UNLABELLED, Listing, Pair, is_background
from segment.data.layouts.numbering import number_labels
from segment.data.layouts.painting import Shape, largest_first, outline, paint, polygons
from segment.data.layouts.photos import PhotoFinder, photo_elsewhere
from segment.data.layouts.source import Source
from segment.data.layouts.tree import File, unique_names
from segment.data.text_files import well_formed

LEAST_DIGEST = 2**29
"""A `digest_of` shapes lies above any layer that a person would number."""


class Sheet(NamedTuple):
    """All that is drawn on one photo."""

    photo: Sequence[str]
    """What the photo may be called, the likeliest first."""
    shapes: list[Shape]
    size: tuple[Any, Any] = (None, None)
    """The height and width, if the file states them."""
    split: str | None = None
    digests: Sequence[Any] = ()
    """What stands where a prediction keeps its digest."""
    skipped: Sequence[str] = ()
    """The kinds of shape that it has and that cannot be drawn."""


class Summary(NamedTuple):
    """What the listing needs of a sheet."""

    photo: Sequence[str]
    split: str | None
    areas: list[str]
    """The label of each shape that has an area."""
    marks: list[str]
    skipped: Sequence[str]
    predicted: bool


class Format(NamedTuple):
    name: str
    layered: bool = True
    """Whether later shapes lie on top. Otherwise the smaller ones do."""
    states_negatives: bool = False
    """Whether a sheet with no shapes says that its photo shows only background."""


type Parser = Callable[[Path], Sheet]
type Entry = tuple[File, Summary, Sheet | Parser]


@dataclass
class Drawings:
    """A layout adds its sheets, and asks for the listing."""

    source: Source
    format: Format
    embedded: Callable[[File, str], File | None] = lambda file, name: None
    """Gives the photo that an annotation file holds itself."""
    _entries: list[Entry] = field(default_factory=list)

    def add(self, file: File, sheet: Sheet) -> None:
        self.source.take([file])
        self._entries.append((file, _summarise(sheet), sheet))

    def add_files(self, files: Sequence[File], parse: Parser) -> None:
        """A file a photo. Their shapes are not kept in memory, but parsed again to be drawn."""

        def summarise(file: File) -> Summary:
            with well_formed(file.path, self.format.name):
                return _summarise(parse(Path(file.path)))

        for file, summary in self.source.read_each(files, summarise, parse).items():
            self._entries.append((file, Summary(*summary), parse))

    def labels(self) -> set[str]:
        return {label for _, own, _ in self._entries for label in own.areas + own.marks}

    def listing(
        self, classes: Mapping[int, str] | None = None, meanings: Mapping[str, str] | None = None
    ) -> Listing:
        """`classes` are the layout's own, and `meanings` lead from its labels to their names."""
        settings, by_photo = self.source.settings, self._by_photo()
        sparse = settings.sparse or self._is_only_marked()
        self._report(sparse)

        def drawn(summary: Summary) -> dict[str, str]:
            labels = sorted({*summary.areas, *(summary.marks if sparse else ())})
            return {label: (meanings or {}).get(label, label) for label in labels}

        used = {name for _, summary, _ in self._entries for name in drawn(summary).values()}
        names, ids = number_labels(used, self.source.names(classes), sparse=sparse)
        pairs = []
        for name, (photo, entries) in zip(unique_names([*by_photo]), by_photo.items(), strict=True):
            pair = Pair(name, photo.path, None, photo.folder.split)
            if entries:
                file, summary, sheet = entries[0]
                split = summary.split or pair.split or file.folder.split
                pair = pair._replace(split=split, predicted=summary.predicted)
                own = {label: ids[meaning] for label, meaning in drawn(summary).items()}
                if not own and (summary.marks or summary.skipped) and settings.negatives:
                    self.source.take([photo])
                    continue  # it shows something, so it is no negative
                if own or (self.format.states_negatives and not (sparse or summary.skipped)):
                    how = sheet, self.format, own, photo.path, settings.exif, sparse
                    pair = pair._replace(mask=file.path, read=partial(_draw, *how))
            pairs.append(pair)
        return Listing(pairs, names, sparse=sparse, numbered=True)

    def _by_photo(self) -> dict[File, list[Entry]]:
        finder = PhotoFinder(self.source.photos)
        by_photo: dict[File, list[Entry]] = {photo: [] for photo in self.source.photos}
        orphans = []
        for entry in self._entries:
            file, (names, split, *_), _ = entry
            found = (finder.find(name, file, split or file.folder.split) for name in names)
            photo = next(filter(None, found), None) or self.embedded(file, names[0])
            if not photo and not self.source.settings.images:
                photo = photo_elsewhere(names[-1], file)
            if photo:
                by_photo.setdefault(photo, []).append(entry)
            else:
                orphans.append(f"{file.path}: {names[-1]}")
        self.source.findings.warn("These annotations have no photo, and are left out.", orphans)
        self.source.findings.error(
            "These photos are annotated more than once. Remove one, or choose with data.masks.",
            (f"{p.path}: {some(e[0].path for e in own)}" for p, own in by_photo.items() if own[1:]),
        )
        return by_photo

    def _is_only_marked(self) -> bool:
        sheets = [own for _, own, _ in self._entries if own.areas or own.marks]
        marks, areas = sum(len(own.marks) for own in sheets), sum(len(own.areas) for own in sheets)
        return marks > 9 * areas or 2 * sum(not own.areas for own in sheets) > len(sheets)

    def _report(self, sparse: bool) -> None:
        warn = self.source.findings.warn
        if not sparse:
            warn(
                "These have points or lines, which have no area and are drawn only with "
                "data.sparse=true.",
                (f"{file.path}: {own.photo[-1]}" for file, own, _ in self._entries if own.marks),
            )
        elif not self.source.settings.sparse:
            warn(
                "The annotations are mostly points and lines, so they are read as with "
                "data.sparse=true: what is not drawn is void, and not background."
            )
        skipped = defaultdict(list)
        for file, own, _ in self._entries:
            for kind in own.skipped:
                skipped[kind].append(f"{file.path}: {own.photo[-1]}")
        for kind, cases in skipped.items():
            warn(f"These have shapes that are not drawn ({kind}).", cases)


def list_numbered(drawings: Drawings, own: Mapping[int, str] | None = None) -> Listing:
    """The listing of a format whose labels are the ids of a class list."""
    ids = sorted(map(int, drawings.labels()))
    names = dict(own or {}) or drawings.source.names()
    if not own and ids[:1] == [0] and is_background(names.get(0, "")) and ids[-1] + 1 in names:
        names = {n - 1: name for n, name in names.items() if n}  # the list counts the background
    elif not own and ids[:1] != [0] and ids and ids[-1] == len(names) and ids[-1] not in names:
        names = {n + 1: name for n, name in names.items()}  # the files count from 1
    names = names or {n: f"class_{n}" if 0 in ids else str(n) for n in ids}
    unknown = [number for number in ids if number not in names]
    require(
        not unknown,
        f"The {drawings.format.name} under {drawings.source.settings.root} use ids that have no "
        f"name: {some(unknown)}. Add them to the class list, or to data.classes.",
    )
    return drawings.listing(names, {str(number): name for number, name in names.items()})


def digest_of(shapes: Iterable[tuple[str, Any]]) -> int:
    """Of labelled polygons. Saving them in another order or to two decimals does not change it."""
    rows = sorted(
        (canonical(label), np.rint(100 * np.array(points, float)).ravel().astype(int).tolist())
        for label, points in shapes
    )
    return LEAST_DIGEST + zlib.crc32(repr(rows).encode()) % LEAST_DIGEST


def _summarise(sheet: Sheet) -> Summary:
    areas = [shape.label for shape in sheet.shapes if not shape.is_mark]
    marks = [shape.label for shape in sheet.shapes if shape.is_mark]
    digests = [str(digest) for digest in sheet.digests if digest]
    predicted = (
        bool(digests)
        and all(shape.painter in (outline, polygons) for shape in sheet.shapes)
        and str(digest_of((s.label, ring) for s in sheet.shapes for ring in s.data)) in digests
    )
    return Summary(sheet.photo, sheet.split, areas, marks, sorted({*sheet.skipped}), predicted)


def _draw(
    sheet: Sheet | Parser,
    format: Format,
    ids: Mapping[str, int],
    photo: str,
    exif: bool,
    sparse: bool,
    path: Path,
) -> np.ndarray:
    with well_formed(f"{path}, for {photo},", format.name):
        sheet = sheet if isinstance(sheet, Sheet) else sheet(path)
        height, width = sheet.size if all(sheet.size) else size_of(photo, exif)
        size = int(float(height)), int(float(width))
        require_readable_size(path, *size)
        areas, marks = (
            ((ids[shape.label], shape.painter(shape.data, size)) for shape in shapes)
            for shapes in (
                [shape for shape in sheet.shapes if not shape.is_mark],
                [shape for shape in sheet.shapes if shape.is_mark and sparse],
            )
        )
        patches = chain(areas if format.layered else largest_first(areas), marks)
        return paint(patches, size, UNLABELLED if sparse else 0)
