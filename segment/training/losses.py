"""Losses of NxCxHxW log-probabilities against NxHxW class indices.

Void pixels count in none of them, and a batch that is all void gives 0.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from segment.core.configs import build
from segment.core.errors import require, require_number
from segment.core.labels import VOID


class CombinedLoss(nn.Module):
    """The weighted sum of the terms in a `loss` config. `pixels` counts each class in training."""

    def __init__(self, terms: Mapping[str, Any], pixels: np.ndarray) -> None:
        """A term is its keys, or a module."""
        super().__init__()
        self.specs, self.weights = [], []
        for name, term in terms.items():
            spec = term if isinstance(term, nn.Module) else dict(term)
            weight = spec.pop("weight", 1.0) if isinstance(spec, dict) else 1.0
            require_number(f"loss.{name}.weight", weight, 0)
            if weight:
                self.specs.append(spec)
                self.weights.append(weight)
        require(self.weights, "At least one term of the loss needs a weight above 0.")
        self.terms = nn.ModuleList(_term(spec, pixels) for spec in self.specs)
        self.sums_images = all(getattr(term, "per_image", False) for term in self.terms)

    def weigh_classes(self, pixels: np.ndarray) -> None:
        for index, spec in enumerate(self.specs):
            if isinstance(spec, dict) and spec.get("class_weights") == "auto":
                self.terms[index] = _term(spec, pixels)

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        # With few classes, softmax is several times quicker across planes than channels-last.
        logits = logits.to(torch.float32, memory_format=torch.contiguous_format)
        if logits.shape[2:] != target.shape[1:]:
            logits = F.interpolate(logits, target.shape[1:], mode="bilinear")
        log_probabilities, target = logits.log_softmax(1), target.long()
        terms = zip(self.weights, self.terms, strict=True)
        return torch.stack([w * term(log_probabilities, target) for w, term in terms]).sum()


class CrossEntropy(nn.Module):
    class_weights: Tensor | None

    def __init__(
        self, class_weights: Sequence[float] | None = None, per_image: bool = False
    ) -> None:
        super().__init__()
        weights = None if class_weights is None else torch.tensor(class_weights).float()
        self.register_buffer("class_weights", weights, persistent=False)
        self.per_image = per_image

    def forward(self, log_probabilities: Tensor, target: Tensor) -> Tensor:
        losses, counted = _surprise(log_probabilities, target), target != VOID
        if self.class_weights is not None:
            counted = self.class_weights[target * counted] * counted
            losses = losses * counted
        axes = (1, 2) if self.per_image else (0, 1, 2)
        return (losses.sum(axes) / counted.sum(axes).clamp(min=1e-6)).sum()


class Focal(nn.Module):
    def __init__(self, gamma: float = 2.0) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, log_probabilities: Tensor, target: Tensor) -> Tensor:
        surprise = _surprise(log_probabilities, target)
        doubt = (-torch.expm1(-surprise)).clamp(min=1e-6)  # at 0, a gamma below 1 has no gradient
        return (doubt**self.gamma * surprise).sum() / (target != VOID).sum().clamp(min=1)


class Dice(nn.Module):
    """One minus the soft Dice score, averaged over the classes that the batch shows."""

    def forward(self, log_probabilities: Tensor, target: Tensor) -> Tensor:
        counted = target != VOID
        classes = (target * counted).flatten()
        right = (-_surprise(log_probabilities, target)).exp() * counted
        predicted = (log_probabilities.exp() * counted[:, None]).sum((0, 2, 3))
        overlap = torch.zeros_like(predicted).scatter_add(0, classes, right.flatten())
        true = torch.zeros_like(predicted).scatter_add(0, classes, counted.flatten().to(right))
        shown = true > 0
        return ((1 - 2 * overlap / (predicted + true + 1e-6)) * shown).sum() / shown.sum().clamp(1)


def _surprise(log_probabilities: Tensor, target: Tensor) -> Tensor:
    return F.nll_loss(log_probabilities, target, ignore_index=VOID, reduction="none")


def _term(spec: dict[str, Any] | nn.Module, pixels: np.ndarray) -> nn.Module:
    if isinstance(spec, nn.Module):
        return spec
    if spec.get("class_weights") is None:
        return build(spec)
    return build(spec, class_weights=_class_weights(spec["class_weights"], pixels))


def _class_weights(setting: Any, pixels: np.ndarray) -> list[float]:
    if setting == "auto":
        # The root of the rarity, bounded so that a stray class cannot take over the loss.
        return np.sqrt(pixels.max() / np.maximum(pixels, 1)).clip(max=20).tolist()
    require(
        isinstance(setting, list) and len(setting) == len(pixels),
        f"class_weights={setting} is not valid: give auto, or one number for each of the "
        f"{len(pixels)} classes.",
    )
    return setting
