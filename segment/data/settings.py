"""The `data` and `augment` keys. Checking them needs no slow import."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from segment.core.errors import UserError, require
from segment.core.keys import Auto, Key, Place, check_keys, defaults_of, keys_of, require_known
from segment.core.presets import preset
from segment.core.spelling import canonical

type Names = list[str] | dict[int, str]
"""Class names: of the ids in order, or by id."""
type Data = Annotated[
    Place | Sequence[Place] | Mapping[str, Any],
    Key("the data's folder, or the data.* keys", option="folder"),
]
type DataChanges = Annotated[
    Place | Mapping[str, Any] | None,
    Key("where the model's own data has moved to, or the data.* keys to change", option="shapes"),
]
type Augment = Annotated[
    str | Mapping[str, Any], Key("an augment= option, or its keys", option="default")
]


# fmt: off
@dataclass(frozen=True)
class Settings:
    """What the data is, and how it is split."""

    root: Annotated[Path, Key("the data's folder, or a list of sets to join by class name")]
    images: Annotated[str | None, Key(
        "the photos' folder, if it has no usual name; may be relative to root")] = None
    masks: Annotated[str | None, Key(
        "the masks' or annotations' folder, or one file of them; may be relative to root")] = None
    layout: Annotated[dict[str, Any] | None, Key(
        "{_target_: ...} of a function that lists a layout of your own")] = None
    unlabelled: Annotated[str | None, Key("a folder of further photos, with no labels")] = None
    negatives: Annotated[bool, Key(
        "photos with no annotation show only background, and are used")] = False
    sparse: Annotated[bool, Key(
        "what is not drawn is void, not background: for clicks, scribbles and samples")] = False

    classes: Annotated[Names | None, Key(
        "the ids' names in order, or {id: name}; default: the layout's, or the ids found")] = None
    colours: Annotated[list[tuple[int, int, int]] | None, Key(
        "one [r,g,b] a class, for RGB masks; default: the layout's file")] = None
    map: Annotated[dict[str, str] | None, Key(
        "{id or name: id, name or void}, to merge or void classes")] = None
    keep: Annotated[list[str] | None, Key(
        "keep these classes against background, on the images that show them")] = None
    ignore_index: Annotated[int | Auto | None, Key(
        "the void id, or null for none; auto is 255, unless masks are 0 and 255")] = "auto"
    binary: Annotated[bool, Key("every id but 0 is foreground")] = False
    encoding: Annotated[
        Literal["auto", "ids", "greys", "colours", "nonzero", "threshold", "alpha"],
        Key("of the masks: ids, greys, colours, nonzero, threshold or alpha")] = "auto"
    field: Annotated[str | None, Key("the attribute of a scene's shapes that has the class")] = None

    bands: Annotated[list[int] | None, Key("those to use, counted from 1; default: all", 1)] = None
    black: Annotated[float | Auto, Key(
        "the value that is black in images of more than 8 bits; auto is each band's own")] = "auto"
    white: Annotated[float | Auto, Key("the same for white; alone, it makes 0 black")] = "auto"
    exif: Annotated[bool, Key("turn photos upright as viewers do")] = True

    train_split: Annotated[str | None, Key(
        "a split's name or a list file; default: the data's own, or automatic")] = None
    val_split: Annotated[str | None, Key("the same, or auto to split the data anew")] = None
    val_ratio: Annotated[float, Key("of the automatic split", 0, 1, strictly=True)] = 0.1
    split_seed: Annotated[int, Key("of the automatic split", least=0)] = 0
    folds: Annotated[int | None, Key("split into this many folds", least=2)] = None
    fold: Annotated[int, Key("the fold to validate on, from 0", least=0)] = 0
    group: Annotated[str | None, Key(
        "a regular expression: paths in which it finds the same text stay on one side")] = None
    # fmt: on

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
        check_keys(cls, given, "data.")
        return cls(**given)

    def __post_init__(self) -> None:
        require(
            not self.folds or self.val_split in (None, "auto"),
            "Give data.folds or data.val_split, not both.",
        )
        require(
            self.fold < (self.folds or 1),
            f"data.fold={self.fold} needs data.folds={self.fold + 1} or more: folds count from 0.",
        )


# fmt: off
@dataclass
class Loading:
    """The `data` keys that say how samples reach the network."""

    size: Annotated[tuple[int, int] | Auto, Key(
        "the [height,width] that the network trains on", least=8)] = "auto"
    resize: Annotated[Literal["auto", "scale", "stretch", "native"], Key(
        "how an image is brought to that size; auto is native for a scene, else scale")] = "auto"
    zoom: Annotated[float | Auto, Key(
        "enlarges the photo against that size; auto is higher for finer masks", least=0.1)] = "auto"
    batch_size: Annotated[int | Auto, Key("for each device; auto is the model's", least=1)] = "auto"
    workers: Annotated[int | Auto, Key("loader processes; auto is 0 on a CPU", least=0)] = "auto"
    cache_gb: Annotated[float, Key("of decoded images kept in memory", least=0)] = 2


@dataclass(frozen=True, eq=False)
class AugmentSettings:
    scale: Annotated[tuple[float, float], Key("the range of magnifications", 0.01)] = (1.0, 1.0)
    scale_probability: Annotated[float, Key("the share of the samples that get one", 0, 1)] = 1.0
    aspect: Annotated[float, Key(
        "the most by which one side is stretched against the other", least=1)] = 1.0
    area: Annotated[tuple[float, float] | None, Key(
        "in place of scale: a random resized crop of [least,most] of the area", 0.01, 1)] = None
    focus: Annotated[float, Key(
        "the share of the windows placed on a class, the rare as often as the common", 0, 1)] = 0.0
    rotate: Annotated[float, Key("degrees, either way", least=0)] = 0
    shear: Annotated[float, Key("degrees, either way", least=0)] = 0
    horizontal_flip: Annotated[float | Auto, Key(
        "its probability; auto is 0.5, or 0 where classes are left and right", 0, 1)] = 0.0
    vertical_flip: Annotated[float, Key("its probability", 0, 1)] = 0.0
    colour: Annotated[float, Key("the most by which brightness and contrast change", 0, 1)] = 0.0
    transforms: Annotated[Sequence[Any], Key(
        "more of albumentations', as in [{_target_:albumentations.Blur,p:0.5}]")] = ()
# fmt: on


LOADER_KEYS = [key.name for key in keys_of(Loading)]


def data_defaults() -> dict[str, Any]:
    return defaults_of(Settings, Loading) | {"root": None}


def data_config(data: Any, stored: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A folder or some `data` keys, over a model's `stored` ones. A whole config replaces those."""
    given = dict(data) if isinstance(data, Mapping) else {} if data is None else {"root": data}
    given = {key: fspath(v) if isinstance(v, PathLike) else v for key, v in given.items()}
    if given.keys() >= (defaults := data_defaults()).keys():
        return given
    require_known(given, [*defaults, *(stored or ())])
    return dict(stored or defaults) | given


