"""The classes of a task: the only source of their count, names and colours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from segment.core.errors import require
from segment.core.spelling import canonical

VOID = 255
"""In memory, a mask holds class indices 0..n-1 as uint8, and this where nothing is labelled."""
MAX_CLASSES = VOID

type Colour = tuple[int, int, int]


def voc_colour(index: int) -> Colour:
    """PASCAL VOC's palette: the index's bits are dealt to red, green and blue, highest first."""
    red, green, blue = (
        sum((index >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(8))
        for channel in range(3)
    )
    return red, green, blue


@dataclass(frozen=True)
class Labels:
    """Class `i` of the network is called `names[i]`, and is `ids[i]` in the user's own files."""

    names: tuple[str, ...]
    ids: tuple[int, ...]
    colours: tuple[Colour, ...]

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        ids: Sequence[int] | None = None,
        colours: Sequence[Sequence[int]] | None = None,
    ) -> Self:
        require(
            len(names) <= MAX_CLASSES,
            f"{len(names)} classes are past the limit of {MAX_CLASSES}. "
            "Merge some with data.map, or choose some with data.keep.",
        )
        indices = range(len(names))
        table = [voc_colour(index) for index in indices] if colours is None else colours
        return cls(
            tuple(map(str, names)),
            tuple(map(int, indices if ids is None else ids)),
            tuple((int(red), int(green), int(blue)) for red, green, blue in table),
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls.of([*map(canonical, stored["names"])], stored["ids"], stored["colours"])

    def __len__(self) -> int:
        return len(self.names)

    def id_table(self) -> np.ndarray:
        """From class index to the user's id. Void is the top of the type that holds them."""
        kind = np.promote_types(np.min_scalar_type(max(self.ids) + 1), np.uint8)
        table = np.full(VOID + 1, np.iinfo(kind).max, kind)
        table[: len(self)] = self.ids
        return table

    def palette(self) -> np.ndarray:
        """A 256x3 table from class index to colour, with VOC's cream for void."""
        table = np.zeros((256, 3), np.uint8)
        table[: len(self)] = self.colours
        table[VOID] = voc_colour(VOID)
        return table
