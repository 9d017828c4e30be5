"""Sorting a command line into Hydra's flags and the keys, in whatever order they were typed."""

import sys
from argparse import ArgumentParser
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

from segment.core.errors import UserError

_MAIN_PATHS = {"evaluate": "checkpoint", "export": "checkpoint", "compare": "runs"}
_MAIN_PATHS |= {"predict": "input", "suggest": "input"}
_SWITCHES = "--help -h,--multirun -m,--hydra-help,--resolve,--run -r,--shell-completion -sc"
_VALUED = "--cfg -c,--package -p,--config-path -cp,--config-name -cn,--config-dir -cd,--info -i"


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
        typed, parser = sys.argv[1:], ArgumentParser(add_help=False)
        parser.add_argument("overrides", nargs="*")
        parser.add_argument("--version", action="version", version=f"segment {version('segment')}")
        for names in _SWITCHES.split(","):
            parser.add_argument(*names.split(), action="store_true")
        for names in _VALUED.split(","):
            parser.add_argument(*names.split(), nargs="?")
        parsed, unknown = parser.parse_known_intermixed_args(typed)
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
