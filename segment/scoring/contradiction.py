"""How confidently a model contradicts an image's labels, which points to labelling mistakes."""

from math import ceil, sqrt

import numpy as np

from segment.core.geometry import resize_mask
from segment.core.labels import VOID

_GRID_POINTS = 128 * 128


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
    odds = np.exp(logits[wrong] - logits[wrong].max(-1, keepdims=True))
    lead = (1 - odds[np.arange(len(odds)), labels[wrong]]) / odds.sum(-1)
    return float(np.square(lead).sum() / max(1, len(labels)))
