"""Choosing the size and zoom at which a network sees a data set."""

from collections.abc import Mapping
from dataclasses import replace
from math import sqrt
from statistics import median
from typing import Any

import numpy as np

from segment.core.counting import joint_counts
from segment.core.excerpts import evenly
from segment.core.geometry import Preprocessing, Size, resize_mask, snap, texture, with_longer_side
from segment.data.dataset import Dataset, Item

SMALL_PHOTO = 128
"""Below this side the window shrinks too: enlarging a photo sixfold only costs time."""
CELL = 8
"""About the smallest detail, in pixels of its input, that a network draws well."""


def choose_preprocessing(
    dataset: Dataset, data: Mapping[str, Any], recipe: Mapping[str, Any], multiple: int
) -> Preprocessing:
    """The `data` config's size, resize and zoom, with the model's recipe standing in for auto."""
    size, resize, zoom = data["size"], resolved_resize(dataset, data["resize"]), data["zoom"]
    sizes = [item.size for item in dataset.splits["train"]]
    photo_side = sqrt(median(height * width for height, width in sizes))
    if resize == "native" and zoom == "auto":
        zoom = 1.0
    if size == "auto":
        shape = 1.0 if resize == "native" else sqrt(median(h / w for h, w in sizes))
        side = recipe["side"] * min(1, sqrt(photo_side / SMALL_PHOTO))
        side = min(side, photo_side * zoom) if resize == "native" else side
        size = (side * shape, side / shape)
    plain = Preprocessing(resize, snap(size, multiple), 1.0, multiple, dataset.bands)
    zoom = _zoom_for_detail(dataset, plain, recipe) if zoom == "auto" else zoom
    return replace(plain, zoom=zoom)


def resolved_resize(dataset: Dataset, resize: str) -> str:
    return resize if resize != "auto" else "native" if dataset.is_scene else "scale"


def with_photos(plain: Preprocessing, dataset: Dataset) -> Preprocessing:
    """With what tells a mosaic from one photo: the largest photo's size, and the usual texture."""
    if plain.resize == "native":
        return plain
    items = dataset.splits["train"]
    photo = max(dataset.in_use(), key=Item.area).size

    def measure(item: Item) -> list[float]:
        small = with_longer_side(item.size, min(max(item.size), 1024))
        return texture(dataset.read(item, small).image, photo)

    with dataset.mapping() as map_items:
        usual = np.mean(list(map_items(measure, evenly(items, 16))), axis=0)
    return replace(plain, photo=photo, texture=(*usual.round(3).tolist(),))


def _zoom_for_detail(dataset: Dataset, plain: Preprocessing, recipe: Mapping[str, Any]) -> float:
    """The least zoom at which the training masks survive being drawn in cells."""
    least, most = recipe["zoom"]
    measured = dataset.measured_masks.items()
    masks = [resize_mask(mask, plain.network_size(item.size, most)) for item, mask in measured]
    for zoom in np.geomspace(least, most, 9):
        if _survival(masks, len(dataset.labels), zoom / most / CELL) >= recipe["detail"]:
            break
    return round(float(zoom), 2)


def _survival(masks: list[np.ndarray], classes: int, reduction: float) -> float:
    """The mIoU of the masks with themselves after shrinking and enlarging.

    The commonest class is left out: it always survives, and would hide the loss of a lone other.
    """
    matrix = np.zeros((classes, classes), np.int64)
    for mask in masks:
        size: Size = mask.shape[:2]
        small = resize_mask(mask, snap((size[0] * reduction, size[1] * reduction), 1))
        matrix += joint_counts(mask, resize_mask(small, size), classes)[:-1, :-1]
    counts = np.array([matrix.sum(1), matrix.sum(0), matrix.diagonal()])
    counts[0, counts[0].argmax()] = 0
    true, drawn, both = counts[:, counts[0] > 0]
    return float(np.mean(both / (true + drawn - both))) if true.size else 1.0
