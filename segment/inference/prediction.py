"""What the predictor says of one image."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from segment.core.errors import require_choice
from segment.core.files import atomic
from segment.core.geometry import bilinear, resize_mask, resize_photo, with_longer_side
from segment.core.labels import Labels, joint_counts
from segment.core.overlay import overlay
from segment.inference.encoding import geotiff, jpeg, mask_png, user_ids
from segment.inference.objects.ground import Grid, Ground
from segment.inference.objects.measures import MEASURES, measure
from segment.scoring.components import classes_in, object_classes

if TYPE_CHECKING:
    from pandas import DataFrame

_SHOWN_SIDE = 800
_STRIPS = 64


type Table = dict[str, list[Any]]
"""By column."""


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
    def area_table(self) -> Table:
        """A row for each class, with its real area if that is known."""
        pixels, (sides, unit) = list(self.areas.values()), self.ground
        table: Table = {"id": list(self.labels.ids), "class": list(self.labels.names)}
        table |= {"pixels": pixels, "share": [count / (sum(pixels) or 1) for count in pixels]}
        if unit == "pixel":
            return table
        # In degrees, pixels narrow towards the poles.
        count = min(_STRIPS, len(sides)) if unit == "m" else 1
        strips = zip(*(np.array_split(rows, count) for rows in (self.indices, sides)), strict=True)
        area = sum(
            joint_counts(rows, rows, len(pixels)).diagonal()[:-1] * own.prod(1).mean()
            for rows, own in strips
        )
        table["area"] = _rounded(area)
        return table | ({"hectares": _rounded(area / 1e4)} if unit == "m" else {})

    @cached_property
    def object_table(self) -> Table:
        """`objects` as plain lists, which need no pandas."""
        table: Table = {key: [] for key in ("object", "id", "class", *MEASURES)}
        # Class by class, since numpy is slow along a short last axis.
        odds = np.moveaxis(self.logits, 2, 0).copy()
        odds -= odds.max(0)
        odds /= np.exp(odds, out=odds).sum(0)
        for index in classes_in(self.indices, object_classes(self.labels)):
            for key, values in measure(self.indices == index, odds[index], self.ground).items():
                table[key] += _rounded(values)
            table["id"] += [self.labels.ids[index]] * len(values)
            table["class"] += [self.labels.names[index]] * len(values)
        table["object"] = list(range(1, len(table["id"]) + 1))
        if self.grid and self.grid.on_earth:
            centres = np.transpose([table["centroid_x"], table["centroid_y"]])
            table["longitude"], table["latitude"] = self.grid.degrees(centres).T.tolist()
        return table

    @property
    def objects(self) -> DataFrame:
        """A row for each object, as in objects.csv."""
        from pandas import DataFrame

        return DataFrame(self.object_table)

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


def _rounded(values: Any) -> list[Any]:
    """To three decimals or seven digits, whichever is more: a unit may be of any size."""
    if values.dtype.kind == "f":
        scale = 10 ** np.maximum(3, 6 - np.log10(np.where(values > 0, values, 1)) // 1)
        values = np.rint(values * scale) / scale
    return values.tolist()
