"""A layout says where a data set's photos and masks are. This is all that it has to return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segment.core.images import Part
from segment.core.labels import Colour
from segment.data.settings import Names

UNLABELLED = -1
"""The id of void among the user's ids, where 255 may be a class."""


class Pair(NamedTuple):
    name: str
    """Unique in the data set, and what a split list calls it."""
    photo: Path | str
    mask: Path | str | None
    """None for a photo with no annotation."""
    split: str | None = None
    read: Callable[[Path], np.ndarray] | None = None
    """From the `mask` file to HxW ids, if it is not an image. It must be picklable."""
    bands: tuple[str, ...] = ()
    """Further files that each hold more bands of the photo."""
    predicted: bool = False
    """Whether the annotation is a model's, and nobody has changed it."""
    part: Part = None
    """The slice or window of the photo's file, if not all of it."""
    group: str | None = None
    """Pairs of one group stay on one side of a split."""


@dataclass(frozen=True)
class Listing:
    pairs: list[Pair]
    classes: Names = field(default_factory=dict)
    colours: dict[int, Colour] = field(default_factory=dict)
    sparse: bool = False
    """Whether its readers leave void what is not drawn."""
    numbered: bool = False
    """Whether it gave ids to named labels itself, and has heeded data.classes in doing so."""

    @cached_property
    def names(self) -> dict[int, str]:
        return by_id(self.classes)


def by_id(names: Names) -> dict[int, str]:
    return dict(sorted(names.items()) if isinstance(names, dict) else enumerate(names))


def is_background(name: str) -> bool:
    return name.strip("_").lower() in ("background", "bg")
