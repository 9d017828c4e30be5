"""Sorting a command line into Hydra's flags and the keys, in whatever order they were typed."""

import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

from hydra._internal.utils import get_args_parser

from segment.core.errors import UserError

_MAIN_PATHS = {
    "evaluate": "checkpoint",
    "export": "checkpoint",
    "predict": "input",
    "compare": "runs",
}


@dataclass(frozen=True)
class Arguments:
    overrides: list[str]
    flags: list[str]
    sweep: bool
    help: bool
    config_dir: Path | None

    @classmethod
    def of(cls, command: str) -> Self:
        """Those of this process."""
        typed = sys.argv[1:]
        if "--version" in typed:
            print(f"segment {version('segment')}")
            sys.exit()
        parsed, unknown = get_args_parser().parse_known_intermixed_args(typed)
        for flag in unknown:
            key, _, value = flag.lstrip("-").partition("=")
            example = f"{key.replace('-', '_')}={value or 'VALUE'}"
            raise UserError(f"There is no flag {flag}. Keys are written as {example}; see --help.")
        for word in parsed.overrides:
            if "=" not in word and not word.startswith("~"):
                example = f"{_MAIN_PATHS.get(command, 'data.root')}={word}"
                raise UserError(
                    f"{word} is not written as key=value, such as {example}. "
                    "Put quotes around a value that has spaces."
                )
        return cls(
            parsed.overrides,
            [word for word in typed if word not in parsed.overrides],
            parsed.multirun or "hydra.mode=MULTIRUN" in typed,
            parsed.help,
            parsed.config_dir and Path(parsed.config_dir),
        )
