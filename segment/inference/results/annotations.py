"""Predictions as polygons that labelme, COCO readers and CVAT open, for people to correct."""

import json
from collections.abc import Iterable
from typing import Any, TypedDict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import cv2
import numpy as np
import shapely

from segment.core.labels import VOID, Labels
from segment.core.marks import PREDICTION_KEY
from segment.data.layouts import is_background
from segment.data.layouts.drawn import digest_of
from segment.inference.objects.cleaning import nearest

SPECK = 10
"""A region of fewer pixels joins its neighbours: nobody would edit it."""
TOLERANCE = 2.5
"""A corner is cut if that moves fewer pixels than the square of this."""

type Ring = list[list[float]]


class Region(TypedDict):
    index: int
    outline: Ring
    holes: list[Ring]
    """Those that show background."""
    covered: list[Ring]
    """The holes that later regions fill."""


class Record(TypedDict):
    """One photo's prediction, as plain JSON. (0, 0) is the corner of the image."""

    name: str
    height: int
    width: int
    regions: list[Region]
    """From the bottom layer up."""


def trace(mask: np.ndarray, labels: Labels, name: str) -> Record:
    """`mask` holds class indices, and `name` is the photo's relative path."""
    mask = _without_specks(mask)
    faces = shapely.get_parts(shapely.polygonize(_borders(mask)))
    columns, rows = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(int).T
    indices = mask[rows, columns]
    # Together, so that neighbours keep one border, with no gap between them.
    faces = shapely.coverage_simplify(faces, TOLERANCE, simplify_boundary=False)
    blank = (indices == VOID) | ((indices == 0) & is_background(labels.names[0]))
    blanks = shapely.multipoints(shapely.point_on_surface(faces[blank]))
    regions = []
    for index, face in zip(indices[~blank].tolist(), faces[~blank], strict=True):
        face = shapely.orient_polygons(face)
        region = Region(index=index, outline=_ring(face.exterior), holes=[], covered=[])
        for hole in face.interiors:
            is_open = blank.any() and shapely.Polygon(hole).intersects(blanks)
            (region["holes"] if is_open else region["covered"]).append(_ring(hole))
        regions.append(region)
    regions.sort(key=lambda region: -shapely.Polygon(region["outline"]).area)
    return Record(name=name, height=mask.shape[0], width=mask.shape[1], regions=regions)


def labelme(record: Record, labels: Labels, photo: str | None = None) -> str:
    """One photo's JSON. `photo` leads from that file to the photo, which is else beside it."""
    shapes = []
    for region in record["regions"]:
        parts = [[region["outline"], *region["holes"]]]
        if is_background(labels.names[0]):  # without one, the overlap is what closes the seams
            parts = _inset(parts[0])
        shapes += [(labels.names[region["index"]], _joined(*rings)) for rings in parts]
    content: dict[str, Any] = {
        "version": "5.0.0",
        "flags": {},
        "shapes": [
            {"label": label, "points": ring, "group_id": None, "shape_type": "polygon", "flags": {}}
            for label, ring in shapes
        ],
        "imagePath": photo or record["name"].rpartition("/")[2],
        "imageData": None,
        "imageHeight": record["height"],
        "imageWidth": record["width"],
        PREDICTION_KEY: digest_of(shapes),
    }
    return json.dumps(content)


def coco(records: Iterable[Record], labels: Labels) -> str:
    """COCO has no layers, so every hole is cut out. Categories have the user's ids."""
    images: list[Any] = []
    annotations: list[Any] = []
    for number, record in enumerate(records, start=1):
        regions = record["regions"]
        rings = [_joined(r["outline"], *r["holes"], *r["covered"]) for r in regions]
        names = (labels.names[region["index"]] for region in regions)
        digest = {PREDICTION_KEY: digest_of(zip(names, rings, strict=True))}
        size = {"height": record["height"], "width": record["width"]}
        images.append({"id": number, "file_name": record["name"], **size, **digest})
        for region, ring in zip(regions, rings, strict=True):
            polygon = shapely.Polygon(ring)
            left, top, right, bottom = polygon.bounds
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": _category(labels, region["index"]),
                    "segmentation": [np.ravel(ring).tolist()],
                    "area": polygon.area,
                    "bbox": [left, top, right - left, bottom - top],
                    "iscrowd": 0,
                    "attributes": digest,
                }
            )
    categories = [
        {"id": _category(labels, index), "name": labels.names[index], "supercategory": ""}
        for index in _drawn(labels)
    ]
    content = {"images": images, "annotations": annotations, "categories": categories}
    return json.dumps({"info": {}, "licenses": [], **content})


