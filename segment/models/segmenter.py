"""The contract between a network and everything that uses one.

A network is a plain `nn.Module`, built with `num_classes=`, from normalised NCHW images to logits
at any resolution, or to torchvision's dict with `out` and `aux`. It may also have `mean` and `std`
(ImageNet's otherwise), `multiple` (what its input sides should divide by), `backbone` (what
`model.weights` fills), `training_arguments` (those that may differ from the run of `init_from`),
and the methods below.
"""

import sys
import traceback
from collections.abc import Mapping
from copy import deepcopy
from typing import Protocol, Self, runtime_checkable

import torch
from torch import Tensor, nn

from segment.core.errors import UserError, require
from segment.models.folding import fold_batch_norms
from segment.models.spectral import Spectral

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
AUX_WEIGHT = 0.4
"""Of the loss of a dict's `aux`, as in torchvision's recipe, where the network has no say."""

type WeightedLogits = list[tuple[float, Tensor]]


@runtime_checkable
class HasAuxiliaryLogits(Protocol):
    def training_logits(self, images: Tensor) -> WeightedLogits:
        """The main and auxiliary logits, each with the weight of its loss."""


@runtime_checkable
class HasFrozenEncoder(Protocol):
    def encode(self, images: Tensor) -> Tensor:
        """The part that never learns, whose result training computes once and caches."""

    def decode(self, features: Tensor, images: Tensor) -> Tensor:
        """The rest of `forward`."""


@runtime_checkable
class HasInferenceForm(Protocol):
    def simplify(self) -> None:
        """Rewrite the network in place into a faster one that no longer trains."""


@runtime_checkable
class HasApproximateForm(Protocol):
    def approximate(self) -> None:
        """Like `simplify`, but changing the logits a little. int8 takes it if the score holds."""


class Segmenter(nn.Module):
    """A network with its normalisation inside: from uint8 NHWC images to logits."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.channels = network, 3
        self.spectral: Spectral | None = None
        self.multiple: int = getattr(network, "multiple", 1)
        self.register_buffer("mean", 255 * torch.tensor(getattr(network, "mean", IMAGENET_MEAN)))
        self.register_buffer("std", 255 * torch.tensor(getattr(network, "std", IMAGENET_STD)))
        self.to(memory_format=torch.channels_last)

    def take_bands(self, channels: int, classes: int) -> None:
        """A network whose first convolution has as many inputs is given the bands as they are."""
        if channels != self.channels:
            layers = (layer for layer in self.network.modules() if isinstance(layer, nn.Conv2d))
            own = next((layer.in_channels for layer in layers), 3)
            self.channels = channels
            self.spectral = None if channels in (own, 3) else Spectral(channels, classes)
            if self.spectral:
                self.spectral.to(self.mean.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
                self.spectral.mix.requires_grad_(not isinstance(self.network, HasFrozenEncoder))

    def normalise(self, images: Tensor) -> Tensor:
        mean, std = self.mean, self.std
        if len(mean) != self.channels:
            mean, std = (part.mean().expand(self.channels) for part in (mean, std))
        # Broadcasting along a last axis of 3 is slow, above all in ONNX Runtime. Rows are quick.
        mean, std = mean.repeat(images.shape[2]), std.repeat(images.shape[2])
        return ((images.flatten(2).float() - mean) / std).view(images.shape).permute(0, 3, 1, 2)

    def forward(self, images: Tensor) -> Tensor:
        return self.weighted_logits(images)[0][1]

    def encode(self, images: Tensor) -> Tensor:
        assert isinstance(self.network, HasFrozenEncoder)
        bands = self.normalise(images)
        return self.network.encode(self.spectral.mix(bands) if self.spectral else bands)

    def weighted_logits(self, images: Tensor, features: Tensor | None = None) -> WeightedLogits:
        """What the loss is taken of. `features` are `encode(images)`, where they were cached."""
        bands = self.normalise(images)
        if not self.spectral:
            return self._outputs(bands, features)
        (weight, logits), *others = self._outputs(self.spectral.mix(bands), features)
        return [(weight, self.spectral(logits, bands)), *others]

    def _outputs(self, images: Tensor, features: Tensor | None) -> WeightedLogits:
        if features is not None and isinstance(self.network, HasFrozenEncoder):
            return [(1.0, self.network.decode(features, images))]
        if self.training and isinstance(self.network, HasAuxiliaryLogits):
            return self.network.training_logits(images)
        output = self.network(images)
        if not isinstance(output, Mapping):
            return [(1.0, output)]
        weights = {"out": 1.0}
        if self.training and "aux" in output:
            weights["aux"] = getattr(self.network, "aux_weight", AUX_WEIGHT)
        return [(weight, output[name]) for name, weight in weights.items()]

    @torch.no_grad()
    def for_inference(self) -> Self:
        """A faster copy that computes the same function."""
        side = self.multiple * -(-32 // self.multiple)
        shape = 1, side, side, self.channels
        probe = torch.randint(256, shape, generator=torch.Generator().manual_seed(0))
        probe = probe.to(self.mean.device, torch.uint8)
        copy = deepcopy(self).eval().requires_grad_(False)
        fold_batch_norms(copy, probe)
        if isinstance(copy.network, HasInferenceForm):
            copy.network.simplify()
        return copy.to(memory_format=torch.channels_last)


@torch.no_grad()
def try_out(model: Segmenter, classes: int, size: tuple[int, int], device: torch.device) -> None:
    """Refuse a network that breaks the contract now, and not from deep inside the trainer."""
    said = f"{type(model.network).__name__}, on 2x{model.channels}x{size[0]}x{size[1]} images,"
    blank = torch.zeros((2, *size, model.channels), dtype=torch.uint8, device=device)
    try:
        logits = deepcopy(model).eval().to(device)(blank)
    except Exception as error:  # the user's code may raise any
        source = getattr(sys.modules.get(type(model.network).__module__), "__file__", None)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == source]
        place = f" at {source}, line {lines[-1]}" if lines else ""
        raise UserError(f"{said} fails{place}: {error!r}") from error
    given = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
    require(
        len(given) == 4 and given[:2] == (2, classes),
        f"{said} gives {given}. It must give logits of the shape (2, {classes}, height, width).",
    )
