"""What runs a network for the predictor."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from segment.core.geometry import Size
from segment.inference.upsampling import upsampled_argmax


class Backend(ABC):
    """Several threads may call it at once."""

    on_cpu: bool = True
    description: str
    """The engine, device and number format: what, beside the weights, can change a result."""

    @abstractmethod
    def logits(self, images: np.ndarray) -> np.ndarray:
        """From NxHxWx3 uint8 RGB to NxhxwxC float32."""

    def segment(
        self, images: np.ndarray, sizes: Sequence[Size], margin: float
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each image, its logits and its class indices at its size in `sizes`."""
        return with_masks(self.logits(images), sizes, margin)

    @property
    @abstractmethod
    def cores(self) -> int:
        """How many cores it may use in all."""

    @abstractmethod
    def use_cores(self, count: int) -> None:
        """Let the calls from this thread use `count` cores."""


def with_masks(
    batch: Iterable[np.ndarray], sizes: Sequence[Size], margin: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    return [
        (one, upsampled_argmax(one, size, margin)) for one, size in zip(batch, sizes, strict=True)
    ]
