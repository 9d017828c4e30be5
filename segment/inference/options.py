"""The settings of a predictor, checked before any model is loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log
from typing import Any, Self

from segment.core.errors import require, require_choice, require_number

MAX_SCALE = 4


@dataclass(frozen=True)
class Options:
    flip: bool = False
    scales: Sequence[float] = (1.0,)
    tile: Sequence[int] | int | str | None = "auto"
    """A tile's size in the image's pixels. `auto` tiles for models trained at native scale."""
    overlap: float = 0.25
    threshold: float | None = None
    """The probability past which the second of two classes wins."""
    batch_size: int | str = "auto"

    def __post_init__(self) -> None:
        require_choice("tta.flip", str(self.flip).lower(), ["true", "false"])
        require(
            isinstance(self.scales, list | tuple)
            and self.scales
            and all(_is_number(scale) and 0 < scale <= MAX_SCALE for scale in self.scales),
            f"tta.scales={self.scales} is not valid: give a list of factors above 0 and up to "
            f"{MAX_SCALE}, such as [0.75,1,1.25].",
        )
        if self.tile not in ("auto", None):
            sides = self.tile if isinstance(self.tile, list | tuple) else [self.tile] * 2
            require(
                len(sides) == 2 and all(isinstance(side, int) and side >= 16 for side in sides),
                f"tile.size={self.tile} is not valid: give auto, null, or a side or "
                "[height,width] of at least 16 pixels.",
            )
        require(
            _is_number(self.overlap) and 0 <= self.overlap <= 0.75,
            f"tile.overlap={self.overlap} is not valid: give a share of the tile from 0 to 0.75.",
        )
        require(
            self.threshold is None or (_is_number(self.threshold) and 0 < self.threshold < 1),
            f"threshold={self.threshold} is not valid: give a probability between 0 and 1.",
        )
        if self.batch_size != "auto":
            require_number("batch_size", self.batch_size, 1, whole=True)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        tta, tile = config["tta"], config["tile"]
        require(isinstance(tta, Mapping), "Give tta.flip= or tta.scales=, not tta=.")
        require(isinstance(tile, Mapping), "Give tile.size= or tile.overlap=, not tile=.")
        return cls(
            tta["flip"],
            tta["scales"],
            tile["size"],
            tile["overlap"],
            config["threshold"],
            config["batch_size"],
        )

    @property
    def margin(self) -> float:
        """The threshold as a difference of logits."""
        return 0.0 if self.threshold is None else log(self.threshold / (1 - self.threshold))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
