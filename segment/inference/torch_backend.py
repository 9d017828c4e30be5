"""Running a network with PyTorch, on the CPU or a GPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from segment.core.card import ModelCard
from segment.core.geometry import Size
from segment.inference.backend import Backend, with_masks
from segment.models.checkpoint import load_model
from segment.models.devices import pick_device, pick_dtype

DEVICE_VALUES = 2**27
"""Past this many full-size logits an image is upsampled on the host, which never makes them."""


class TorchBackend(Backend):
    """Uses `segmenter` as it is, so the caller has put it on `device` and in eval mode."""

    def __init__(self, segmenter: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        self.segmenter, self.device, self.dtype = segmenter, torch.device(device), dtype
        self.on_cpu = self.device.type == "cpu"
        self.description = f"PyTorch on {self.device.type}, {str(dtype).removeprefix('torch.')}"

    def logits(self, images: np.ndarray) -> np.ndarray:
        return self._to_host(self._run(images).permute(0, 2, 3, 1))[0]

    def segment(
        self, images: np.ndarray, sizes: Sequence[Size], margin: float
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        if self.on_cpu:
            return super().segment(images, sizes, margin)
        batch = self._run(images)
        if batch.shape[1] * max(height * width for height, width in sizes) > DEVICE_VALUES:
            return with_masks(self._to_host(batch.permute(0, 2, 3, 1))[0], sizes, margin)
        indices = [
            interpolated_argmax(one, size, margin) for one, size in zip(batch, sizes, strict=True)
        ]
        logits, *masks = self._to_host(batch.permute(0, 2, 3, 1), *indices)
        return list(zip(logits, masks, strict=True))

    @property
    def cores(self) -> int:
        return torch.get_num_threads()

    def use_cores(self, count: int) -> None:
        torch.get_num_threads()  # initialises a new thread, which would otherwise undo the setting
        torch.set_num_threads(count)

    def _run(self, images: np.ndarray) -> Tensor:
        batch = torch.from_numpy(images)
        if self.device.type == "cuda":
            batch = batch.pin_memory().to(self.device, non_blocking=True)
        mixed = self.dtype != torch.float32
        with torch.inference_mode(), torch.autocast(self.device.type, self.dtype, enabled=mixed):
            return self.segmenter(batch.to(self.device)).float()

    def _to_host(self, *tensors: Tensor) -> list[np.ndarray]:
        cuda = self.device.type == "cuda"
        copies = [tensor.contiguous().to("cpu", non_blocking=cuda) for tensor in tensors]
        if cuda:
            torch.cuda.current_stream(self.device).synchronize()
        return [copy.numpy() for copy in copies]


def open_checkpoint(
    path: Path, trust: bool, device: str, precision: str
) -> tuple[TorchBackend, ModelCard]:
    segmenter, card = load_model(path, trust=trust)
    if precision == "auto" and card.provenance.get("precision") == "fp32":
        precision = "fp32"
    chosen = pick_device(device)
    dtype = pick_dtype(precision, chosen)
    fast = segmenter.for_inference().to(chosen)
    for layer in fast.modules():
        # Autocast would convert these weights anew for every image.
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            layer.to(dtype)
    return TorchBackend(fast, chosen, dtype), card


def interpolated_argmax(logits: Tensor, size: Size, margin: float) -> Tensor:
    full = F.interpolate(logits[None], size, mode="bilinear", align_corners=False)[0]
    return (full[1] - full[0] > margin if len(full) == 2 else full.argmax(0)).to(torch.uint8)
