"""The rows of areas.csv and objects.csv for one image."""

from typing import Any

import numpy as np

from segment.core.counting import joint_counts
from segment.core.labels import Labels
from segment.inference.objects.ground import Grid, Ground
from segment.inference.objects.measures import MEASURES, measure
from segment.scoring.components import classes_in, object_classes
from segment.scoring.confidence import log_odds

type Table = dict[str, list[Any]]
"""By column."""

_STRIPS = 64


def pixel_counts(indices: np.ndarray, labels: Labels) -> np.ndarray:
    return joint_counts(indices, indices, len(labels)).diagonal()[:-1]


def area_table(indices: np.ndarray, labels: Labels, ground: Ground) -> Table:
    """A row for each class, with its real area if that is known."""
    # In degrees, pixels narrow towards the poles.
    count = min(_STRIPS, len(indices)) if ground.unit == "m" else 1
    counts = np.array([pixel_counts(rows, labels) for rows in np.array_split(indices, count)])
    pixels = counts.sum(0)
    table: Table = {"id": list(labels.ids), "class": list(labels.names)}
    table |= {"pixels": pixels.tolist(), "share": (pixels / (pixels.sum() or 1)).tolist()}
    area = [sides.prod(1).mean() for sides in np.array_split(ground.sides, count)] @ counts
    if ground.unit != "pixel":
        table["area"] = _rounded(area)
    if ground.unit == "m":
        table["hectares"] = _rounded(area / 1e4)
    return table


def object_table(
    indices: np.ndarray, logits: np.ndarray, labels: Labels, ground: Ground, grid: Grid | None
) -> Table:
    table: Table = {key: [] for key in ("object", "id", "class", *MEASURES)}
    present = list(classes_in(indices, object_classes(labels)))
    for index, odds in zip(present, log_odds(logits, present), strict=True):
        for key, values in measure(indices == index, odds, ground).items():
            table[key] += _rounded(values)
        table["id"] += [labels.ids[index]] * len(values)
        table["class"] += [labels.names[index]] * len(values)
    table["object"] = list(range(1, len(table["id"]) + 1))
    if grid and grid.on_earth:
        centres = np.transpose([table["centroid_x"], table["centroid_y"]])
        table["longitude"], table["latitude"] = grid.degrees(centres).T.tolist()
    return table


def object_sums(areas: Table, objects: Table) -> Table:
    """Further columns for `areas`: how many `objects` each class has, and how long they are."""
    rows = np.array([areas["id"].index(number) for number in objects["id"]], int)
    counts, lengths = (np.bincount(rows, w, len(areas["id"])) for w in (None, objects["length"]))
    return {"objects": counts.tolist(), "length": _rounded(lengths)}


def _rounded(values: Any) -> list[Any]:
    """To three decimals or seven digits, whichever is more: a unit may be of any size."""
    if values.dtype.kind == "f":
        scale = 10 ** np.maximum(3, 6 - np.log10(np.where(values > 0, values, 1)) // 1)
        values = np.rint(values * scale) / scale
    return values.tolist()
