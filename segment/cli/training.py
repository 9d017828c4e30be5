"""One training run, as the command, a sweep and `segment.fit` ask for it."""

import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from segment.cli import training_config
from segment.cli.command import Invocation, compose
from segment.cli.overrides import as_typed, key_of
from segment.core.errors import UserError
from segment.core.files import read_json
from segment.core.installation import CONF
from segment.core.outputs import Result
from segment.core.presets import outside_code
from segment.core.process import require_main_guard
from segment.core.progress import showing_log, waiting
from segment.training.record import require_no_run
from segment.training.signals import Interrupted


def fit(overrides: Iterable[str], config_dir: Path | str | None = None) -> Result:
    """A run in the caller's process, whose settings stay as they are."""
    require_main_guard()
    with showing_log():
        return train(compose("train", overrides, config_dir)) or Result(Path(), {}, "")


def train(invocation: Invocation) -> Result | None:
    if invocation.config["resume"]:
        config = training_config.resumed_config(invocation)
    else:
        config = training_config.new_config(invocation)
    return train_config(config, about(invocation))


def train_config(config: dict[str, Any], about: dict[str, Any]) -> Result | None:
    """Of several ranks, only the first has a result."""
    training_config.check(config)
    if config["output"] and not config["resume"]:
        require_no_run(Path(config["output"]).expanduser())

    with waiting("Starting"):
        from segment.reports.evaluation import summary
        from segment.training.run import OtherNetwork
        from segment.training.run import run as run_training

    try:
        folder = run_training(config, about)
    except OtherNetwork as other:
        raise UserError(f"{other} Give {_keys_for(other.network)}.") from other
    except Interrupted as stop:
        for folder in stop.args:  # only the first rank knows it
            trust = " trust=true" * bool(outside_code(config))
            resume = shlex.quote(f"resume={folder}")
            print(f"Stopped. To continue: python -m segment.train {resume}{trust}", file=sys.stderr)
        raise KeyboardInterrupt from None
    if folder is None:
        return None
    metrics = read_json(folder / "metrics.json")
    wrote = f"Wrote {folder}: report.html, metrics.json, checkpoints/best.ckpt and logs/."
    return Result(folder, metrics, f"{summary(metrics)}\n{wrote}")


def about(invocation: Invocation) -> dict[str, Any]:
    """What run.json says of how the run was asked for."""
    keys = [key for key in map(key_of, invocation.overrides) if not key.startswith("hydra")]
    return {
        "command": " ".join(["python -m segment.train", *invocation.overrides]),
        "changes": {key: invocation.value(key) for key in keys if key != "output"},
        "choices": invocation.choices,
    }


def _keys_for(network: dict[str, Any]) -> str:
    """What to type for `network`: the option that is most like it, and the keys that differ."""
    ways = []
    for file in sorted(CONF.glob("model/*.yaml")):
        option = yaml.safe_load(file.read_bytes())
        if option.get("_target_") == network["_target_"]:
            differing = [key for key in network if option.get(key) != network[key]]
            keys = [f"model.{key}={as_typed(network[key])}" for key in differing]
            ways.append([f"model={file.stem}", *keys])
    best = min(ways, key=len, default=None)
    return shlex.join(best) if best else f"the model= of {network}"
