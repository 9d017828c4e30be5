"""What a model's probabilities say: how unsure it is, and how firmly it contradicts a label."""

from collections.abc import Iterable, Iterator
from math import ceil, sqrt

import numpy as np

from segment.core.geometry import Size, bilinear, resize_mask
from segment.core.labels import VOID

_GRID_POINTS = 128 * 128


def softmax(logits: np.ndarray, axis: int = -1, out: np.ndarray | None = None) -> np.ndarray:
    """numpy is far quicker along the first axis than along a short last one."""
    odds = np.subtract(logits, logits.max(axis, keepdims=True), out=out)
    odds /= np.exp(odds, out=odds).sum(axis, keepdims=True)
    return odds


def lead(logits: np.ndarray, size: Size) -> np.ndarray:
    """The log odds of the second of two classes, at each pixel of an image of `size`."""
    return bilinear(logits[..., 1] - logits[..., 0], size)


def log_odds(logits: np.ndarray, classes: Iterable[int]) -> Iterator[np.ndarray]:
    """Of each of `classes` against all the others, from hxwxC `logits`."""
    if logits.shape[2] == 2:
        return (logits[..., index] - logits[..., 1 - index] for index in classes)
    probabilities = softmax(np.moveaxis(logits, 2, 0).copy(), 0).clip(1e-7, 1 - 1e-7)
    return (np.log(probabilities[index] / (1 - probabilities[index])) for index in classes)


def doubt(logits: np.ndarray) -> float:
    """The mean probability that the model gives to other classes than its answer."""
    return float(1 - softmax(logits).max(-1).mean())


def contradiction(truth: np.ndarray, logits: np.ndarray) -> float:
    """The mean over labelled pixels of (top probability - the label's probability) squared.

    Squaring lets a small region where the model is sure outweigh a large one where it guesses.
    `logits` is hxwxC at any resolution.
    """
    height, width, _ = logits.shape
    step = ceil(sqrt(height * width / _GRID_POINTS))
    labels = resize_mask(truth, (height, width))[::step, ::step]
    labelled = labels != VOID
    labels, logits = labels[labelled], logits[::step, ::step][labelled]
    wrong = logits.argmax(-1) != labels
    odds = softmax(logits[wrong])
    gaps = odds.max(-1) - odds[np.arange(len(odds)), labels[wrong]]
    return float(np.square(gaps).sum() / max(1, len(labels)))