def augment_config(augment: str | Mapping[str, Any]) -> dict[str, Any]:
    config = preset("augment", augment) if isinstance(augment, str) else dict(augment)
    require_known(config, list(defaults := defaults_of(AugmentSettings)))
    check_keys(AugmentSettings, config, "augment.")
    return defaults | config


def _name(typed: object) -> str:
    return canonical(str(typed))


def _names(value: Any) -> Names:
    if isinstance(value, Mapping):
        return {int(key): _name(name) for key, name in value.items()}
    if not isinstance(value, list | tuple):
        raise TypeError
    return list(map(_name, value))


def parse_colour(channels: Any) -> tuple[int, int, int]:
    red, green, blue = bytes(map(int, channels))  # which refuses what is not 0..255
    return red, green, blue


def _map(value: Any) -> dict[str, str]:
    return {_name(key): "void" if to is None else _name(to) for key, to in value.items()}


_FORMS: dict[str, tuple[Any, str]] = {
    "root": (Path, "path/to/data"),
    "images": (str, "photos"),
    "masks": (str, "labels"),
    "unlabelled": (str, "more_photos"),
    "layout": (lambda spec: {**spec, "_target_": spec["_target_"]}, "{_target_:module.function}"),
    "classes": (_names, "[background,cat,dog]"),
    "colours": (lambda table: list(map(parse_colour, table)), "[[0,0,0],[255,0,0]]"),
    "map": (_map, "{2:1,3:void}"),
    "keep": (lambda kept: list(map(_name, kept if isinstance(kept, list) else [kept])), "[cat]"),
    "train_split": (str, "train.txt"),
    "val_split": (str, "val.txt"),
    "group": (lambda pattern: re.compile(str(pattern)).pattern, "patient[0-9]+"),
}
"""How each key's typed value is brought to its type, and an example of it."""
