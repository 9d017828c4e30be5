"""Exporting a network, and holding the file against it."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch

from segment.core.card import ModelCard
from segment.core.errors import UserError, require
from segment.core.geometry import resize_photo, snap
from segment.inference.export.conversion import network_input, to_onnx
from segment.inference.onnx_backend import OnnxBackend
from segment.inference.torch_backend import TorchBackend
from segment.models.segmenter import Segmenter

log = logging.getLogger(__name__)

TOLERANCE = 1e-3
"""Of the largest logit. Rounding in float32 stays a hundred times below this."""


def write_verified(
    path: Path, segmenter: Segmenter, card: ModelCard, photos: Sequence[np.ndarray]
) -> str:
    """Export with free sizes, else fixed ones, else refuse. Says what was checked.

    Only running it shows whether a graph is free: the exporter calls it so even where the network
    has built one size into it.
    """
    inputs = [network_input(photo, card)[None] for photo in photos]
    step = card.preprocessing.multiple
    try:
        onnx.save(to_onnx(segmenter, card), path)
        checked = _verify(path, segmenter, [*inputs, *_other_shapes(inputs, step)])
        takes = "any number of images of any size" + f" that divides by {step}" * (step > 1)
    except UserError as refusal:
        if card.preprocessing.resize == "scale":
            raise  # prediction needs other sizes
        log.info("The graph does not hold at every size. Trying the model's own size.")
        try:
            onnx.save(to_onnx(segmenter, card, free=False), path)
            checked = _verify(path, segmenter, inputs)
        except UserError:
            raise refusal from None
        takes = f"one image at a time of {inputs[0].shape[1]}x{inputs[0].shape[2]}"
    return f"It takes {takes}.\n{checked}"


def _verify(path: Path, segmenter: Segmenter, batches: list[np.ndarray]) -> str:
    exported = OnnxBackend(path)
    original = TorchBackend(segmenter, torch.device("cpu"), torch.float32)
    errors: dict[str, float] = {}
    for batch in batches:
        found, expected = exported.logits(batch), original.logits(batch)
        name = "x".join(map(str, batch.shape[:3]))
        require(np.isfinite(expected).all(), "This checkpoint gives NaN. Export an earlier one.")
        error = _relative_error(found, expected)
        require(
            error <= TOLERANCE,
            f"The ONNX graph differs from the checkpoint on images of {name} (by {error:.2g} of "
            "the largest logit), so it is not kept. Predict from the checkpoint.",
        )
        errors[name] = max(error, errors.get(name, 0))
    worst = max(errors.values())
    return f"It equals torch to {worst:.0e} of the largest logit at {', '.join(errors)}."


def _other_shapes(inputs: list[np.ndarray], multiple: int) -> Iterator[np.ndarray]:
    """A lower image, a taller one, and a batch of small ones."""
    height, width = inputs[0].shape[1:3]
    for down, across, count in (0.7, 1.1, 1), (1.3, 0.8, 1), (0.5, 0.5, 3):
        size = snap((height * down, width * across), multiple)
        yield np.stack([resize_photo(one[0], size) for one in (inputs * count)[:count]])


def _relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return np.inf
    return float(np.abs(found - expected).max() / (np.abs(expected).max() + 1e-12))
