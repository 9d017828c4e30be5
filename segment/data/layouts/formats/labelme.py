"""labelme: one JSON file of shapes for each photo."""

from base64 import b64decode
from pathlib import Path
from typing import Any

import numpy as np

from segment.core.files import atomic, cache_folder, digest
from segment.core.marks import PREDICTION_KEY
from segment.data.layouts import Listing
from segment.data.layouts.class_files import label_of
from segment.data.layouts.drawn import Drawings, Format, Sheet
from segment.data.layouts.painting import Shape, circle, corners, dots, outline, picture, stroke
from segment.data.layouts.source import Source
from segment.data.layouts.tree import File
from segment.data.many_files import stamp
from segment.data.text_files import read_annotations, well_formed

PRIORITY = 60
_FORMAT = Format("labelme JSON")


def recognise(source: Source) -> Listing | None:
    if not (files := source.json_with("shapes")):
        return None
    source.report_unreadable_json()
    drawings = Drawings(source, _FORMAT, _extract_photo)
    drawings.add_files(files, _parse)
    return drawings.listing()


def _parse(path: Path) -> Sheet:
    content = read_annotations(path)
    written = str(content.get("imagePath") or f"{path.stem}.jpg")
    # The file's own name comes first, since renaming both files leaves imagePath behind.
    names = [path.stem + (Path(written).suffix or ".jpg"), written]
    shapes = [_shape(shape) for shape in content["shapes"] if shape["points"]]
    size = content.get("imageHeight"), content.get("imageWidth")
    return Sheet(names, shapes, size, digests=[content.get(PREDICTION_KEY)])


def _shape(stored: Any) -> Shape:
    label, points = label_of(stored["label"]), stored["points"]
    match stored.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation" if len(points) > 2:
            return Shape(label, outline, [points])
        case "polygon" | "line" | "linestrip":
            return Shape(label, stroke, points)
        case "point" | "points":
            return Shape(label, dots, points)
        case "circle":
            return Shape(label, circle, points)
        case "rectangle":
            box = np.array(points, float)
            return Shape(label, outline, [corners(*box.min(0), *box.max(0))])
        case "mask":
            corner = np.array(points, float).min(0).round()
            return Shape(label, picture, (b64decode(stored["mask"]), *corner))
        case kind:
            raise ValueError(f"the shape type {kind} is unknown")


def _extract_photo(file: File, name: str) -> File | None:
    """Nothing is ever written into the data's folder, so the photo goes to the cache."""
    photo = cache_folder("labelme", digest(stamp(file.path)), name)
    if not photo.exists():
        if not (content := read_annotations(Path(file.path)).get("imageData")):
            return None
        with well_formed(file.path, _FORMAT.name), atomic(photo) as scratch:
            scratch.write_bytes(b64decode(content))
    return file._replace(path=photo.as_posix())
