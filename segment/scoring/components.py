"""What an object is, in tables and scores: pixels of one class that touch, also at a corner."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import cv2
import numpy as np

from segment.core.labels import Labels
from segment.data.layouts import is_background


class Components(NamedTuple):
    """The objects of one class, numbered from 1. Row `n - 1` of each array is object `n`."""

    numbers: np.ndarray
    """HxW int32, and 0 between the objects."""
    boxes: np.ndarray
    """Left, top, width and height."""
    pixels: np.ndarray
    centres: np.ndarray
    """x and y, where (0, 0) is the image's corner."""

    @classmethod
    def of(cls, own: np.ndarray) -> Self:
        _, numbers, stats, centres = cv2.connectedComponentsWithStats(own.view(np.uint8))
        return cls(numbers, stats[1:, :4], stats[1:, 4], centres[1:] + 0.5)

    def window(self, row: int) -> tuple[slice, slice]:
        left, top, width, height = self.boxes[row].tolist()
        return np.s_[top : top + height, left : left + width]

    def crop(self, row: int) -> np.ndarray:
        """One object alone, in its box."""
        return self.numbers[self.window(row)] == row + 1

    def where(self, chosen: np.ndarray) -> np.ndarray:
        """HxW, true in the objects for which `chosen` is."""
        return np.append(False, chosen)[self.numbers]


def object_classes(labels: Labels) -> range:
    """All but the background, which is the first of two classes, or the first if so named."""
    first = labels.names[0]
    return range(len(labels) == 2 or first == "0" or is_background(first), len(labels))


def classes_in(indices: np.ndarray, among: range) -> Iterator[int]:
    counts = cv2.calcHist([indices], [0], None, [256], [0, 256]).ravel()
    return (index for index in among if counts[index])
