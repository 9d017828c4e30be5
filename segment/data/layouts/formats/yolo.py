"""YOLO: a text file a photo, each line a class and a polygon in shares of the width and height."""

import re
from pathlib import Path

import numpy as np

from segment.core.errors import UserError, require
from segment.core.excerpts import evenly
from segment.core.geometry import Size
from segment.data.layouts import Listing, by_id
from segment.data.layouts.class_files import ultralytics_file, yaml_names
from segment.data.layouts.drawn import Drawings, Format, Sheet, list_numbered
from segment.data.layouts.painting import Patch, Shape, polygons
from segment.data.layouts.source import Source
from segment.data.text_files import head_of, read_lines

PRIORITY = 70
_FORMAT = Format("YOLO labels", layered=False, states_negatives=True)
_ROW = re.compile(r"^\s*\d+(\.0*)?(\s+[-\d.,e]+){4}", re.MULTILINE)


def recognise(source: Source) -> Listing | None:
    stems = {photo.stem for photo in source.photos}
    texts = source.annotations(".txt")
    paired = [file for file in texts if file.stem in stems]
    written = [file for file in paired if Path(file.path).stat().st_size]
    if not any(_ROW.search(head_of(Path(file.path))) for file in evenly(written, 20)):
        return None
    # Beside those of the photos may lie labels whose photo is missing, and other text.
    lone = [f for f in texts if f.stem not in stems and _ROW.match(head_of(Path(f.path)))]
    names = {}
    if found := ultralytics_file(source.settings.root):
        path, content = found
        require("kpt_shape" not in content, f"{path} is for poses. Export the polygons.")
        names = by_id(yaml_names(path, content["names"]))
    drawings = Drawings(source, _FORMAT)
    drawings.add_files(paired + lone, _parse)
    return list_numbered(drawings, names)


def _parse(path: Path) -> Sheet:
    shapes, skipped = [], []
    for number, line in read_lines(path):
        try:
            label, *values = map(float, line.split())
            points = np.reshape(values, (-1, 2))
            if not (label.is_integer() and label >= 0 and values[3:] and np.abs(points).max() < 2):
                raise ValueError
        except ValueError as error:
            raise UserError(
                f"{path}, line {number}: write a class id, then pairs of x and y from 0 to 1, "
                "with spaces between."
            ) from error
        if len(points) == 2:
            skipped.append("only a box")
        else:
            shapes.append(Shape(str(int(label)), _scaled, points))
    return Sheet([f"{path.stem}.jpg"], shapes, skipped=skipped)


def _scaled(shares: np.ndarray, size: Size) -> Patch:
    return polygons([shares * size[::-1]], size)
