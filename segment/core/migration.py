"""Reading what version 0.2 stored: a config with fewer keys, and a folder with no ledger."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from segment.core.presets import merged, preset

type Entry = tuple[str, str, str | None, str]
"""A name, its command, its content if that is known, and its source."""

# It recorded only top names, and a user may have put anything into those folders since.
_WITHIN = {
    "augment": ("train/*__copy[0-9]*", "val/*"),
    "split": ("train.txt", "val.txt"),
    "train": ("best.ckpt", "last.ckpt", "metrics.csv"),
}
_LATER_ARGUMENTS: dict[str, dict[str, Any]] = {
    "segment.models.fpn.TimmFPN": {"levels": 4, "fine": 0},
    "segment.models.dinov2.Dinov2": {
        "width": 128,
        "detail": 32,
        "dropout": 0.1,
        "early_gain": 1.0,
        "class_token": False,
    },
}


def upgraded_network(stored: dict[str, Any]) -> dict[str, Any]:
    """The same network, with the arguments that came after 0.2 spelled out."""
    return _LATER_ARGUMENTS.get(stored["_target_"], {}) | stored


def later_keys(config: dict[str, Any]) -> dict[str, Any]:
    """The keys that came after 0.2, at the values under which a run trains as it did then."""
    return {
        "monitor_mode": "auto",
        "callbacks": None,
        "teacher": None,
        "logger": preset("logger", "tensorboard"),
        "augment": {"transforms": []},
        "model": _LATER_ARGUMENTS.get(config.get("model", {}).get("_target_"), {}),
        "data": {
            "sparse": False,
            "field": None,
            "bands": None,
            "black": "auto",
            "unlabelled": None,
        },
    }


def upgraded_config(stored: dict[str, Any]) -> dict[str, Any]:
    """The config that the same command gives today."""
    config = merged(later_keys(stored), stored)
    if "logger" in stored:
        config["logger"] = stored["logger"]  # without another logger's keys
    elif config["data"].get("resize") == "scale":  # the default of 0.2, which had no logger=
        config["data"]["resize"] = "auto"
    return config


def files_of_0_2(folder: Path, content_of: Callable[[Path], str]) -> Iterator[Entry]:
    try:
        owners = json.loads((folder / ".segment" / "owners.json").read_bytes())
    except OSError, ValueError:
        return
    for top, command in owners.items():
        yield f"{top}/", command, None, ""
        within = (file for glob in _WITHIN.get(command, ()) for file in (folder / top).glob(glob))
        for file in (folder / top, *within):
            if file.is_file() and command != "predict":
                is_state = file.suffix == ".ckpt" or top == "run.json"  # a resume carries these on
                content = content_of(file) if is_state else None
                yield file.relative_to(folder).as_posix(), command, content, ""
    yield from _predictions(folder, content_of)


def _predictions(folder: Path, content_of: Callable[[Path], str]) -> Iterator[Entry]:
    file = (folder / ".segment" / "predictions.db").absolute()
    # Only after a kill is there a log to replay. Otherwise reading must not create one.
    mode = "mode=ro" if file.with_suffix(".db-wal").exists() else "immutable=1"
    if not file.exists():
        return
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{file.as_uri()}?{mode}", uri=True)) as db,
    ):
        for key, content, source in db.execute("SELECT name, content, source FROM files"):
            path = folder / (name := os.fsdecode(key))
            if path.is_file() and content_of(path) == content:
                yield name, "predict", content, source
