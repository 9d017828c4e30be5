"""What a model's probabilities say: how unsure it is, and how firmly it contradicts a label."""

from math import ceil, sqrt

import numpy as np

from segment.core.geometry import resize_mask
from segment.core.labels import VOID

_GRID_POINTS = 128 * 128


def softmax(logits: np.ndarray, axis: int = -1, out: np.ndarray | None = None) -> np.ndarray:
    """numpy is far quicker along the first axis than along a short last one."""
    odds = np.subtract(logits, logits.max(axis, keepdims=True), out=out)
    odds /= np.exp(odds, out=odds).sum(axis, keepdims=True)
    return odds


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
    lead = odds.max(-1) - odds[np.arange(len(odds)), labels[wrong]]
    return float(np.square(lead).sum() / max(1, len(labels)))
