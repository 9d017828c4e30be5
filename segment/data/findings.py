"""What an audit has to say: everything at once, not the first fault alone."""

import logging
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from segment.core.errors import UserError

_MOST_PRINTED = 40


class Finding(NamedTuple):
    message: str
    cases: tuple[str, ...] = ()
    """The files, lines or classes that it is about."""

    def text(self, limit: int | None = None) -> str:
        lines = [self.message, *self.cases[:limit]]
        if hidden := len(self.cases) + 1 - len(lines):
            lines.append(f"... and {hidden} more, which segment.check lists")
        return "\n  ".join(lines)


class Refusal(UserError):
    """A finding that the audit cannot go on from."""

    def __init__(self, message: str, cases: Iterable[str] = ()) -> None:
        self.finding = Finding(message, tuple(cases))
        super().__init__(self.finding.text(limit=_MOST_PRINTED))


@dataclass
class Findings:
    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)

    def error(self, message: str, cases: Iterable[str] | None = None) -> None:
        """Note an error; given `cases`, only if there are some."""
        self.errors += _finding(message, cases)

    def warn(self, message: str, cases: Iterable[str] | None = None) -> None:
        """Note a warning; given `cases`, only if there are some."""
        self.warnings += _finding(message, cases)

    @contextmanager
    def collecting(self) -> Generator[None]:
        """A mistake ends the block, and joins the errors."""
        try:
            yield
        except UserError as error:
            self.errors.append(error.finding if isinstance(error, Refusal) else Finding(str(error)))

    def log_warnings(self) -> None:
        for warning in self.warnings:
            logging.getLogger(__name__).warning("Warning: %s", warning.text(limit=5))

    def raise_errors(self) -> None:
        if self.errors:
            raise UserError("\n".join(error.text(limit=_MOST_PRINTED) for error in self.errors))


def _finding(message: str, cases: Iterable[str] | None) -> list[Finding]:
    if cases is None:
        return [Finding(message)]
    listed = tuple(cases)
    return [Finding(message, listed)] if listed else []
