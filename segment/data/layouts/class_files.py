"""The files in which annotation tools name the classes."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from segment.core.errors import UserError, require
from segment.core.labels import Colour
from segment.core.spelling import canonical
from segment.core.tables import cell_text
from segment.data.settings import Names, parse_colour
from segment.data.text_files import delimiter_of, head_of, read_lines, read_yaml, well_formed

type Classes = tuple[Names, dict[int, Colour]]
type Lines = list[tuple[int, str]]

IGNORE_LABEL = "__ignore__"
CLASS_FILES = (
    "labelmap.txt",
    "label_colors.txt",
    "_classes.csv",
    "classes.csv",
    "class_dict.csv",
    "classes.txt",
    "class_names.txt",
    "labels.txt",
    "label_names.txt",
)
_NUMBERED = re.compile(r"(\d+)\s*[\s,;:]\s*(.+)")
_COMMENT = re.compile(r"#(?!\d|[0-9a-fA-F]{6}\b)")
"""`#1 grade` and `#ff0000` are names."""
_ID_COLUMNS = ("pixel value", "id", "index", "value")
_NAME_COLUMNS = ("class", "name", "label", "class name")


def read_classes(folders: Iterable[Path]) -> Classes:
    """From the most telling kind of file in `folders`. Its copies must agree."""
    folders = list(dict.fromkeys(folders))
    for name in CLASS_FILES:
        if files := [folder / name for folder in folders if (folder / name).is_file()]:
            first, *others = map(read_class_file, files)
            require(first[0], f"{files[0]} names no class. Fill it in, or remove it.")
            require(
                all(other == first for other in others),
                f"{' and '.join(map(str, files))} name different classes. If an id means the same "
                "in every mask, give data.classes; otherwise export the data again.",
            )
            return first
    return [], {}


def ultralytics_file(root: Path) -> tuple[Path, dict[str, Any]] | None:
    """The YAML that names the classes, with its content. It is mostly called data.yaml."""
    for path in sorted(root.glob("[!.]*.y*ml"), key=lambda path: (path.stem != "data", path)):
        if path.stem in ("data", "dataset") or "names:" in head_of(path):
            content = read_yaml(path)
            require(content, f"{path} is empty. Fill it in, or remove it.")
            if isinstance(content, dict) and "names" in content:
                return path, content
    return None


def yaml_names(path: Path, names: Any) -> Names:
    with well_formed(path, "YAML with a list of names"):
        if isinstance(names, list):
            return list(map(label_of, names))
        return {int(number): label_of(name) for number, name in names.items()}


def label_of(written: object) -> str:
    label = "" if written is None else canonical(str(written))
    if not label:
        raise ValueError("a label is empty")
    return label


def read_class_file(path: Path) -> Classes:
    lines = read_lines(path)
    if path.suffix == ".csv":
        return _table(path, lines)
    lines = [(number, canonical(line)) for number, line in lines if not _COMMENT.match(line)]
    if path.name == "label_colors.txt":
        return _label_colours(path, lines)
    return _labelmap(path, lines) if path.name == "labelmap.txt" else (_plain(path, lines), {})


def _plain(path: Path, lines: Lines) -> Names:
    """One name a line, with or without its id before it, or all the names in one line."""
    entries = _cells(lines[0][1], ",") if len(lines) == 1 else [line for _, line in lines]
    names = [entry for entry in entries if entry and entry != IGNORE_LABEL]
    numbered = [found for name in names if (found := _NUMBERED.fullmatch(name))]
    if names and len(numbered) == len(names):
        return _each_id_once(path, [(int(found[1]), found[2]) for found in numbered])
    return names


def _labelmap(path: Path, lines: Lines) -> Classes:
    """CVAT's `name:r,g,b:parts:actions`."""
    if not any(":" in line for _, line in lines):
        return _plain(path, lines), {}
    names: list[str] = []
    colours = {}
    for number, line in lines:
        found = re.fullmatch(r"(.+?)\s*:\s*(\d+\s*,\s*\d+\s*,\s*\d+)\s*(:.*)?", line)
        try:
            colours[len(names)] = parse_colour(found[2].split(",") if found else ())
        except ValueError as error:
            raise UserError(f"{path}, line {number}: write {line} as name:r,g,b::") from error
        names.append(found[1] if found else "")
    return names, colours


def _label_colours(path: Path, lines: Lines) -> Classes:
    """CamVid's `r g b name`, or names alone."""
    rows = [
        (n, re.sub(r"^(\d+)\s+(\d+)\s+(\d+)\s+(.+)", r"\4:\1,\2,\3", line)) for n, line in lines
    ]
    return _labelmap(path, rows)


def _table(path: Path, lines: Lines) -> Classes:
    """A header, then an id or a colour and a name in each row."""
    rows = iter(lines)
    for _, line in rows:
        delimiter = delimiter_of(line)
        header = [cell.lower().replace("_", " ") for cell in _cells(line, delimiter)]
        name = next((column for column in _NAME_COLUMNS if column in header), None)
        key = next((column for column in _ID_COLUMNS if column in header), None)
        coloured = {"r", "g", "b"} <= set(header)
        if name and (key or coloured):
            break
    else:
        raise UserError(f"{path} needs a header such as id,name or name,r,g,b.")
    entries: list[tuple[int, str]] = []
    colours = {}
    for number, line in rows:
        cells = _cells(line, delimiter)
        if not any(cells):
            continue
        row = dict(zip(header, cells, strict=False))
        try:
            if any(cells[len(header) :]) or not row[name]:
                raise ValueError
            entries.append((_whole_number(row[key]) if key else len(entries), cell_text(row[name])))
            if coloured:
                colours[entries[-1][0]] = parse_colour(
                    _whole_number(row[channel]) for channel in "rgb"
                )
        except (KeyError, ValueError) as error:
            raise UserError(
                f"{path}, line {number}: {line} does not fit the header {','.join(header)}."
            ) from error
    return _each_id_once(path, entries), colours


def _whole_number(text: str) -> int:
    """Spreadsheets and data frames write 3 as 3.0."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return list(map(canonical, cells))


def _each_id_once(path: Path, entries: list[tuple[int, str]]) -> dict[int, str]:
    names = dict(sorted(entries))
    require(len(names) == len(set(entries)), f"{path} gives one id two names. Correct it.")
    return names
