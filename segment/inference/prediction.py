"""What the predictor says of one image."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segment.core.counting import joint_counts
from segment.core.errors import require_choice
from segment.core.files import atomic
from segment.core.geometry import bilinear, resize_mask, resize_photo, with_longer_side
from segment.core.labels import VOID, Labels
from segment.core.overlay import overlay
from segment.inference.encoding import geotiff, jpeg, mask_png, user_ids

_SHOWN_SIDE = 800


class Grid(NamedTuple):
    """Where a georeferenced image lies, in rasterio's terms."""

    crs: Any
    transform: Any


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    image: np.ndarray
    """HxWxC uint8, as the network was given it. Of a large scene, an overview."""
    labels: Labels
    logits: np.ndarray
    """hxwxC float32, at the network's resolution."""
    indices: np.ndarray
    """HxW uint8 positions in `labels`, and VOID where the image has no data."""
    grid: Grid | None = None

    def placed(self, nodata: np.ndarray | None, grid: Grid | None) -> Prediction:
        if nodata is not None:
            self.indices[nodata] = VOID
        return replace(self, grid=grid)

    @cached_property
    def mask(self) -> np.ndarray:
        """HxW class ids, as the training masks numbered them."""
        return user_ids(self.indices, self.labels)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """HxWxC float32, in the order of `labels.names`."""
        odds = np.fromiter(self._planes(), (np.float32, self.indices.shape), len(self.labels))
        odds -= odds.max(0)
        odds /= np.exp(odds, out=odds).sum(0)
        return np.moveaxis(odds, 0, -1)

    def probability_maps(self) -> Iterator[np.ndarray]:
        """`probabilities` class by class, for images where all of it would not fit in memory."""
        peak = reduce(np.maximum, self._planes())
        total = sum(np.exp(plane - peak) for plane in self._planes())
        for plane in self._planes():
            yield np.exp(plane - peak) / total

    @cached_property
    def areas(self) -> dict[str, int]:
        """How many pixels each class has."""
        counts = joint_counts(self.indices, self.indices, len(self.labels)).diagonal()[:-1]
        return dict(zip(self.labels.names, counts.tolist(), strict=True))

    @property
    def overlay(self) -> np.ndarray:
        return overlay(self.image, resize_mask(self.indices, self.image.shape[:2]), self.labels)

    def mask_file(self, suffix: str) -> bytes:
        if suffix == ".png":
            return mask_png(self.indices, self.labels)
        return geotiff(self.indices, self.labels, *(self.grid or ()))

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the overlay to a `.jpg`, or the mask to a `.png` or, on its grid, a `.tif`."""
        path = Path(path).expanduser()
        suffix = path.suffix.lower()
        require_choice(
            "The file type", suffix, [".png", ".jpg", ".jpeg", *[".tif"] * bool(self.grid)]
        )
        with atomic(path) as scratch:
            scratch.write_bytes(jpeg(self.overlay) if "j" in suffix else self.mask_file(suffix))
        return path

    def __repr__(self) -> str:
        height, width = self.indices.shape
        shares = ", ".join(f"{name} {share:.1%}" for name, _, share in self._present())
        return f"Prediction({height}x{width}: {shares})"

    def _repr_html_(self) -> str:
        own = self.indices.shape[:2]
        size = with_longer_side(own, min(_SHOWN_SIDE, max(own)))
        shown = overlay(
            resize_photo(self.image, size), resize_mask(self.indices, size), self.labels
        )
        legend = "".join(
            f'<span style="margin-right:1em;display:inline-block">'
            f'<span style="color:rgb{colour};text-shadow:0 0 1px grey">&#9632;</span> '
            f"{escape(name)} {share:.1%}</span>"
            for name, colour, share in self._present()
        )
        source = f"data:image/jpeg;base64,{b64encode(jpeg(shown)).decode()}"
        return f'<div><img src="{source}" alt="prediction"><div>{legend}</div></div>'

    def _planes(self) -> Iterator[np.ndarray]:
        """Each class's logits at the image's size."""
        for plane in np.moveaxis(self.logits, 2, 0).copy():
            yield bilinear(plane[..., None], self.indices.shape)[..., 0]

    def _present(self) -> list[tuple[str, tuple[int, int, int], float]]:
        """Name, colour and share of the classes in the image, largest first."""
        classes = zip(self.labels.names, self.labels.colours, strict=True)
        shares = [(name, colour, self.areas[name] / self.indices.size) for name, colour in classes]
        return sorted((entry for entry in shares if entry[2]), key=lambda entry: -entry[2])
