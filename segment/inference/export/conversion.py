"""From a PyTorch network to an ONNX graph with the model card inside."""

import logging
import warnings
from collections.abc import Generator
from contextlib import contextmanager, redirect_stderr
from io import StringIO

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from segment.core.card import CARD_KEY, ModelCard
from segment.core.errors import UserError, require
from segment.core.geometry import resize_photo
from segment.inference.onnx_backend import INPUT, OUTPUT
from segment.models.segmenter import Segmenter

OPSET = 20
MAX_BYTES = 2**31 - 2**24
"""ONNX cannot hold more weights in one file."""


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
    model = _trace(network, roomy if free else (1, *size), free)
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this computer
    onnx.helper.set_model_props(model, {CARD_KEY: card.to_json()})
    return model


def network_input(photo: np.ndarray, card: ModelCard) -> np.ndarray:
    """What the network sees of `photo`: all of it, or the middle tile at its own scale."""
    preprocessing = card.preprocessing
    if preprocessing.resize == "native":
        top, left = np.maximum(np.subtract(photo.shape[:2], preprocessing.size), 0) // 2
        photo = photo[top : top + preprocessing.size[0], left : left + preprocessing.size[1]]
    return resize_photo(photo, preprocessing.network_size(photo.shape[:2])).copy()


def _trace(network: nn.Module, shape: tuple[int, ...], free: bool) -> onnx.ModelProto:
    try:
        with _quiet():
            program = torch.onnx.export(
                network,
                (torch.zeros((*shape, 3), dtype=torch.uint8),),
                input_names=[INPUT],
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


@contextmanager
def _quiet() -> Generator[None]:
    """The exporter reports at length on matters that the check against torch settles."""
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
