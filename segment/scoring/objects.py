"""Scores by object: which were found, missed or invented, and how far counts and sizes are off."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from segment.core.labels import VOID, Labels
from segment.scoring.components import Components, classes_in, object_classes
from segment.scoring.lengths import perimeters_and_lengths


class Counts(NamedTuple):
    """Of one class in one image."""

    true: int = 0
    predicted: int = 0
    found: int = 0
    true_pixels: int = 0
    predicted_pixels: int = 0
    true_length: int = 0
    predicted_length: int = 0
    """In pixels, of all the objects together."""


class Mistake(NamedTuple):
    kind: str
    """`missed` or `invented`."""
    pixels: int
    class_index: int
    window: tuple[slice, slice]
    inside: np.ndarray


def match_objects(
    truth: np.ndarray, predicted: np.ndarray, labels: Labels, least_iou: float
) -> tuple[dict[int, Counts], list[Mistake]]:
    """The counts of each class that is there, and its largest mistake of each kind."""
    among, labelled = object_classes(labels), truth != VOID
    counts, mistakes = {}, []
    for index in sorted({*classes_in(truth, among), *classes_in(predicted, among)}):
        is_true, is_predicted = truth == index, predicted == index
        true, guessed = Components.of(is_true), Components.of(is_predicted)
        sizes = np.bincount(guessed.numbers[is_predicted & labelled], None, len(guessed.pixels) + 1)
        both = is_true & is_predicted
        pairs = _pairs(true.numbers[both], guessed.numbers[both], true.pixels, sizes[1:], least_iou)
        missed = ~np.isin(np.arange(len(true.pixels)), list(pairs))
        # Of one that lies mostly in void, nobody knows whether it is there.
        invented = 2 * sizes[1:] > guessed.pixels
        invented[list(pairs.values())] = False
        numbers = len(missed), len(pairs) + int(invented.sum()), len(pairs)
        pixels = int(true.pixels.sum()), int(sizes.sum())
        lengths = _length(true, 1), _length(guessed, sizes[1:] / guessed.pixels)
        counts[index] = Counts(*numbers, *pixels, *lengths)
        for kind, own, wrong in ("missed", true, missed), ("invented", guessed, invented):
            if wrong.any():
                row = int(np.argmax(own.pixels * wrong))
                mistakes.append(
                    Mistake(kind, own.pixels[row], index, own.window(row), own.crop(row))
                )
    return counts, mistakes


def _length(found: Components, labelled: np.ndarray | float) -> int:
    """Each object counts by the share of it that is `labelled`."""
    _, lengths = perimeters_and_lengths(found, np.ones((len(found.pixels), 2)))
    return round(np.sum(lengths * labelled))


def _pairs(
    true: np.ndarray, guessed: np.ndarray, true_sizes: np.ndarray, sizes: np.ndarray, least: float
) -> dict[int, int]:
    """Rows of true objects with those of their predictions, one to one, best overlap first."""
    keys, shared = np.unique((true - 1).astype(int) * len(sizes) + guessed - 1, return_counts=True)
    rows, others = np.divmod(keys, max(1, len(sizes)))
    iou = shared / (true_sizes[rows] + sizes[others] - shared)
    best_first = np.argsort(-iou, stable=True)[: np.sum(iou >= least)]
    pairs, taken = dict[int, int](), set()
    for row, other in zip(rows[best_first].tolist(), others[best_first].tolist(), strict=True):
        if row not in pairs and other not in taken:
            pairs[row] = other
            taken.add(other)
    return pairs


class ObjectSheet:
    def __init__(self, labels: Labels, names: Sequence[str], least_iou: float) -> None:
        self.labels, self.names, self.least_iou = labels, names, least_iou
        self._counts = np.zeros((len(names), len(labels), len(Counts._fields)), np.int64)

    def add(self, position: int, counts: dict[int, Counts]) -> None:
        for index, own in counts.items():
            self._counts[position, index] = own

    def rows(self) -> Iterator[dict[str, Any]]:
        for name, of_image in zip(self.names, self._counts, strict=True):
            for index in object_classes(self.labels):
                own = Counts(*of_image[index].tolist())
                verdict = _VERDICTS[own.true > 0, own.predicted > 0]
                place = {"image": name, "class": self.labels.names[index]}
                yield place | own._asdict() | {"presence": verdict}

    def metrics(self) -> dict[str, Any]:
        among = object_classes(self.labels)
        by_class = {self.labels.names[index]: _scores(self._counts[:, [index]]) for index in among}
        return _scores(self._counts[:, among]) | {"iou": self.least_iou, "by_class": by_class}


_VERDICTS = {
    (True, True): "rightly present",
    (False, False): "rightly absent",
    (True, False): "missed",
    (False, True): "false alarm",
}


def _scores(counts: np.ndarray) -> dict[str, Any]:
    """Of images by classes by `Counts`."""

    def share(part: float, whole: float) -> float | None:
        return float(part / whole) if whole else None

    def errors(size: str, true: np.ndarray, predicted: np.ndarray) -> dict[str, float | None]:
        return {
            f"{size}_error": share(abs(predicted - true).sum(), true.sum()),
            f"{size}_bias": share((predicted - true).sum(), true.sum()),
        }

    true, predicted, _, *sizes = np.moveaxis(counts, 2, 0)
    total = Counts(*counts.sum((0, 1)).tolist())
    presence = {
        verdict: int(np.sum(((true > 0) == there) & ((predicted > 0) == said)))
        for (there, said), verdict in _VERDICTS.items()
    }
    return {
        "true": total.true,
        "predicted": total.predicted,
        "found": total.found,
        "precision": share(total.found, total.predicted),
        "recall": share(total.found, total.true),
        "f1": share(2 * total.found, total.true + total.predicted),
        "count_error": share(abs(predicted - true).sum(), len(counts)),
        **errors("area", *sizes[:2]),
        **errors("length", *sizes[2:]),
        "presence_accuracy": share(np.sum((true > 0) == (predicted > 0)), true.size),
        "presence": presence,
    }
