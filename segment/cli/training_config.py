"""Settling and checking a training config, before anything slow is imported."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from segment.cli.command import Invocation
from segment.cli.overrides import key_of
from segment.cli.schema import function_of
from segment.core.errors import UserError, require, require_number
from segment.core.installation import require_extra
from segment.core.keys import check_keys
from segment.core.migration import upgraded_config
from segment.core.presets import outside_code, preset
from segment.data.settings import Loading, augment_config

# What a resumed run may change, since it does not alter what is learnt from what.
RESUME_KEYS = [
    "resume",
    "trust",
    "compile",
    "precision",
    "logger",
    "data.root",
    "data.workers",
    "data.cache_gb",
    "data.batch_size",
    "features.disk_gb",
    "optimizer.lr",
    "trainer.*",
]
# Arguments of Lightning's Trainer that are ours to set, and the key to use in their place.
TRAINER_KEYS_TAKEN = {
    "max_epochs": "epochs",
    "max_steps": "epochs",
    "max_time": "minutes",
    "precision": "precision",
    "check_val_every_n_epoch": "validate_every",
    "val_check_interval": "validate_every",
    "default_root_dir": "output",
    "strategy": "trainer.devices",
    "sync_batchnorm": "trainer.devices",
}


def new_config(invocation: Invocation) -> dict[str, Any]:
    config = deepcopy(invocation.config)
    config.setdefault("logger", None)  # under ~logger
    lengths = [key for key in ("epochs", "minutes") if config[key] is not None]
    if len(lengths) == 2:
        replaced = [key for key in lengths if not invocation.typed(key)]
        require(len(replaced) == 1, "epochs= and minutes= are alternatives: give one of them.")
        config[replaced[0]] = None
    elif not lengths:
        config["minutes"] = config["model"]["recipe"]["minutes"]
    model = config["model"]
    if "encoder" in model and not invocation.typed("model.encoder"):
        source, _, name = str(model["weights"]).partition("/")
        model["encoder"] = name if source == "timm" else model["encoder"]
    return _with_absolute_paths(config)


def _with_absolute_paths(config: dict[str, Any]) -> dict[str, Any]:
    """The run may be resumed from another working directory."""
    for holder, key in (
        (config, "init_from"),
        (config, "teacher"),
        (config["model"], "weights"),
        (config["data"], "root"),
    ):
        holder[key] = _absolute(holder.get(key))
    return config


def _absolute(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_absolute, value))
    exists = isinstance(value, str) and (path := Path(value).expanduser()).exists()
    return str(path.absolute()) if exists else value


def resumed_config(invocation: Invocation) -> dict[str, Any]:
    """The config stored in the run folder, under the few keys that may change."""
    folder = Path(invocation.config["resume"]).expanduser()
    file = folder / "config.yaml"
    require(file.is_file(), f"{folder} holds no run: resume= takes a folder with a config.yaml.")
    try:
        config = upgraded_config(yaml.safe_load(file.read_bytes()))
    except (yaml.YAMLError, TypeError, AttributeError) as error:
        raise UserError(f"{file} is damaged: {error}") from error
    lost = sorted(invocation.config.keys() - config.keys())
    require(not lost, f"{file} is damaged: it lacks {', '.join(lost)}.")
    outside = outside_code(config)
    require(
        invocation.config["trust"] or not outside,
        f"{file} names code outside segment ({', '.join(sorted(outside))}), and resuming would "
        "run it. If you trust the folder, add trust=true.",
    )
    for override in invocation.overrides:
        key = key_of(override)
        require(
            key in RESUME_KEYS or key.startswith(("trainer.", "logger.")),
            f"{key}= cannot change in a resumed run; only {', '.join(RESUME_KEYS[2:])} can. "
            f"For a new run from these weights, use init_from={folder}.",
        )
        group, _, name = key.partition(".")
        if name:
            config[group] = config[group] | invocation.typed_keys(group)
        else:
            config[key] = invocation.config.get(key)
    return _with_absolute_paths(config) | {"output": str(folder), "resume": str(folder)}


def check(config: Mapping[str, Any]) -> None:
    trainer = config["trainer"]
    check_keys(function_of("train"), config)
    require(
        config["model"]["_target_"] == "auto" or "chosen" not in config["model"]["recipe"].values(),
        "model._target_= needs a named model to start from, such as model=mobilenet_segnet.",
    )
    check_keys(Loading, config["data"], "data.")
    augment_config(config["augment"])
    if (views := config["features"]["views"]) != "auto":
        require_number("features.views", views, 1, whole=True)
    together = trainer["accumulate_grad_batches"]
    require_number("trainer.accumulate_grad_batches", together, 1, whole=True)
    require_number("model.recipe.loss_stride", config["model"]["recipe"]["loss_stride"], 1)
    require_number("features.disk_gb", config["features"]["disk_gb"], 0)
    for key in config["optimizer"].keys() & {"lr", "backbone_lr_scale", "weight_decay"}:
        if config["optimizer"][key] != "chosen":  # by model=auto
            require_number(f"optimizer.{key}", config["optimizer"][key], 0)
    logger = trainer.get("logger", config["logger"])
    require(
        not logger or (isinstance(logger, dict) and "_target_" in logger),
        "A logger is given as in logger=csv, or with a _target_.",
    )
    for extra in ("mlflow", "wandb"):
        if logger and logger["_target_"] == preset("logger", extra)["_target_"]:
            require_extra(extra, extra, f"logger={extra}")
    require(trainer["limit_val_batches"] != 0, "best.ckpt needs trainer.limit_val_batches above 0.")
    for key in trainer.keys() & TRAINER_KEYS_TAKEN.keys():
        raise UserError(f"Use {TRAINER_KEYS_TAKEN[key]}= in place of trainer.{key}=.")
