"""`-m`: Hydra proposes the trials, and each runs in a process and a folder of its own."""

import multiprocessing
import os
import re
import sys
import threading
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from segment.cli import training_config
from segment.cli.command import Invocation, exit_on_mistake, is_override, run
from segment.cli.overrides import key_of, quote
from segment.cli.training import about, train_config
from segment.core.errors import UserError, require
from segment.core.files import digest, read_json
from segment.core.model_files import find_model, has_checkpoint
from segment.core.outputs import claim
from segment.core.process import show_log
from segment.training.record import WRITES, RunRecord, write_config
from segment.training.signals import passed_to_children

HYDRA_WRITES = ("multirun.yaml", "optimization_results.yaml")
PRESET_EXTRAS = {"sweep=optuna": "optuna", "sweep=slurm": "submitit"}


def sweep() -> None:
    from segment.reports import leaderboard

    with exit_on_mistake():
        typed = [argument for argument in sys.argv[1:] if is_override(argument)]
        _check(typed)
        parsed = OverridesParser.create().parse_overrides([quote(o, sweep=True) for o in typed])
        fixed = {o.key_or_group: o.value() for o in parsed if not o.is_sweep_override()}
        output = str(fixed["output"]) if fixed.get("output") else None
        with claim(output, "sweep", [*HYDRA_WRITES, *leaderboard.WRITES]) as folder:
            tally = folder / ".segment" / f"failures-{time.time_ns()}"
            # argparse takes the overrides only as one unbroken run.
            end = sys.argv.index(typed[-1]) + 1 if typed else len(sys.argv)
            sys.argv.insert(end, f"output={folder.absolute()}")
            try:
                run("train", partial(trial, fixed={*fixed, "output"}, tally=tally.absolute()))
            except SystemExit as stop:
                if stop.code == 130:
                    print(f"To continue the sweep, run it again with output={folder}.")
                raise
            failures = tally.read_text("utf-8") if tally.exists() else ""
            tally.unlink(missing_ok=True)
            print(leaderboard.write_leaderboard(folder, folder))
            print(f"Wrote {folder}: leaderboard.csv, report.html and a folder for each trial.")
            require(not failures, f"These trials failed: {', '.join(failures.split())}.")


def trial(invocation: Invocation, fixed: set[str], tally: Path) -> float:
    """Skip, resume or run one trial, and give its mIoU. A failure is noted and scores 0."""
    config, facts = training_config.new_config(invocation), about(invocation)
    varied = {key: value for key, value in facts["changes"].items() if key not in fixed}
    folder = _trial_folder(config, varied)
    print(f"\nTrial {folder.name}", flush=True)
    begun = has_checkpoint(folder)
    config |= {"output": str(folder), "resume": str(folder) if begun else None}
    cause = _run_apart(config, facts)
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
        extra = PRESET_EXTRAS[preset]
        require(find_spec(extra), f"{preset} needs the {extra} extra: pip install '.[{extra}]'")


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


def _run_apart(config: dict[str, Any], facts: dict[str, Any]) -> str | None:
    """The cause of the trial's failure, if any. What it leaks or crashes ends with its process."""
    try:
        training_config.check(config)
    except UserError as mistake:
        print(f"Error: {mistake}", file=sys.stderr)
        return str(mistake)
    context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(["segment.training.run"])  # torch is imported once a sweep
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run_here, args=(config, facts, sender))
    with passed_to_children() as stop_request:
        child.start()
        child.join()
    if stop_request.made:
        raise KeyboardInterrupt
    if receiver.poll():
        return str(receiver.recv())
    killed = f"Its process ended with status {child.exitcode}; -9 usually means out of memory."
    return killed if child.exitcode else None


def _run_here(config: dict[str, Any], facts: dict[str, Any], sender: Any) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    show_log()
    with exit_on_mistake():
        try:
            train_config(config, facts)
        except Exception as error:
            cause = str(error) if isinstance(error, UserError) else repr(error)
            sender.send(cause[:2000])  # short enough for the pipe to hold unread
            raise


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
