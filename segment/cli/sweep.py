"""`train -m`: each trial runs in a process of its own, and a leaderboard ranks them."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from segment.cli import training_config
from segment.cli.arguments import Arguments
from segment.cli.command import Invocation
from segment.cli.mistakes import exit_on_mistake
from segment.cli.overrides import key_of
from segment.cli.training import about, train_config
from segment.cli.trials import Sweep, swept
from segment.core.errors import UserError, require
from segment.core.files import read_json
from segment.core.installation import require_extra
from segment.core.migration import later_keys
from segment.core.model_files import has_checkpoint
from segment.core.outputs import claim
from segment.core.process import (
    child_context,
    end_with_parent,
    preload_in_children,
    tune_process,
)
from segment.core.progress import showing_log, waiting
from segment.training.record import WRITES, RunRecord, starting_weights, write_config
from segment.training.signals import passed_to_children

PRESET_EXTRAS = {"sweep=optuna": "optuna", "sweep=slurm": "submitit"}


def sweep_training(arguments: Arguments) -> None:
    from segment.reports import leaderboard

    _check(arguments.overrides)
    with swept("train", trial, arguments, leaderboard.WRITES) as trials:
        print(f"\n{leaderboard.write_leaderboard(trials.folder, trials.folder)}")
    print(f"Wrote {trials.folder}: leaderboard.csv, report.html and a folder for each trial.")
    trials.require_no_failure()


def trial(trials: Sweep, invocation: Invocation) -> float:
    """Skip, resume or run one trial, and give its mIoU. A failure is noted and scores 0."""
    config, facts = training_config.new_config(invocation), about(invocation)
    folder = trials.begin(invocation, *_identity(config, invocation))
    begun = has_checkpoint(folder)
    config |= {"output": str(folder), "resume": str(folder) if begun else None}
    cause = _run_apart(config, facts)
    if cause is None:
        return float(read_json(folder / "metrics.json")["miou"])
    record = RunRecord(folder)
    if record.content.get("status") != "finished":  # a finished trial fails if its data changed
        with suppress(UserError), claim(folder, "train", WRITES):  # a refusal was the cause
            record.update(**facts, status="failed", error=cause)
            write_config(folder, config)
    trials.note_failure(folder)
    return 0.0


def _identity(config: dict[str, Any], invocation: Invocation) -> tuple[dict[str, Any], Any]:
    """What a trial is known by: its config, and the content of the weights that it starts from.

    Defaults that came after 0.2.0 are left out, so that a sweep of that release is continued.
    """

    def without(own: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
        return {
            key: without(value, later[key]) if key in ("data", "augment", "model") else value
            for key, value in own.items()
            if key not in later or value != later[key]
        }

    known = without(config, later_keys(config))
    is_scene = Path(config["data"]["images"] or "").is_file()
    is_plain = config["model"]["_target_"] != "auto" and not is_scene  # else auto may mean native
    if config["data"]["resize"] == "auto" and is_plain and not invocation.typed("data.resize"):
        known["data"]["resize"] = "scale"
    return known | {"output": None}, starting_weights(config) or []


def _run_apart(config: dict[str, Any], facts: dict[str, Any]) -> str | None:
    """In a process of its own, with which its leaks and crashes end. Gives a failure's cause."""
    try:
        training_config.check(config)
    except UserError as mistake:
        print(f"Error: {mistake}", file=sys.stderr)
        return str(mistake)
    preload_in_children("segment.training.run")  # torch is imported once a sweep
    context = child_context()
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run_here, args=(config, facts, sender))
    with passed_to_children() as stop_request:
        with waiting("Starting"):
            child.start()
        if stop_request.made:  # before there was a child to tell
            child.terminate()
        child.join()
    if stop_request.made:
        raise KeyboardInterrupt
    if receiver.poll():
        return str(receiver.recv())
    killed = f"Its process ended with status {child.exitcode}; -9 usually means out of memory."
    return killed if child.exitcode else None


def _run_here(config: dict[str, Any], facts: dict[str, Any], sender: Any) -> None:
    end_with_parent()
    tune_process()
    preload_in_children("segment.data.loading.datasets")
    with showing_log(), exit_on_mistake():
        try:
            print(train_config(config, facts))
        except Exception as error:
            cause = str(error) if isinstance(error, UserError) else repr(error)
            sender.send(cause[:2000])  # short enough for the pipe to hold unread
            raise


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
