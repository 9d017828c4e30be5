"""How a whole image is brought to the network: one definition for every command."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import sqrt
from typing import Any, Self

import cv2
import numpy as np

from segment.core.bands import Bands

type Size = tuple[int, int]
"""Height and width."""

_MOST_AREA = 4
_OPENCV_CHANNELS = 128
_TEXTURE_SIDE = 256


@dataclass(frozen=True)
class Preprocessing:
    """Training cuts windows of `size` from the image as `network_size` presents it.

    `stretch` brings every image to `size` times `zoom`. `scale` brings it to the same area but
    keeps its shape. `native` only enlarges it by `zoom`, and prediction tiles it.
    """

    resize: str
    size: Size
    zoom: float = 1.0
    multiple: int = 1
    """The network's input sides are rounded to a multiple of this, such as its patch size."""
    bands: Bands = field(default_factory=Bands)
    photo: Size | None = field(default=None, compare=False)
    texture: tuple[float, ...] = field(default=(), compare=False)
    """The largest training photo's size and the usual `texture`, which tell a mosaic."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        own: dict[str, Any] = {
            key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()
        }
        if white := own.pop("white", None):  # all that format 1 says of the bands
            return cls(**own, bands=Bands(black=(0,), white=(white,)))
        bands = own.pop("bands", None)
        return cls(**own, bands=Bands.from_json(bands) if bands else Bands())

    @property
    def tile(self) -> Size:
        """What a training window covers of an image at its `native` scale."""
        return snap((self.size[0] / self.zoom, self.size[1] / self.zoom), 1)

    def network_size(self, image_size: Size, scale: float = 1.0) -> Size:
        """The size at which the network sees a whole image of `image_size`."""
        height, width = self.size if self.resize == "stretch" else image_size
        scale *= self.zoom
        if self.resize != "native":
            scale *= sqrt(self.size[0] * self.size[1] / (height * width))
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
        half = image.shape[0] // 2, image.shape[1] // 2
        image = bilinear(image, half)
    return bilinear(image, size)


def bilinear(image: np.ndarray, size: Size) -> np.ndarray:
    if image.shape[:2] == size:
        return image
    return by_bands(lambda some: cv2.resize(some, size[::-1]), image)


def by_bands(change: Callable[[np.ndarray], np.ndarray], image: np.ndarray) -> np.ndarray:
    """OpenCV takes only so many bands at once, and drops the axis of a lone one."""
    if image.ndim == 2 or 1 < image.shape[2] <= _OPENCV_CHANNELS:
        return change(image)
    starts = range(0, image.shape[2], _OPENCV_CHANNELS)
    return np.dstack([change(image[..., first : first + _OPENCV_CHANNELS]) for first in starts])


def texture(image: np.ndarray, photo: Size) -> list[float]:
    """The log contrast in four octaves, of the image as if it were one photo of that size."""
    scale = sqrt(min(_TEXTURE_SIDE**2, photo[0] * photo[1]) / image[..., 0].size)
    size = snap((image.shape[0] * scale, image.shape[1] * scale), 1)
    grey, contrasts = resize_photo(image, size).mean(axis=2, dtype=np.float32), []
    for _ in range(4):
        smooth = cv2.GaussianBlur(grey, (5, 5), 1)
        contrasts.append(round(float(np.log(np.abs(grey - smooth).mean() + 0.1)), 3))
        grey = smooth[::2, ::2]
    return contrasts


def resize_mask(mask: np.ndarray, size: Size) -> np.ndarray:
    if mask.shape == size:
        return mask
    # Plain INTER_NEAREST would shift the mask by half a pixel against its photo.
    return cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
