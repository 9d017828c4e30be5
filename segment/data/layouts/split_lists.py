"""The splits that the data or the user gives: split folders and list files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from segment.core.errors import UserError, choices
from segment.core.images import is_image, stem_of
from segment.core.spelling import canonical
from segment.data.findings import Findings
from segment.data.layouts import Pair
from segment.data.layouts.tree import SPLITS
from segment.data.settings import Settings
from segment.data.text_files import read_lines

VOC_LISTS = "ImageSets/Segmentation"
UNKNOWN_IDS = "These ids name no photo with a mask, or more than one. Correct the list."
_HEADER = re.compile(
    r'(?i)"?((image|img|photo|file)[_ ]?(id|name|path)?|id|name|path)"? *([,;\t]|$)'
)


@dataclass(frozen=True)
class Plan:
    """Which names go where, as far as that is known before any file is decoded."""

    train: list[str]
    val: list[str] | None
    """None if the automatic split is to take them from `train`."""
    others: dict[str, list[str]]

    def sides(self) -> dict[str, list[str]]:
        return {"train": self.train, "val": self.val or [], **self.others}


def plan_splits(pairs: Sequence[Pair], settings: Settings, findings: Findings) -> Plan:
    given = _Given(pairs, settings.root, findings)
    anew = settings.folds is not None or settings.val_split == "auto"
    train_source = settings.train_split or next(
        (name for name in ("train", "trainval", "default") if name in given.own), None
    )
    val_source = None if anew else settings.val_split
    if val_source is None and "val" in given.own and not (anew and settings.train_split):
        val_source = "val"
    val = None if val_source is None else given.names(val_source, "data.val_split")
    others = {
        name: given.names(name, None)
        for name in given.own
        if name not in ("train", "val", train_source, val_source)
    }
    if train_source is None:
        train = [pair.name for pair in pairs]
    else:
        train = given.names(train_source, "data.train_split")
    if not settings.train_split and train_source != "train":
        held_out = {*(val or ()), *others.get("test", ())}
        train = [name for name in train if name not in held_out]
    if anew:
        return Plan(list(dict.fromkeys(train + (val or []))), None, others)
    overlap = sorted(set(train) & set(val or ()))
    if train_source == val_source and overlap:
        findings.warn("Training and validation use the same images, so the scores flatter.")
    else:
        findings.error(
            f"These ids are in both {train_source} and {val_source}, so the scores would flatter. "
            "Correct the lists, or split anew with data.val_split=auto.",
            overlap,
        )
    return Plan(train, val, others)


def find_list(source: str, root: Path) -> Path | None:
    places = (root / source, Path(source).expanduser(), root / f"{source}.txt")
    return next((place for place in places if place.is_file()), None)


class Catalogue:
    """Finds a pair by any name that a list may call it."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._pairs = pairs
        self._names = {pair.name for pair in pairs}

    def read_list(self, path: Path) -> tuple[list[str], list[str]]:
        """The names that the file lists, and its lines that name no single pair."""
        names, unknown = [], []
        for number, line in read_lines(path):
            if found := next(filter(None, map(self._find, _first_columns(line))), None):
                names += found
            elif (
                line.strip(",;\t ")
                and not line.startswith("#")
                and (names or not _HEADER.match(line))
            ):
                unknown.append(f"{path}, line {number}: {line}")
        return list(dict.fromkeys(names)), unknown

    def _find(self, entry: str) -> list[str]:
        """One name, or those of all the slices of a stack."""
        if entry in self._names:
            return [entry]
        parts = entry.replace("\\", "/").split("/")
        readings = [parts[-1], *([stem_of(parts[-1])] if is_image(entry) else [])]
        fitting = [pair for stem in readings for pair in self._by_stem.get(canonical(stem), ())]
        for folder in reversed(parts[:-1]):
            if fitting[1:]:
                fitting = [pair for pair in fitting if folder in Path(pair.photo).parts] or fitting
        return [pair.name for pair in fitting] if len({p.photo for p in fitting}) == 1 else []

    @cached_property
    def _by_stem(self) -> dict[str, list[Pair]]:
        index = defaultdict(list)
        for pair in self._pairs:
            index[canonical(stem_of(Path(pair.photo).name))].append(pair)
        return index


def _first_columns(line: str) -> Iterator[str]:
    """The whole line, then ever less of it: a name may hold the very marks that part columns."""
    ends = [found.start() for found in re.finditer(r"[\s,;]+", line)]
    for end in (len(line), *reversed(ends)):
        yield line[:end].strip("\"'")


class _Given:
    """The data's own splits by name: list files, and failing those, folders."""

    def __init__(self, pairs: Sequence[Pair], root: Path, findings: Findings) -> None:
        self._root, self._findings, self._catalogue = root, findings, Catalogue(pairs)
        folders = defaultdict(list)
        for pair in pairs:
            if pair.split:
                folders[SPLITS.get(pair.split, pair.split)].append(pair.name)
        self.own: dict[str, list[str] | Path] = dict(folders)
        for folder in ("splits", "ImageSets", VOC_LISTS, ""):
            for file in sorted((root / folder).glob("[!.]*.txt")):
                name = file.stem.lower()
                if name in (*SPLITS, "trainval") or folder == VOC_LISTS:
                    self.own[SPLITS.get(name, name)] = file

    def names(self, source: str, key: str | None) -> list[str]:
        """`key` is the setting that puts this split to use, if one does."""
        name = source.lower()
        split = self.own.get(SPLITS.get(name, name)) or find_list(source, self._root)
        if split is None:
            hint = choices(source, self.own) if self.own else "The data has no splits of its own."
            raise UserError(f"{key}={source} is neither a split nor a list file. {hint}")
        if isinstance(split, list):
            return split
        names, unknown = self._catalogue.read_list(split)
        (self._findings.error if key else self._findings.warn)(UNKNOWN_IDS, unknown)
        return names
