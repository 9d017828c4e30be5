"""CVAT's own XML, "CVAT for images": one file of the shapes of many photos."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from segment.core.errors import require
from segment.core.geometry import Size
from segment.core.marks import PREDICTION_KEY
from segment.data.layouts import Listing
from segment.data.layouts.class_files import label_of
from segment.data.layouts.drawn import LEAST_DIGEST, Drawings, Format, Sheet
from segment.data.layouts.numbering import in_order
from segment.data.layouts.painting import (
    Patch,
    Shape,
    corners,
    dots,
    oval,
    polygons,
    stroke,
    turned,
)
from segment.data.layouts.source import Source
from segment.data.layouts.tree import split_in
from segment.data.text_files import head_of, read_bytes, well_formed

PRIORITY = 64
_FORMAT = Format("CVAT XML")


def recognise(source: Source) -> Listing | None:
    files = source.annotations(".xml")
    if not (files := [f for f in files if re.search(r"<annotations\b", head_of(Path(f.path)))]):
        return None
    drawings, labels = Drawings(source, _FORMAT), list[str]()
    for file in files:
        with well_formed(file.path, _FORMAT.name):
            root = fromstring(read_bytes(Path(file.path)))
            require(
                root.find("track") is None,
                f'{file.path} holds the tracks of a video. Export it as "CVAT for images".',
            )
            labels += [label_of(name.text) for name in root.iterfind("meta//labels/label/name")]
            for image in root.iterfind("image"):
                split = split_in(image.get("subset", "")) or split_in(file.stem)
                drawings.add(file, _sheet(image, split))
    return drawings.listing(in_order([*labels, *sorted(drawings.labels())]) if labels else None)


def _sheet(image: Element, split: str | None) -> Sheet:
    elements = sorted((element for element in image if element.tag != "tag"), key=_layer)
    shapes = [(element.tag, _shape(element)) for element in elements]
    # CVAT drops the fields that a task does not declare, so predictions count their layers up
    # from their digest.
    layers = [layer for layer in map(_layer, elements) if layer >= LEAST_DIGEST]
    return Sheet(
        [image.attrib["name"]],
        [shape for _, shape in shapes if shape],
        (image.get("height"), image.get("width")),
        split,
        digests=[image.get(PREDICTION_KEY), *layers[:1]],
        skipped=[kind for kind, shape in shapes if not shape],
    )


def _layer(element: Element) -> int:
    return int(element.get("z_order", 0))


def _shape(element: Element) -> Shape | None:
    def numbers(*keys: str) -> list[float]:
        return [float(text) for key in keys for text in re.split("[,;]", element.attrib[key])]

    label = label_of(element.get("label"))
    match element.tag:
        case "polygon":
            return Shape(label, polygons, [numbers("points")])
        case "polyline" | "points":
            return Shape(label, dots if element.tag == "points" else stroke, numbers("points"))
        case "mask":
            box = [*map(int, numbers("left", "top", "width", "height"))]
            return Shape(label, _runs, (np.array(numbers("rle"), int), *box))
        case "box":
            ring = corners(*numbers("xtl", "ytl", "xbr", "ybr"))
        case "ellipse":
            ring = oval(*numbers("cx", "cy", "rx", "ry"))
        case _:
            return None
    return Shape(label, polygons, [turned(ring, float(element.get("rotation", 0)), ring.mean(0))])


def _runs(data: tuple[np.ndarray, int, int, int, int], size: Size) -> Patch:
    """They go along the rows of the mask's box, outside first."""
    runs, left, top, width, height = data
    if runs.sum() != width * height or width * height > 4 * size[0] * size[1]:
        raise ValueError("a mask's run lengths do not add up to its box")
    return Patch((np.arange(len(runs)) % 2 == 1).repeat(runs).reshape(height, width), left, top)
