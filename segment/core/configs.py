"""Plain configs: their dotted keys, and building what they name with `_target_`."""

from annotationlib import Format
from collections.abc import Iterator, Mapping
from inspect import signature
from pkgutil import resolve_name
from typing import Any

from segment.core.errors import UserError


def dotted(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def resolve(name: str) -> Any:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import {name}: {error}. Install it, or put its folder on PYTHONPATH."
        ) from error


def build(spec: Mapping[str, Any], *args: Any, **extra: Any) -> Any:
    """Call the function or class that `spec` names, with its other keys as arguments.

    This imports and runs code, so the caller must trust `spec`.
    """
    arguments = {**spec, **extra}
    name = arguments.pop("_target_")
    target = resolve(name)
    # Annotations may name what their module imports only for type checkers.
    takes = signature(target, annotation_format=Format.FORWARDREF)
    try:
        takes.bind(*args, **arguments)
    except TypeError as error:
        raise UserError(f"{name}: {error}. It takes {', '.join(takes.parameters)}.") from error
    return target(*args, **arguments)
