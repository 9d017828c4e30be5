"""Supervisely: `img/NAME.jpg` with `ann/NAME.jpg.json`, and the classes in meta.json."""

import zlib
from base64 import b64decode
from contextlib import suppress
from pathlib import Path
from typing import Any

from segment.data.layouts import Listing
from segment.data.layouts.class_files import label_of
from segment.data.layouts.drawn import Drawings, Format, Sheet
from segment.data.layouts.numbering import in_order
from segment.data.layouts.painting import Shape, corners, dots, outline, picture, stroke
from segment.data.layouts.source import Source
from segment.data.text_files import MAX_ANNOTATION_BYTES, read_annotations, well_formed

PRIORITY = 62
_FORMAT = Format("Supervisely JSON")


def recognise(source: Source) -> Listing | None:
    if not (files := source.json_with("objects", "size")):
        return None
    source.report_unreadable_json()
    drawings, labels = Drawings(source, _FORMAT), list[str]()
    drawings.add_files(files, _parse)
    for meta in source.json_with("classes", "tags"):
        source.take([meta])
        with well_formed(meta.path, _FORMAT.name):
            labels += [label_of(c["title"]) for c in read_annotations(Path(meta.path))["classes"]]
    return drawings.listing(in_order(labels))


def _parse(path: Path) -> Sheet:
    content = read_annotations(path)
    shapes = [(stored.get("geometryType"), _shape(stored)) for stored in content["objects"]]
    size = content["size"]["height"], content["size"]["width"]
    skipped = [str(kind) for kind, shape in shapes if not shape]
    return Sheet([path.stem], [shape for _, shape in shapes if shape], size, skipped=skipped)


def _shape(stored: Any) -> Shape | None:
    label = label_of(stored["classTitle"])
    if bitmap := stored.get("bitmap"):
        content = b64decode(bitmap["data"])
        with suppress(zlib.error):  # not every writer compresses the PNG again
            content = zlib.decompressobj().decompress(content, MAX_ANNOTATION_BYTES)
        return Shape(label, picture, (content, *bitmap["origin"]))
    rings = stored.get("points")
    match stored.get("geometryType", "polygon"):
        case "polygon":
            return Shape(label, outline, [rings["exterior"], *rings.get("interior", ())])
        case "rectangle":
            return Shape(label, outline, [corners(*rings["exterior"][0], *rings["exterior"][1])])
        case "line":
            return Shape(label, stroke, rings["exterior"])
        case "point":
            return Shape(label, dots, rings["exterior"])
    return None
