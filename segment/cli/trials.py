"""`-m` for any command: Hydra proposes the trials, and each gets a folder of its own."""

import re
import shlex
import sys
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path, PurePath
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override

from segment.cli.arguments import Arguments
from segment.cli.command import Invocation, launch
from segment.cli.mistakes import explained
from segment.cli.overrides import key_of, quote
from segment.core.errors import UserError, require
from segment.core.files import digest
from segment.core.ledger import STATE
from segment.core.outputs import claim, written_by_library

HYDRA_WRITES = ("multirun.yaml", "optimization_results.yaml")


@dataclass(frozen=True)
class Sweep:
    """What a trial needs of its sweep. A launcher may take it to another machine."""

    folder: Path
    fixed: frozenset[str]
    total: int
    tally: Path

    def begin(self, invocation: Invocation, *identity: Any) -> Path:
        """Announce a trial, and give its folder. The name ends in a digest of `identity`, by which
        any later sweep finds the same trial."""
        keys = dict.fromkeys(map(key_of, invocation.overrides))
        varied = (key for key in keys if key not in self.fixed and not key.startswith("hydra"))
        words = "_".join(f"{k.rpartition('.')[2]}-{_brief(invocation.value(k))}" for k in varied)
        name, end = re.sub(r"[^\w.-]+", "-", words)[:60] or "trial", digest(*identity)[:8]
        parent = self.folder.absolute()
        folder = next(parent.glob(f"*_{end}"), parent / f"{name}_{end}")
        hydra = HydraConfig.get()
        total = dict(hydra.sweeper).get("n_trials", self.total)
        of_all = f" of {total}" if total else ""
        print(f"\nTrial {int(hydra.job.num) + 1}{of_all}: {folder.name}", flush=True)
        return folder

    def note_failure(self, folder: Path) -> None:
        with self.tally.open("a", encoding="utf-8") as file:
            file.write(f"{folder.name}\n")

    def require_no_failure(self) -> None:
        failures = self.tally.read_text("utf-8").split() if self.tally.exists() else []
        self.tally.unlink(missing_ok=True)
        require(not failures, f"These trials failed: {', '.join(failures)}.")


@contextmanager
def swept(
    command: str, trial: Callable[..., float], arguments: Arguments, writes: Sequence[str] = ()
) -> Generator[Sweep]:
    """Call `trial(sweep, invocation)` for each trial, and go on holding the sweep's folder."""
    typed = arguments.overrides
    with explained():
        parsed = OverridesParser.create().parse_overrides([quote(o, sweep=True) for o in typed])
    fixed = {o.key_or_group: o.value() for o in parsed if not o.is_sweep_override()}
    output = str(fixed["output"]) if fixed.get("output") else None
    require(
        ("output" in fixed or "output" not in map(key_of, typed)) and "${" not in (output or ""),
        "With -m, give one plain output=. Each trial gets a folder of its own in it.",
    )
    with claim(output, "sweep", [*HYDRA_WRITES, *writes]) as folder:
        tally = (folder / STATE / f"failures-{time.time_ns()}").absolute()
        sweep = Sweep(folder, frozenset({*fixed, "output"}), _count(parsed), tally)
        into_folder = replace(arguments, overrides=[*typed, f"output={folder.absolute()}"])
        try:
            with written_by_library(folder, HYDRA_WRITES):
                launch(command, partial(trial, sweep), into_folder)
        except SystemExit as stop:
            if isinstance(stop.code, str):  # the claim takes back what a refused command made
                raise UserError(stop.code.removeprefix("Error: ")) from None
            if stop.code == 130:
                print(f"To continue the sweep, run it again with {shlex.quote(f'output={folder}')}")
            raise
        yield sweep


def sweep_command(command: str, task: Callable[[Invocation], Any], arguments: Arguments) -> None:
    """A trial that is refused stops no other."""

    def trial(sweep: Sweep, invocation: Invocation) -> float:
        folder = sweep.begin(invocation, command, invocation.config | {"output": None})
        try:
            task(replace(invocation, config=invocation.config | {"output": str(folder)}))
        except UserError as mistake:
            print(f"Error: {mistake}", file=sys.stderr)
            sweep.note_failure(folder)
        return 0.0

    with swept(command, trial, arguments) as sweep:
        sweep.require_no_failure()
    print(f"\nWrote {sweep.folder}: a folder for each trial.")


def _count(overrides: list[Override]) -> int:
    """How many trials a plain sweep has; 0 where only Hydra can tell."""
    lists = [override for override in overrides if override.is_sweep_override()]
    if not lists or any(o.is_interval_sweep() or isinstance(o.value(), Glob) for o in lists):
        return 0
    return prod(len(list(override.sweep_iterator())) for override in lists)


def _brief(value: Any) -> str:
    """Paths differ at their end."""
    return f"{value:.3g}" if isinstance(value, float) else "-".join(PurePath(str(value)).parts[-2:])
