"""A key is declared once, as an annotated argument or field with its type, default and help.

The command line, `--help` and the checks all follow from that.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from inspect import signature
from math import inf
from os import PathLike
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

from segment.core.errors import UserError, choices, require

REQUIRED = "???"

type Auto = Literal["auto"]
type Place = str | PathLike[str]
type Output = Annotated[
    Place | None, Key("the folder to write to; default: a new one under outputs/")
]
type Trust = Annotated[bool, Key("allow a model or run that names code from outside segment")]


@dataclass(frozen=True)
class Key:
    help: str
    least: float = -inf
    most: float = inf
    strictly: bool = False
    """Whether `least` and `most` themselves are refused."""
    name: str = ""
    """On the command line, where it differs from the argument's."""
    option: str | None = None
    """For a config group: the option that the command line takes by default."""
    argument: str = ""
    kind: Any = Any
    default: Any = REQUIRED

    def check(self, value: Any, prefix: str = "") -> None:
        if self._fits(value, self.kind):
            return
        shown = value if isinstance(value, str | PathLike) else repr(value)  # as np.int64(1)
        said = f"{prefix}{self.name}={shown} is not valid"
        if get_origin(kind := _plain(self.kind)) is Literal:
            raise UserError(f"{said}. {choices(value, get_args(kind))}")
        *others, last = dict.fromkeys(self._forms(kind))
        forms = f"{', '.join(others)}{' or ' * bool(others)}{last}"
        raise UserError(f"{said}: give {forms}.\n  {prefix}{self.name}: {self.help}")

    def _fits(self, value: Any, kind: Any) -> bool:
        kind = _plain(kind)
        origin, inner = get_origin(kind) or kind, get_args(kind)
        if origin is Union:
            return any(self._fits(value, part) for part in inner)
        if origin is Literal:
            return value in inner
        if origin in (int, float):
            within = type(value) in (int, origin) or (origin is float and isinstance(value, float))
            within = within and self.least <= value <= self.most
            return within and not (self.strictly and value in (self.least, self.most))
        if origin in (list, tuple, Sequence):
            sized = isinstance(value, list | tuple) and (
                origin is not tuple or len(value) == len(inner)
            )
            return sized and all(self._fits(part, inner[0]) for part in value)
        return origin is Any or isinstance(value, origin)

    def _forms(self, kind: Any) -> Iterator[str]:
        kind = _plain(kind)
        origin, inner = get_origin(kind) or kind, get_args(kind)
        if origin is Union:
            yield from (form for part in inner for form in self._forms(part))
        elif origin is Literal:
            yield from inner
        elif origin in (int, float):
            words = ("above", "below") if self.strictly else ("of at least", "at most")
            ends = zip(words, (self.least, self.most), strict=True)
            bounds = " and ".join(f"{word} {end:g}" for word, end in ends if abs(end) < inf)
            yield f"a {'whole ' * (origin is int)}number {bounds}".strip()
        elif origin in (list, tuple, Sequence):
            count = f" of {len(inner)}" * (origin is tuple)
            yield f"a list{count} (each {' or '.join(self._forms(inner[0]))})"
        else:
            words_for = {bool: "true or false", str: "text", PathLike: "a path", type(None): "null"}
            yield words_for.get(origin, "{key:value}")


def keys_of(target: Callable[..., Any]) -> list[Key]:
    """Those of a function or dataclass. `**more: Annotated[Any, Other]` takes in another's."""
    keys = []
    for name, parameter in signature(target).parameters.items():
        annotation = _plain(parameter.annotation)
        if get_origin(annotation) is Annotated:
            kind, key = get_args(annotation)
            if isinstance(key, Key):
                default = REQUIRED if parameter.default is parameter.empty else parameter.default
                keys.append(
                    replace(key, name=key.name or name, argument=name, kind=kind, default=default)
                )
            else:
                keys += keys_of(key)
    return keys


def defaults_of(*targets: Callable[..., Any]) -> dict[str, Any]:
    """As a config holds them."""
    config: dict[str, Any] = {}
    for key in (key for target in targets for key in keys_of(target) if not key.option):
        section, _, name = key.name.rpartition(".")
        value = list(key.default) if isinstance(key.default, tuple) else key.default
        (config.setdefault(section, {}) if section else config)[name] = value
    return config


def check_keys(target: Callable[..., Any], values: Mapping[str, Any], prefix: str = "") -> None:
    """`values` are by argument. Those that are no keys of `target` are left alone."""
    for key in keys_of(target):
        if key.argument in values:
            key.check(values[key.argument], prefix)


def require_known(names: Any, valid: Sequence[str]) -> None:
    for name in names:
        require(name in valid, f"There is no argument {name}. {choices(name, valid)}")


def checked[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Refuse a mistake in the arguments before anything slow begins."""

    @wraps(function)
    def call(*args: Arguments.args, **named: Arguments.kwargs) -> Result:
        require_known(named, [key.argument for key in keys_of(function)])
        check_keys(function, dict(zip(signature(function).parameters, args, strict=False)) | named)
        return function(*args, **named)

    return call


def _plain(kind: Any) -> Any:
    return _plain(kind.__value__) if isinstance(kind, TypeAliasType) else kind
