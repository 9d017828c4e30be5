"""What the predictor says of one image."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from segment.core.errors import require_choice
from segment.core.files import atomic
from segment.core.geometry import bilinear, resize_mask, resize_photo, with_longer_side
from segment.core.labels import Labels
from segment.core.overlay import overlay
from segment.inference.encoding import PICTURE, geotiff, jpeg, mask_png, user_ids
from segment.inference.objects.ground import Grid, Ground
from segment.inference.objects.tables import Table, area_table, object_table, pixel_counts
from segment.scoring.confidence import softmax

if TYPE_CHECKING:
    from pandas import DataFrame

_SHOWN_SIDE = 800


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
    pixel_size: float | None = None

    @property
    def planes(self) -> list[Prediction]:
        """Itself, as a stack has its slices."""
        return [self]

    @cached_property
    def ground(self) -> Ground:
        return Ground.of(self.indices.shape, self.grid, self.pixel_size)

    @cached_property
    def mask(self) -> np.ndarray:
        """HxW class ids, as the training masks numbered them."""
        return user_ids(self.indices, self.labels)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """HxWxC float32, in the order of `labels.names`."""
        planes = np.fromiter(
            self._class_logits(), (np.float32, self.indices.shape), len(self.labels)
        )
        return np.moveaxis(softmax(planes, 0, out=planes), 0, -1)

    def probability_maps(self) -> Iterator[np.ndarray]:
        """`probabilities` class by class, for images where all of it would not fit in memory."""
        peak = reduce(np.maximum, self._class_logits())
        total = sum(np.exp(plane - peak) for plane in self._class_logits())
        for plane in self._class_logits():
            yield np.exp(plane - peak) / total

    @cached_property
    def areas(self) -> dict[str, int]:
        """How many pixels each class has."""
        return dict(
            zip(self.labels.names, pixel_counts(self.indices, self.labels).tolist(), strict=True)
        )

    @property
    def area_table(self) -> Table:
        return area_table(self.indices, self.labels, self.ground)

    @cached_property
    def object_table(self) -> Table:
        """`objects` as plain lists, which need no pandas."""
        return object_table(self.indices, self.logits, self.labels, self.ground, self.grid)

    @property
    def objects(self) -> DataFrame:
        """A row for each object, as in objects.csv."""
        from pandas import DataFrame

        return DataFrame(self.object_table)

    @property
    def overlay(self) -> np.ndarray:
        return overlay(self.image, resize_mask(self.indices, self.image.shape[:2]), self.labels)

    def mask_file(self, suffix: str) -> bytes:
        if suffix == PICTURE:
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

    def _class_logits(self) -> Iterator[np.ndarray]:
        """Each class's logits at the image's size."""
        for plane in np.moveaxis(self.logits, 2, 0).copy():
            yield bilinear(plane[..., None], self.indices.shape)[..., 0]

    def _present(self) -> list[tuple[str, tuple[int, int, int], float]]:
        """Name, colour and share of the classes in the image, largest first."""
        classes = zip(self.labels.names, self.labels.colours, strict=True)
        shares = [(name, colour, self.areas[name] / self.indices.size) for name, colour in classes]
        return sorted((entry for entry in shares if entry[2]), key=lambda entry: -entry[2])
