"""Holding an ONNX file against the network that it came from."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from segment.core.card import ModelCard
from segment.core.errors import require
from segment.core.geometry import resize_photo, snap
from segment.inference.conversion import network_input
from segment.inference.onnx_backend import OnnxBackend
from segment.inference.torch_backend import TorchBackend
from segment.models.segmenter import Segmenter

TOLERANCE = 1e-3
"""Of the largest logit. Rounding in float32 stays a hundred times below this."""


def verify(path: Path, segmenter: Segmenter, card: ModelCard, photos: Sequence[np.ndarray]) -> str:
    """Refuse a file whose logits differ from torch's, and otherwise say what was checked."""
    exported = OnnxBackend(path)
    original = TorchBackend(segmenter, torch.device("cpu"), torch.float32)
    shape = exported.session().get_inputs()[0].shape
    free_batch, *free_sides = (not isinstance(side, int) for side in shape[:3])
    errors: dict[str, float] = {}
    for batch in _batches(photos, card, free_batch, all(free_sides)):
        expected, found = original.logits(batch), exported.logits(batch)
        name = "x".join(map(str, batch.shape[:3]))
        require(np.isfinite(expected).all(), "This checkpoint gives NaN. Export an earlier one.")
        error = _relative_error(found, expected)
        require(
            error <= TOLERANCE,
            f"The ONNX graph differs from the checkpoint on images of {name} (by {error:.2g} of "
            "the largest logit), so it is not kept. Predict from the checkpoint.",
        )
        errors[name] = max(error, errors.get(name, 0))
    step = card.preprocessing.multiple
    free = "any size" + (f" that divides by {step}" if step > 1 else "")
    return (
        f"It takes {'any number of images' if free_batch else 'one image at a time'} of "
        f"{free if all(free_sides) else 'x'.join(map(str, shape[1:3]))}.\n"
        f"It equals torch to {max(errors.values()):.0e} of the largest logit "
        f"at {', '.join(errors)}."
    )


def _batches(
    photos: Sequence[np.ndarray], card: ModelCard, free_batch: bool, free_size: bool
) -> Iterator[np.ndarray]:
    """The photos as prediction presents them, then lower, taller and smaller, and in a batch."""
    inputs = [network_input(photo, card) for photo in photos]
    yield from (one[None] for one in inputs)
    height, width = inputs[0].shape[:2]
    factors = [(0.7, 1.1, 1), (1.3, 0.8, 1), (0.5, 0.5, 3)] if free_size else [(1, 1, 3)]
    for down, across, count in factors:
        size = snap((height * down, width * across), card.preprocessing.multiple)
        chosen = (inputs * count)[: count if free_batch else 1]
        yield np.stack([resize_photo(one, size) for one in chosen])


def _relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return np.inf
    return float(np.abs(found - expected).max() / (np.abs(expected).max() + 1e-12))
