"""The error that users can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in the user's input. Commands print its message, without a traceback."""


class InUse(UserError):
    """A file that cannot be replaced or deleted: Windows lets a program lock those it has open."""

    @classmethod
    def of(cls, path: object) -> InUse:
        return cls(
            f"Cannot replace {path}: it is open in another program, such as Excel, or read-only. "
            "Close it, and run the command again."
        )


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def choices(typed: object, valid: Iterable[str]) -> str:
    """Say what could stand in place of `typed`."""
    valid = list(valid)
    guess = "".join(f"Did you mean {near}? " for near in get_close_matches(str(typed), valid, 1))
    return f"{guess}Valid choices: {', '.join(valid)}."


def require_choice(key: str, value: object, valid: Iterable[str]) -> None:
    valid = list(valid)
    require(value in valid, f"{key}={value} is not valid. {choices(value, valid)}")


def require_number(key: str, value: object, least: float, *, whole: bool = False) -> None:
    kind = "a whole number" if whole else "a number"
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    valid = is_number and value >= least and (isinstance(value, int) or not whole)  # type: ignore[operator]
    require(valid, f"{key}={value} is not valid: give {kind} of at least {least:g}.")
