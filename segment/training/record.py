"""A run folder's own files: run.json, which says how the run stands, and its config."""

import os
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from segment.core.errors import UserError, require
from segment.core.files import digest, read_json, write_json, write_text
from segment.core.ledger import fingerprint
from segment.core.model_files import has_checkpoint

CARD_FILE = "card.json"
WRITES = ("config.yaml", "run.json", CARD_FILE, "train.txt", "val.txt", "checkpoints", "logs")


class RunRecord:
    def __init__(self, folder: Path) -> None:
        self.file = folder / "run.json"
        self.content: dict[str, Any] = read_json(self.file) if self.file.exists() else {}

    def update(self, **facts: Any) -> None:
        self.content |= facts
        write_json(self.file, self.content)


def require_no_run(folder: Path) -> None:
    require(
        not has_checkpoint(folder),
        f"{folder} already holds a run. Continue it with resume={folder}, "
        "or choose another output=.",
    )


def write_config(folder: Path, config: dict[str, Any]) -> None:
    portable = config | {"output": None, "resume": None}  # the folder may move
    write_text(
        folder / "config.yaml", yaml.safe_dump(portable, sort_keys=False, allow_unicode=True)
    )


def starting_weights(config: dict[str, Any]) -> str | None:
    """A digest of what the run starts from, if any of that is in files, which may change."""
    from segment.inference.loading import find_models

    def content(start: str | None) -> list[str] | str | None:
        with suppress(UserError):  # a name, or a mistake that loading explains
            return start and list(map(fingerprint, find_models(str(start))))
        return start

    starts = [config["init_from"], config["teacher"], config["model"]["weights"]]
    known = list(map(content, starts))
    return digest(known) if known != starts else None


def hardware(device: Any) -> str:
    import torch

    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type != "cpu":
        return f"{platform.machine()} {device.type.upper()}"
    return f"{platform.machine()} CPU, {torch.get_num_threads()} of {os.cpu_count()} cores"
