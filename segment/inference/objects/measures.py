"""The size and shape of all the objects of a class at once: one by one, thousands take seconds."""

import numpy as np

from segment.core.geometry import bilinear
from segment.inference.objects.ground import Ground
from segment.scoring.components import Components
from segment.scoring.lengths import perimeters_and_lengths

MEASURES = (
    *("pixels", "area", "perimeter", "length", "centroid_x", "centroid_y"),
    *("left", "top", "width", "height", "confidence"),
)
_ROWS = 256


def measure(own: np.ndarray, odds: np.ndarray, ground: Ground) -> dict[str, np.ndarray]:
    """`MEASURES` of the objects in `own`. The log `odds` of their class are of any resolution."""
    found = Components.of(own)
    sides = ground.at(found.centres)
    area = found.pixels * sides.prod(1)
    perimeter, length = perimeters_and_lengths(found, sides)
    sizes = found.pixels, area, perimeter, length, *found.centres.T, *found.boxes.T
    return dict(zip(MEASURES, (*sizes, _confidence(found, own, odds)), strict=True))


def _confidence(found: Components, own: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """It is the log odds that are enlarged, as for the mask."""
    odds = bilinear(odds, (own.shape[0], own.shape[1]))
    total = np.zeros(len(found.pixels) + 1)
    for top in range(0, len(own), _ROWS):
        inside, rows = own[top : top + _ROWS], slice(top, top + _ROWS)
        values = (1 + np.tanh(odds[rows][inside] / 2)) / 2
        total += np.bincount(found.numbers[rows][inside], values, len(total))
    return total[1:] / found.pixels
