"""`train -m`: each trial runs in a process of its own, and a leaderboard ranks them."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from segment.cli import training_config
from segment.cli.arguments import Arguments
from segment.cli.command import Invocation
from segment.cli.isolation import run_apart
from segment.cli.overrides import key_of
from segment.cli.training import about
from segment.cli.trials import Sweep, swept
from segment.core.errors import UserError, require
from segment.core.files import read_json
from segment.core.installation import require_extra
from segment.core.model_files import find_model, has_checkpoint
from segment.core.outputs import claim
from segment.training.record import WRITES, RunRecord, write_config

PRESET_EXTRAS = {"sweep=optuna": "optuna", "sweep=slurm": "submitit"}


def sweep(arguments: Arguments) -> None:
    from segment.reports import leaderboard

    _check(arguments.overrides)
    with swept("train", trial, arguments, leaderboard.WRITES) as trials:
        print(f"\n{leaderboard.write_leaderboard(trials.folder, trials.folder)}")
    print(f"Wrote {trials.folder}: leaderboard.csv, report.html and a folder for each trial.")
    trials.require_no_failure()


def trial(trials: Sweep, invocation: Invocation) -> float:
    """Skip, resume or run one trial, and give its mIoU. A failure is noted and scores 0."""
    config, facts = training_config.new_config(invocation), about(invocation)
    folder = trials.begin(invocation, training_config.identity(config), _starts_from(config))
    begun = has_checkpoint(folder)
    config |= {"output": str(folder), "resume": str(folder) if begun else None}
    cause = run_apart(config, facts)
    if cause is None:
        return float(read_json(folder / "metrics.json")["miou"])
    record = RunRecord(folder)
    if record.content.get("status") != "finished":  # a finished trial fails if its data changed
        with suppress(UserError), claim(folder, "train", WRITES):  # a refusal was the cause
            record.update(**facts, status="failed", error=cause)
            write_config(folder, config)
    trials.note_failure(folder)
    return 0.0


def _check(typed: list[str]) -> None:
    require("resume" not in map(key_of, typed), "To resume a sweep, run it again into its output=.")
    require(
        int(os.environ.get("WORLD_SIZE", 1)) == 1,
        "Under torchrun every rank would run the whole sweep. Use -m with trainer.devices=N.",
    )
    for preset in PRESET_EXTRAS.keys() & typed:
        require_extra(PRESET_EXTRAS[preset], PRESET_EXTRAS[preset], preset)
    if "sweep=optuna" in typed:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)


def _starts_from(config: dict[str, Any]) -> list[tuple[int, int]]:
    """A trial that starts from other weights is another trial."""
    starts = filter(None, (config["init_from"], config["model"]["weights"]))
    files = [find_model(s) for s in starts if Path(s).is_file() or has_checkpoint(Path(s))]
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
