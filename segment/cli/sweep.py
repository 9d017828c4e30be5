"""`-m`: Hydra proposes the trials, and each runs in a process and a folder of its own."""

import os
import re
import time
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override

from segment.cli import training_config
from segment.cli.arguments import Arguments
from segment.cli.command import Invocation, run
from segment.cli.isolation import run_apart
from segment.cli.mistakes import explained
from segment.cli.overrides import key_of, quote
from segment.cli.training import about
from segment.core.errors import require
from segment.core.files import digest, read_json
from segment.core.installation import require_extra
from segment.core.model_files import find_model, has_checkpoint
from segment.core.outputs import claim
from segment.training.record import WRITES, RunRecord, write_config

HYDRA_WRITES = ("multirun.yaml", "optimization_results.yaml")
PRESET_EXTRAS = {"sweep=optuna": "optuna", "sweep=slurm": "submitit"}


def sweep(arguments: Arguments) -> None:
    from segment.reports import leaderboard

    typed = arguments.overrides
    _check(typed)
    with explained():
        parsed = OverridesParser.create().parse_overrides([quote(o, sweep=True) for o in typed])
    fixed = {o.key_or_group: o.value() for o in parsed if not o.is_sweep_override()}
    output = str(fixed["output"]) if fixed.get("output") else None
    with claim(output, "sweep", [*HYDRA_WRITES, *leaderboard.WRITES]) as folder:
        tally = (folder / ".segment" / f"failures-{time.time_ns()}").absolute()
        task = partial(trial, fixed={*fixed, "output"}, tally=tally, total=_trials(parsed))
        into_folder = replace(arguments, overrides=[*typed, f"output={folder.absolute()}"])
        try:
            run("train", task, into_folder)
        except SystemExit as stop:
            if stop.code == 130:
                print(f"To continue the sweep, run it again with output={folder}.")
            raise
        failures = tally.read_text("utf-8") if tally.exists() else ""
        tally.unlink(missing_ok=True)
        print(f"\n{leaderboard.write_leaderboard(folder, folder)}")
        print(f"Wrote {folder}: leaderboard.csv, report.html and a folder for each trial.")
        require(not failures, f"These trials failed: {', '.join(failures.split())}.")


def trial(invocation: Invocation, fixed: set[str], tally: Path, total: int) -> float:
    """Skip, resume or run one trial, and give its mIoU. A failure is noted and scores 0."""
    config, facts = training_config.new_config(invocation), about(invocation)
    varied = {key: value for key, value in facts["changes"].items() if key not in fixed}
    folder = _trial_folder(config, varied)
    hydra = HydraConfig.get()
    total = dict(hydra.sweeper).get("n_trials", total)
    of_all = f" of {total}" if total else ""
    print(f"\nTrial {int(hydra.job.num) + 1}{of_all}: {folder.name}", flush=True)
    begun = has_checkpoint(folder)
    config |= {"output": str(folder), "resume": str(folder) if begun else None}
    cause = run_apart(config, facts)
    if cause is None:
        return float(read_json(folder / "metrics.json")["miou"])
    record = RunRecord(folder)
    if record.content.get("status") != "finished":  # a finished trial fails if its data changed
        with claim(folder, "train", WRITES):
            record.update(**facts, status="failed", error=cause)
            write_config(folder, config)
    with tally.open("a", encoding="utf-8") as file:  # a launcher may run trials on other machines
        file.write(f"{folder.name}\n")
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


def _trials(overrides: list[Override]) -> int:
    """How many a plain sweep has; 0 where only Hydra can tell."""
    swept = [override for override in overrides if override.is_sweep_override()]
    if not swept or any(o.is_interval_sweep() or isinstance(o.value(), Glob) for o in swept):
        return 0
    return prod(len(list(override.sweep_iterator())) for override in swept)


def _trial_folder(config: dict[str, Any], varied: dict[str, Any]) -> Path:
    """Its name ends in a digest of the config, by which any later sweep finds the same trial."""
    sweep_folder, starts_from = Path(config["output"]), []
    for start in filter(None, (config["init_from"], config["model"]["weights"])):
        if Path(start).is_file() or has_checkpoint(Path(start)):
            status = find_model(start).stat()
            starts_from.append((status.st_size, status.st_mtime_ns))
    identity = digest(config | {"output": None}, starts_from)[:8]
    words = "_".join(
        f"{key.rpartition('.')[2]}-{f'{value:.3g}' if isinstance(value, float) else value}"
        for key, value in varied.items()
    )
    name = re.sub(r"[^\w.-]+", "-", words)[:60] or "trial"
    return next(sweep_folder.glob(f"*_{identity}"), sweep_folder / f"{name}_{identity}")
