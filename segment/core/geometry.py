"""How a whole image is brought to the network: one definition for every command."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import sqrt
from typing import Any, Self

import cv2
import numpy as np

type Size = tuple[int, int]
"""Height and width."""

_MOST_AREA = 4


@dataclass(frozen=True)
class Preprocessing:
    """Training cuts windows of `size` from the image as `network_size` presents it.

    `stretch` brings every image to `size` times `zoom`. `scale` brings it to the same area but
    keeps its shape. `native` leaves it at its own scale, and prediction tiles it.
    """

    resize: str
    size: Size
    zoom: float = 1.0
    multiple: int = 1
    """The network's input sides are rounded to a multiple of this, such as its patch size."""
    white: int | None = None
    """The level that is white in photos of more than 8 bits."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "size": tuple(stored["size"])})

    def network_size(self, image_size: Size, scale: float = 1.0) -> Size:
        """The size at which the network sees a whole image of `image_size`."""
        height, width = self.size if self.resize == "stretch" else image_size
        if self.resize != "native":
            scale *= self.zoom * sqrt(self.size[0] * self.size[1] / (height * width))
        height, width = snap((height * scale, width * scale), self.multiple)
        if self.resize == "scale":
            # A strip is at least `multiple` thick, which must not cost many times the area.
            longest = _MOST_AREA * image_size[0] * image_size[1] * scale**2 / self.multiple
            return snap((min(height, longest), min(width, longest)), self.multiple)
        return height, width


def snap(size: tuple[float, float], multiple: int) -> Size:
    height, width = (max(1, round(side / multiple)) * multiple for side in size)
    return height, width


def with_longer_side(size: Size, side: int) -> Size:
    scale = side / max(size)
    return snap((size[0] * scale, size[1] * scale), 1)


def resize_photo(image: np.ndarray, size: Size) -> np.ndarray:
    """Bilinear, after exact halvings that keep a much smaller picture from aliasing."""
    while image.shape[0] >= 2 * size[0] and image.shape[1] >= 2 * size[1]:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    if image.shape[:2] == size:
        return image
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_LINEAR)


def resize_mask(mask: np.ndarray, size: Size) -> np.ndarray:
    if mask.shape == size:
        return mask
    # Plain INTER_NEAREST would shift the mask by half a pixel against its photo.
    return cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
