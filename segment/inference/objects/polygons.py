"""Objects as GeoJSON, outlined along the edges of their pixels."""

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import cv2
import numpy as np
import shapely

from segment.scoring.components import Components, classes_in, object_classes

if TYPE_CHECKING:
    from segment.inference.prediction import Prediction

_SHOWN_IN_QUPATH = ("area", "perimeter", "length", "confidence")


def geojson(planes: Iterable[Prediction]) -> bytes:
    """Of one image, or of the slices of a stack."""
    features = ",\n".join(text for z, one in enumerate(planes) for text in _features(one, z))
    return f'{{"type": "FeatureCollection", "features": [\n{features}\n]}}\n'.encode()


def _features(prediction: Prediction, z: int) -> Iterator[str]:
    labels, grid, table = prediction.labels, prediction.grid, prediction.object_table
    shapes = [
        shape
        for index in classes_in(prediction.indices, object_classes(labels))
        for shape in _shapes(Components.of(prediction.indices == index))
    ]
    # An outline that touches itself at a corner becomes several.
    valid = shapely.make_valid(np.array(shapes, object), method="structure", keep_collapsed=False)
    on_earth = grid and grid.on_earth
    if grid and on_earth and shapes:
        valid = shapely.transform(valid, grid.degrees)
    geometries = shapely.to_geojson(shapely.orient_polygons(valid))
    colours = dict(zip(labels.names, labels.colours, strict=True))
    for geometry, *values in zip(geometries, *table.values(), strict=True):
        row = dict(zip(table, values, strict=True))
        if not on_earth:
            row["objectType"] = "annotation"
            row["classification"] = {"name": row["class"], "color": colours[row["class"]]}
            row["measurements"] = {key: row[key] for key in _SHOWN_IN_QUPATH}
        if z:
            geometry = f'{geometry[:-1]},"plane":{{"c":-1,"z":{z},"t":0}}}}'
        yield f'{{"type": "Feature", "geometry": {geometry}, "properties": {json.dumps(row)}}}'


def _shapes(found: Components) -> Iterator[shapely.Polygon]:
    for row, corner in enumerate(found.boxes[:, :2]):
        # A contour runs through pixels. At twice the size, each of those stands for one corner.
        doubled = found.crop(row).view(np.uint8).repeat(2, 0).repeat(2, 1)
        contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        *holes, outline = ((contour[:, 0] + 1) // 2 + corner for contour in contours)
        yield shapely.Polygon(outline, holes)
