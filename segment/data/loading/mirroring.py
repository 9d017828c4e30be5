"""Whether photos may be mirrored: not where left and right are different classes."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from segment.core.geometry import resize_mask
from segment.data.dataset import Dataset
from segment.data.loading.transforms import Augmentation

log = logging.getLogger(__name__)

_OPPOSITES = {"left": "right", "l": "r"}
_GRID = (256, 256)
_LEAST_MASKS = 12
"""In fewer, two of many classes may keep their order by chance."""

type Twins = tuple[int, int]


def augmentation_for(dataset: Dataset | None, settings: Mapping[str, Any]) -> Augmentation:
    """The `augment` config, with `horizontal_flip=auto` settled."""
    if settings.get("horizontal_flip") != "auto":
        return Augmentation(**settings)
    twins = dataset and _twins(dataset)
    if twins:
        log.info(
            "%s and %s look like left and right, so photos are not mirrored. "
            "augment.horizontal_flip=0.5 mirrors them.",
            *twins,
        )
    return Augmentation(**{**settings, "horizontal_flip": 0.0 if twins else 0.5})


def _twins(dataset: Dataset) -> list[str]:
    names = dataset.labels.names
    if len(names) < 3:  # one of two classes is the background
        return []
    twins = _twins_by_name(names) or _twins_by_place(dataset.measured_masks.values(), len(names))
    return [names[index] for index in twins or ()]


def _twins_by_name(names: Sequence[str]) -> Twins | None:
    spaced = (re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower() for name in names)
    words = [re.findall(r"[^\W\d_]+|\d+", name) for name in spaced]
    for index, own in enumerate(words):
        opposite = [_OPPOSITES.get(word, word) for word in own]
        if opposite != own and opposite in words:
            return index, words.index(opposite)
    return None


def _twins_by_place(masks: Iterable[np.ndarray], classes: int) -> Twins | None:
    """Two classes of about one size and height, of which one is always left of the other."""
    places = np.array([_places(resize_mask(mask, _GRID), classes) for mask in masks])
    shown = places.reshape(-1, 3, classes)[:, 0] > 0
    for one, other in combinations(np.flatnonzero(shown.sum(0) >= _LEAST_MASKS).tolist(), 2):
        both = places[shown[:, one] & shown[:, other]]
        if len(both) >= _LEAST_MASKS:
            _, down, across = (both[..., one] - both[..., other]).T
            ordered = max(np.mean(across > 0), np.mean(across < 0)) > 0.95
            level = np.median(abs(down)) < np.median(abs(across)) / 2
            alike = 2 / 3 < np.median(both[:, 0, one] / both[:, 0, other]) < 3 / 2
            if ordered and level and alike:
                return one, other
    return None


def _places(mask: np.ndarray, classes: int) -> np.ndarray:
    """Each class's area, and the row and column of its centre."""
    area, *sums = (
        np.bincount(mask.ravel(), weights.ravel(), classes)[:classes]
        for weights in (np.ones(mask.shape), *np.indices(mask.shape))
    )
    return np.array([area, *(total / np.maximum(area, 1) for total in sums)])
