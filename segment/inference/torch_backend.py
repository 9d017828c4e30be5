"""Running a network with PyTorch, on the CPU or a GPU."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from math import prod
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from segment.core.card import ModelCard
from segment.core.errors import UserError
from segment.core.geometry import Size
from segment.inference.backend import Backend, with_masks
from segment.models.checkpoint import load_model
from segment.models.devices import pick_device, pick_dtype

DEVICE_VALUES = 2**27
"""Past this many full-size logits an image is upsampled on the host, which never makes them."""
_DEVICE_THREAD = ThreadPoolExecutor(1)
"""One thread drives a GPU: MPS is not safe from several, and cuDNN tunes itself anew in each."""


class TorchBackend(Backend):
    """Uses `segmenter` as it is, so the caller has put it on `device` and in eval mode."""

    def __init__(self, segmenter: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        self.segmenter, self.device, self.dtype = segmenter, torch.device(device), dtype
        self.on_cpu = self.device.type == "cpu"
        self.description = f"PyTorch on {self.device.type}, {str(dtype).removeprefix('torch.')}"

    def logits(self, images: np.ndarray) -> np.ndarray:
        return self._run(images, (), 0.0)[0]

    def segment(
        self, images: np.ndarray, sizes: Sequence[Size], margin: float
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        logits, *masks = self._run(images, () if self.on_cpu else sizes, margin)
        return list(zip(logits, masks, strict=True)) if masks else with_masks(logits, sizes, margin)

    @property
    def cores(self) -> int:
        return torch.get_num_threads()

    def use_cores(self, count: int) -> None:
        torch.get_num_threads()  # initialises a new thread, which would otherwise undo the setting
        torch.set_num_threads(count)

    def _run(self, images: np.ndarray, sizes: Sequence[Size], margin: float) -> list[np.ndarray]:
        """The logits, then the masks at `sizes` if the device has room to make them."""
        batch, cuda = torch.from_numpy(images), self.device.type == "cuda"
        launch = partial(self._launch, batch.pin_memory() if cuda else batch, sizes, margin)
        try:
            results, copied = launch() if self.on_cpu else _DEVICE_THREAD.submit(launch).result()
        except RuntimeError as error:
            shape, cause = "x".join(map(str, images.shape[:3])), str(error).partition("\n")[0]
            raise UserError(f"The network cannot run on images of {shape}: {cause}") from error
        if copied is not None:
            copied.synchronize()  # here, so that the device's thread can launch the next batch
        return [result.numpy() for result in results]

    @torch.inference_mode()
    def _launch(
        self, batch: Tensor, sizes: Sequence[Size], margin: float
    ) -> tuple[list[Tensor], torch.cuda.Event | None]:
        cuda, mixed = self.device.type == "cuda", self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype, enabled=mixed):
            logits = self.segmenter(batch.to(self.device, non_blocking=cuda)).float()
        results = [logits.permute(0, 2, 3, 1)]
        if sizes and logits.shape[1] * max(map(prod, sizes)) <= DEVICE_VALUES:
            results += map(interpolated_argmax, logits, sizes, repeat(margin))
        results = [result.contiguous().to("cpu", non_blocking=cuda) for result in results]
        return results, torch.cuda.current_stream(self.device).record_event() if cuda else None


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
