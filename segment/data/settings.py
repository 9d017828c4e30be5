"""The `data` config, checked. conf/data/folder.yaml says what each key means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self

from segment.core.errors import UserError, require, require_choice, require_number
from segment.core.labels import Colour

ENCODINGS = ("ids", "greys", "colours", "nonzero", "threshold", "alpha")

type Names = list[str] | dict[int, str]
"""Class names: of the ids in order, or by id."""


@dataclass(frozen=True)
class Settings:
    root: Path
    images: str | None = None
    masks: str | None = None
    layout: dict[str, Any] | None = None
    negatives: bool = False
    sparse: bool = False
    classes: Names | None = None
    colours: list[Colour] | None = None
    map: dict[str, str] | None = None
    keep: list[str] | None = None
    ignore_index: int | Literal["auto"] | None = "auto"
    binary: bool = False
    encoding: str = "auto"
    white: int | Literal["auto"] = "auto"
    exif: bool = True
    train_split: str | None = None
    val_split: str | None = None
    val_ratio: float = 0.1
    split_seed: int = 0
    folds: int | None = None
    fold: int = 0
    group: str | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        """`config` has its root already, and may hold other keys, such as the loader's."""
        given = {key.name: config[key.name] for key in fields(cls) if key.name in config}
        for key, (convert, example) in _FORMS.items():
            try:
                if given.get(key) is not None:
                    given[key] = convert(given[key])
            except (TypeError, ValueError, AttributeError, KeyError, re.error) as error:
                raise UserError(
                    f"data.{key}={given[key]} is not valid. An example: 'data.{key}={example}'"
                ) from error
        return cls(**given)

    def __post_init__(self) -> None:
        require_choice("data.encoding", self.encoding, ("auto", *ENCODINGS))
        for key in ("negatives", "sparse", "binary", "exif"):
            require(isinstance(getattr(self, key), bool), f"data.{key} is true or false.")
        if self.ignore_index not in ("auto", None):
            require_number("data.ignore_index", self.ignore_index, -(2**31), whole=True)
        if self.white != "auto":
            require_number("data.white", self.white, 1, whole=True)
        require_number("data.split_seed", self.split_seed, 0, whole=True)
        require(
            isinstance(self.val_ratio, float) and 0 < self.val_ratio < 1,
            f"data.val_ratio={self.val_ratio} is not valid: give a share between 0 and 1.",
        )
        if self.folds is not None:
            require_number("data.folds", self.folds, 2, whole=True)
            require(
                self.val_split in (None, "auto"), "Give data.folds or data.val_split, not both."
            )
        require_number("data.fold", self.fold, 0, whole=True)
        require(
            self.fold < (self.folds or 1),
            f"data.fold={self.fold} needs data.folds={self.fold + 1} or more: folds count from 0.",
        )


def _names(value: Any) -> Names:
    if isinstance(value, Mapping):
        return {int(key): str(name) for key, name in value.items()}
    if not isinstance(value, list | tuple):
        raise TypeError
    return list(map(str, value))


def parse_colour(channels: Any) -> Colour:
    red, green, blue = bytes(map(int, channels))  # which refuses what is not 0..255
    return red, green, blue


def _map(value: Any) -> dict[str, str]:
    return {str(key): "void" if to is None else str(to) for key, to in value.items()}


_FORMS: dict[str, tuple[Any, str]] = {
    "root": (Path, "path/to/data"),
    "images": (str, "photos"),
    "masks": (str, "labels"),
    "layout": (lambda spec: {**spec, "_target_": spec["_target_"]}, "{_target_:module.function}"),
    "classes": (_names, "[background,cat,dog]"),
    "colours": (lambda table: list(map(parse_colour, table)), "[[0,0,0],[255,0,0]]"),
    "map": (_map, "{2:1,3:void}"),
    "keep": (lambda kept: list(map(str, kept if isinstance(kept, list) else [kept])), "[cat]"),
    "train_split": (str, "train.txt"),
    "val_split": (str, "val.txt"),
    "group": (lambda pattern: re.compile(str(pattern)).pattern, "patient[0-9]+"),
}
"""How each key's typed value is brought to its type, and an example of it."""
