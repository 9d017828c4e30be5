"""Reading the runs under a folder, and finding the settings that tell them apart."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from segment.core.configs import dotted
from segment.core.errors import require
from segment.core.files import digest, read_json

if TYPE_CHECKING:
    from pandas import DataFrame

SEED, FOLD = "seed", "data.fold"
_PLACES = ("output", "resume")
_SCORES = ("miou", "pixel_accuracy", "mean_class_accuracy", "fwiou", "mean_boundary_iou")


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    folder: Path
    about: dict[str, Any]
    """The content of run.json."""
    settings: dict[str, Any]
    """The option of each config group, then the config by dotted key."""
    metrics: dict[str, Any]
    """Empty unless the run has finished with a score."""

    @property
    def status(self) -> str:
        status = self.about["status"]
        return "unscored" if status == "finished" and not self.metrics else status

    @property
    def error(self) -> str | None:
        return self.about.get("error")

    @property
    def validation_set(self) -> str | None:
        """Equal for runs scored on the same images, masks and classes."""
        return digest(self.metrics["scored_on"])[:8] if self.metrics else None


def run_folders(root: Path) -> list[Path]:
    require(root.is_dir(), f"{root} is not a folder. Give the output= of a sweep.")
    found = sorted((record.parent for record in root.rglob("run.json")), key=_natural_order)
    require(found, f"{root} holds no run of segment.train. Give the output= of a sweep.")
    return found


def find_runs(folder: Path | str) -> list[Run]:
    root = Path(folder).expanduser().resolve()
    return [_read(run, root) for run in run_folders(root)]


def runs_table(folder: Path | str) -> DataFrame:
    """One row a run, best first within each validation set, and those without a score last."""
    from pandas import DataFrame

    runs = find_runs(folder)
    keys = differing_keys(runs)
    table = DataFrame(
        {
            "run": run.name,
            "status": run.status,
            **{key: run.settings.get(key) for key in keys},
            **{name: run.metrics.get(name) for name in _SCORES},
            "train_seconds": run.about.get("train_seconds"),
            "validation_set": run.validation_set,
            "folder": str(run.folder),
            "error": run.error,
        }
        for run in runs
    )
    order = ["validation_set", "miou"]
    return table.sort_values(order, ascending=[True, False], ignore_index=True)


def differing_keys(runs: Sequence[Run]) -> list[str]:
    """The keys whose values differ, less those that only follow from a config group's option."""
    runs = [run for run in runs if run.settings]
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    differing = [key for key in keys if _variety(runs, [key]) > 1]
    groups = {group for run in runs for group in run.about.get("choices", ())}
    commands = " ".join(run.about.get("command", "") for run in runs)
    typed = {SEED, FOLD, *re.findall(r"([\w.]+)=", commands)}
    shown = [key for key in differing if key in typed]
    for key in sorted(differing, key=lambda key: key not in groups):
        chosen = [group for group in shown if group in groups]
        if key not in shown and _variety(runs, [*chosen, key]) > _variety(runs, chosen):
            shown.append(key)
    return shown


def _variety(runs: Sequence[Run], keys: Sequence[str]) -> int:
    return len({repr([run.settings.get(key) for key in keys]) for run in runs})


def _read(folder: Path, root: Path) -> Run:
    name = folder.relative_to(root).as_posix() if folder != root else folder.name
    config_file, metrics_file = folder / "config.yaml", folder / "metrics.json"
    try:
        about = read_json(folder / "run.json")
        scored = about["status"] == "finished" and metrics_file.exists()
        metrics = read_json(metrics_file) if scored else {}
        config = yaml.safe_load(config_file.read_bytes()) if config_file.exists() else {}
        choices = about.get("choices", {})
        settings = {k: v for k, v in dotted(config) if k not in (*_PLACES, *choices)}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError) as error:
        return Run(name, folder, {"status": "unreadable", "error": str(error)}, {}, {})
    has_score = metrics.get("miou") is not None
    return Run(name, folder, about, choices | settings, metrics if has_score else {})


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), str(path))
