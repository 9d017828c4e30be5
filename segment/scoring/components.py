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
        """Measured by its runs along rows. OpenCV's own statistics visit every pixel, slowly."""
        count, numbers = cv2.connectedComponents(own.view(np.uint8))
        edges = np.flatnonzero(np.diff(own, prepend=False, append=False))
        y, left = np.divmod(edges[::2], own.shape[1] + 1)
        rows, lengths = numbers[y, left] - 1, edges[1::2] - edges[::2]
        least, most = np.full((2, count - 1), max(own.shape)), np.zeros((2, count - 1), int)
        for axis, (start, stop) in enumerate([(left, left + lengths), (y, y + 1)]):
            np.minimum.at(least[axis], rows, start)
            np.maximum.at(most[axis], rows, stop)
        pixels = np.bincount(rows, lengths).astype(int)
        centres = [np.bincount(rows, lengths * at) / pixels for at in (left + lengths / 2, y + 0.5)]
        return cls(numbers, np.r_[least, most - least].T, pixels, np.transpose(centres))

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