def cvat(records: Iterable[Record], labels: Labels) -> str:
    """As "CVAT for images 1.1". Save it as UTF-8."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    declared = SubElement(SubElement(SubElement(root, "meta"), "task"), "labels")
    for index in _drawn(labels):
        label = SubElement(declared, "label")
        SubElement(label, "name").text = labels.names[index]
        SubElement(label, "color").text = f"#{bytes(labels.colours[index]).hex()}"
    for number, record in enumerate(records):
        shapes = [
            (labels.names[region["index"]], _joined(region["outline"], *region["holes"]))
            for region in record["regions"]
        ]
        digest = digest_of(shapes)
        size = {"width": str(record["width"]), "height": str(record["height"])}
        fields = {"id": str(number), "name": record["name"], **size, PREDICTION_KEY: str(digest)}
        image = SubElement(root, "image", fields)
        # CVAT drops the fields that a task does not declare, but it keeps the layers' numbers.
        for layer, (name, ring) in enumerate(shapes, start=digest):
            points = ";".join(f"{x:.2f},{y:.2f}" for x, y in ring)
            fields = {"label": name, "source": "auto", "occluded": "0", "z_order": str(layer)}
            SubElement(image, "polygon", fields, points=points)
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True).decode()


def _drawn(labels: Labels) -> range:
    return range(is_background(labels.names[0]), len(labels))


def _category(labels: Labels, index: int) -> int:
    """Readers take category 0 for none."""
    return labels.ids[index] + any(labels.ids[drawn] == 0 for drawn in _drawn(labels))


def _without_specks(mask: np.ndarray) -> np.ndarray:
    specks = np.zeros(mask.shape, bool)
    for index in np.flatnonzero(np.bincount(mask.ravel())):
        own = (mask == index).view(np.uint8)
        _, parts, stats, _ = cv2.connectedComponentsWithStats(own, connectivity=4)
        if (small := stats[1:, cv2.CC_STAT_AREA] < SPECK).any():
            specks |= np.append(False, small)[parts]
    if specks.any() and not specks.all():
        mask = mask.copy()
        mask[specks] = nearest(mask, specks)
    return mask


def _borders(mask: np.ndarray) -> np.ndarray:
    """A line for each pixel's side at which the class changes, or the image ends."""
    padded = np.pad(mask.astype(np.int16), 1, constant_values=-1)
    across = np.argwhere((padded[1:, 1:-1] != padded[:-1, 1:-1]).T)
    down = np.argwhere((padded[1:-1, 1:] != padded[1:-1, :-1]).T)
    ends = np.concatenate([np.add(across, (1, 0)), np.add(down, (0, 1))])
    return shapely.linestrings(np.stack([np.concatenate([across, down]), ends], axis=1))


def _ring(ring: shapely.LinearRing) -> Ring:
    """Without the points along straight stretches, and without the one that closes it."""
    return shapely.get_coordinates(ring.simplify(0))[:-1].round(2).tolist()


def _inset(rings: list[Ring]) -> list[list[Ring]]:
    """labelme fills the pixels that a border touches, so that moves to their centres."""
    polygon = shapely.Polygon(rings[0], rings[1:])
    inner = polygon.buffer(-0.49, join_style="mitre")
    parts = shapely.get_parts(shapely.orient_polygons(polygon if inner.is_empty else inner))
    return [list(map(_ring, shapely.get_rings(part))) for part in parts]


def _joined(outline: Ring, *holes: Ring) -> Ring:
    """None of the tools has holes, so a slit of no width leads to each from the nearest corner."""
    for hole in sorted(holes, key=min):
        ends = shapely.shortest_line(shapely.multipoints(outline), shapely.multipoints(hole))
        outer, inner = shapely.get_coordinates(ends).tolist()
        at, start = outline.index(outer), hole.index(inner)
        outline = [*outline[: at + 1], *hole[start:], *hole[: start + 1], *outline[at:]]
    return outline
