"""From a PyTorch network to an ONNX file with the model card inside, checked against it."""

import logging
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from copy import deepcopy
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from segment.core.card import CARD_KEY, ModelCard
from segment.core.errors import UserError, require
from segment.core.geometry import resize_photo, snap
from segment.data.layouts.tree import SPLITS
from segment.inference.onnx_backend import NETWORK_INPUT, OUTPUT, OnnxBackend
from segment.inference.options import THRESHOLD
from segment.inference.torch_backend import TorchBackend
from segment.models.checkpoint import BUILT_IN_NETWORKS
from segment.models.segmenter import HasApproximateForm, Segmenter

log = logging.getLogger(__name__)

TOLERANCE = 1e-3
"""Of the largest logit. Rounding in float32 stays a hundred times below this."""
OPSET = 20
MAX_BYTES = 2**31 - 2**24
"""ONNX cannot hold more weights in one file."""

_PUBLIC_SETTINGS = {
    *("negatives", "classes", "colours", "map", "keep", "ignore_index", "binary", "encoding"),
    *("white", "exif", "val_ratio", "split_seed", "folds", "fold", "count", "image_size"),
    *("size", "resize", "zoom", "sparse", "bands", "black"),
}
_PUBLIC_NAMES = {"auto", "trainval", *SPLITS, "JPEGImages", "SegmentationClass"}
"""Folders and splits that are called the same in everyone's data."""
_PUBLIC_PROVENANCE = {"precision", "seed", "versions", THRESHOLD}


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
        takes = "any number of images of any size"
    except UserError as refusal:
        if card.preprocessing.resize == "scale":
            raise  # prediction needs other sizes
        log.info("The graph does not hold at every size. Trying the model's own size.")
        try:
            onnx.save(to_onnx(segmenter, card, free=False), path)
            checked = _verify(path, segmenter, inputs)
        except UserError:
            raise refusal from None
        takes = "one image at a time, and resizes it to {}x{}".format(*inputs[0].shape[1:3])
    return f"It takes {takes}.\n{checked}"


def write_approximate(path: Path, segmenter: Segmenter, card: ModelCard) -> Path | None:
    """Export the network's approximate form, if it has one. Only its score can vouch for that."""
    if not isinstance(segmenter.network, HasApproximateForm):
        return None
    copy = deepcopy(segmenter)
    cast(HasApproximateForm, copy.network).approximate()
    onnx.save(to_onnx(copy, card), path)
    return path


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


class _Exported(nn.Module):
    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, images: Tensor) -> Tensor:
        return self.segmenter(images).permute(0, 2, 3, 1)


def to_onnx(segmenter: Segmenter, card: ModelCard, free: bool = True) -> onnx.ModelProto:
    """From NxHxWx3 uint8 to NxhxwxC logits. Unless `free`, for one image of the card's size."""
    require(
        sum(tensor.nbytes for tensor in segmenter.state_dict().values()) <= MAX_BYTES,
        "This model's weights are past the 2 GB that one ONNX file can hold.",
    )
    network = _Exported(segmenter.for_inference()).eval()
    network.to(memory_format=torch.contiguous_format)
    size = card.preprocessing.network_size(card.preprocessing.size)
    # The tracer may take a dimension of 1, here or deep in the network, for a constant.
    roomy = 2, *(max(side, 2 * card.preprocessing.multiple) for side in size)
    model = _trace(network, (*(roomy if free else (1, *size)), segmenter.channels), free)
    _clear_notes(model)
    onnx.helper.set_model_props(model, {CARD_KEY: without_paths(card).to_json()})
    return model


def without_paths(card: ModelCard) -> ModelCard:
    """The card to hand to others. It keeps only what is known to name no file or folder."""
    data = dict(card.data)
    if stored := data.get("settings"):
        # The record's digests say which photos a list file put in which split.
        data["settings"] = {"val_split": "auto"} if stored.get("val_split") else {}
        data["settings"] |= {
            key: value
            for key, value in stored.items()
            if key in _PUBLIC_SETTINGS or (isinstance(value, str) and value in _PUBLIC_NAMES)
        }
    return replace(
        card,
        network=card.network if card.network.get("_target_") in BUILT_IN_NETWORKS else {},
        data=data,
        provenance={k: v for k, v in card.provenance.items() if k in _PUBLIC_PROVENANCE},
    )


def network_input(photo: np.ndarray, card: ModelCard) -> np.ndarray:
    """What the network sees of `photo`: all of it, or the middle tile at its own scale."""
    preprocessing = card.preprocessing
    if preprocessing.resize == "native":
        top, left = np.maximum(np.subtract(photo.shape[:2], preprocessing.tile), 0) // 2
        photo = photo[top : top + preprocessing.tile[0], left : left + preprocessing.tile[1]]
    return resize_photo(photo, preprocessing.network_size(photo.shape[:2])).copy()


def _trace(network: nn.Module, shape: tuple[int, ...], free: bool) -> onnx.ModelProto:
    try:
        with _quiet():
            program = torch.onnx.export(
                network,
                (torch.zeros(shape, dtype=torch.uint8),),
                input_names=[NETWORK_INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=({0: Dim.AUTO, 1: Dim.AUTO, 2: Dim.AUTO},) if free else None,
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(
            f"PyTorch cannot export this network to ONNX ({cause}). Predict from its checkpoint."
        ) from error
    assert program is not None
    return program.model_proto


def _clear_notes(part: Any) -> None:
    """The exporter leaves stack traces and source code, with their paths, all over the graph."""
    for field in part.DESCRIPTOR.fields:
        if field.name in ("doc_string", "metadata_props"):
            part.ClearField(field.name)
        elif field.message_type and (field.is_repeated or part.HasField(field.name)):
            value = getattr(part, field.name)
            for inner in value if field.is_repeated else [value]:
                _clear_notes(inner)


@contextmanager
def _quiet() -> Generator[None]:
    """The exporter reports at length on matters that the check against torch settles."""
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.ERROR))
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(disabled)
