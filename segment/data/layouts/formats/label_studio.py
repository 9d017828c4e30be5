"""Label Studio's JSON and JSON-MIN exports: a list of tasks, each of one photo."""

import io
import re
from base64 import b64decode
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from segment.core.geometry import Size
from segment.core.images import is_image
from segment.data.layouts import Listing
from segment.data.layouts.class_files import label_of
from segment.data.layouts.drawn import Drawings, Format, Sheet
from segment.data.layouts.painting import (
    Patch,
    Shape,
    corners,
    dots,
    oval,
    picture,
    polygons,
    turned,
)
from segment.data.layouts.source import Source
from segment.data.text_files import read_annotations, well_formed

PRIORITY = 63
_FORMAT = Format("Label Studio JSON")


def recognise(source: Source) -> Listing | None:
    keys = [("data", "annotations"), ("data", "completions"), ("annotation_id",)]
    if not (files := [file for own in keys for file in source.json_with("[]", *own)]):
        return None
    source.report_unreadable_json()
    drawings, repeated = Drawings(source, _FORMAT), []
    for file in dict.fromkeys(files):
        with well_formed(file.path, _FORMAT.name):
            versions: dict[str, list[Any]] = {}
            for task in read_annotations(Path(file.path)):
                versions.setdefault(_photo(task.get("data", task)), []).extend(_versions(task))
            for photo, own in versions.items():
                drawings.add(file, _sheet(photo, own[-1] if own else []))
                repeated += [f"{file.path}: {photo}"] * (len(own) > 1)
    source.findings.warn(
        "These tasks have several annotations. The ground truth is used, or else the last.",
        repeated,
    )
    return drawings.listing()


def _photo(data: Any) -> str:
    """From an upload's path, a link, or `/data/local-files/?d=PATH`."""
    texts = (text for text in (data.get("image"), *data.values()) if isinstance(text, str))
    paths = (unquote(text.rpartition("?d=")[2].partition("?")[0]) for text in texts)
    if photo := next(filter(is_image, paths), None):
        return photo
    raise ValueError("a task names no photo")


def _versions(task: Any) -> list[list[Any]]:
    """The regions of each annotation, the one to trust last."""
    if "data" not in task:
        lists = (value for value in task.values() if isinstance(value, list))
        return [[region for regions in lists for region in regions if isinstance(region, dict)]]
    done = [
        a
        for a in task.get("annotations") or task.get("completions") or ()
        if not a.get("was_cancelled")
    ]
    return [
        [result | result["value"] for result in annotation["result"] if "value" in result]
        for annotation in sorted(done, key=lambda a: bool(a.get("ground_truth")))
    ]


def _sheet(photo: str, regions: list[Any]) -> Sheet:
    # With a separate <Labels> tag, a region is several results that share an id.
    merged: dict[Any, Any] = {}
    for place, region in enumerate(regions):
        if region.get("original_width"):
            merged.setdefault(region.get("id", place), {}).update(region)
    shapes, skipped, size = [], [], (0, 0)
    for region in merged.values():
        size = int(region["original_height"]), int(region["original_width"])
        labels = next((v for key, v in region.items() if key.endswith("labels") and v), None)
        if labels and (shape := _shape(label_of(labels[0]), region, size)):
            shapes.append(shape)
        else:
            skipped.append(str(region.get("type")) if labels else "no label")
    # An upload gets eight random digits before its name, which the user's own copy lacks.
    return Sheet([photo, re.sub(r"^.*/[0-9a-f]{8}-", "", photo)], shapes, size, skipped=skipped)


def _shape(label: str, region: Any, size: Size) -> Shape | None:
    def pixels(*keys: str) -> np.ndarray:
        return np.array([region[key] for key in keys], float) * percent

    percent = np.array(size[::-1]) / 100
    if "rle" in region:
        return Shape(label, _brush, bytes(map(int, region["rle"])))
    if "imageDataURL" in region:
        return Shape(label, picture, (b64decode(region["imageDataURL"].partition(",")[2]), 0, 0))
    if "points" in region:
        return Shape(label, polygons, [np.array(region["points"], float).reshape(-1, 2) * percent])
    if "x" not in region:
        return None
    anchor = pixels("x", "y")
    if "radiusX" in region:
        ring = oval(*anchor, *pixels("radiusX", "radiusY"))
    elif "height" in region:
        ring = corners(*anchor, *(anchor + pixels("width", "height")))
    else:
        return Shape(label, dots, anchor)
    return Shape(label, polygons, [turned(ring, float(region.get("rotation") or 0), anchor)])


def _brush(packed: bytes, size: Size) -> Patch:
    """RGBA values as a stream of bits: a header, then runs that repeat a value or spell each out.

    The only library that reads it is Label Studio's whole SDK.
    """
    bits = io.StringIO(f"{int.from_bytes(packed):0{8 * len(packed)}b}")

    def take(count: int) -> int:
        return int(bits.read(count), 2)

    total, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise ValueError("a brush mask is not of the image's size")
    values = bytearray()
    while len(values) < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        if repeats:
            values += bytes([take(value_bits)]) * length
        else:
            values.extend(take(value_bits) for _ in range(length))
    alpha = np.frombuffer(values, np.uint8)[3:total:4].reshape(size)
    return Patch.of(alpha > alpha.max() // 2)
