"""The objects' part of an evaluation: their scores, and close-ups of the largest mistakes."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from segment.core.bands import as_picture
from segment.core.geometry import resize_mask, resize_photo, with_longer_side
from segment.data.dataset import Sample
from segment.inference.objects.cleaning import split_touching
from segment.inference.options import Options
from segment.reports.pages import picture_uri
from segment.reports.pictures import FALSE_NEGATIVE, FALSE_POSITIVE
from segment.scoring.objects import Counts, Mistake, ObjectSheet, match_objects

OBJECTS_FILE = "per_image_objects.csv"
_SHOWN, _OF_ONE_IMAGE = 12, 2
_SIDE, _LEAST_VIEW = 240, 48


class CloseUp(NamedTuple):
    pixels: int
    kind: str
    image: str
    class_name: str
    picture: str


type Findings = tuple[dict[int, Counts], list[CloseUp]]


class ObjectReport:
    def __init__(self, sheet: ObjectSheet, options: Options) -> None:
        self.sheet, self._options = sheet, options
        self.shown: dict[str, list[CloseUp]] = {"missed": [], "invented": []}

    def examine(self, name: str, sample: Sample, predicted: np.ndarray) -> Findings:
        """Any thread may call it."""
        truth, labels = sample.mask, self.sheet.labels
        if self._options.split_touching:  # a mask does not tell its touching objects apart either
            split_touching(truth := truth.copy())
        counts, mistakes = match_objects(truth, predicted, labels, self.sheet.least_iou)
        close_ups = []
        for kind, other in ("missed", predicted), ("invented", truth):
            for one in _largest(mistakes, kind, _OF_ONE_IMAGE):
                picture = picture_uri(_close_up(one, sample.image, other))
                class_name = labels.names[one.class_index]
                close_ups.append(CloseUp(int(one.pixels), kind, name, class_name, picture))
        return counts, close_ups

    def add(self, position: int, findings: Findings) -> None:
        counts, close_ups = findings
        self.sheet.add(position, counts)
        for kind, shown in self.shown.items():
            shown[:] = _largest([*shown, *close_ups], kind, _SHOWN)


def _largest[One: (Mistake, CloseUp)](mistakes: Iterable[One], kind: str, most: int) -> list[One]:
    return sorted((one for one in mistakes if one.kind == kind), key=lambda one: -one.pixels)[:most]


def _close_up(mistake: Mistake, image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The object outlined in its surroundings, with what the `other` mask has of its class."""
    own = np.zeros(other.shape, bool)
    own[mistake.window] = mistake.inside
    side = max(_LEAST_VIEW, round(1.3 * max(mistake.inside.shape)))
    top, left = (
        max(0, min((span.start + span.stop - side) // 2, whole - side))
        for span, whole in zip(mistake.window, other.shape, strict=True)
    )
    view = np.s_[top : top + side, left : left + side]
    size = with_longer_side(own[view].shape, _SIDE)
    picture = as_picture(resize_photo(image[view], size)).copy()
    colours = (FALSE_POSITIVE, FALSE_NEGATIVE)[:: 1 if mistake.kind == "missed" else -1]
    for mask, colour in zip((other[view] == mistake.class_index, own[view]), colours, strict=True):
        shown = resize_mask(mask.astype(np.uint8), size)
        outlines = cv2.findContours(shown, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(picture, outlines, -1, colour, 2)
    return picture
