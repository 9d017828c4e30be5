"""Reading the runs under a folder, and finding the settings that tell them apart."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from segment.core.card import ModelCard
from segment.core.configs import dotted
from segment.core.errors import UserError, require
from segment.core.files import digest, read_json
from segment.core.ledger import STATE
from segment.core.migration import upgraded_config
from segment.data.record import PairDigest, Record

if TYPE_CHECKING:
    from pandas import DataFrame

SEED, FOLD = "seed", "data.fold"
TRAINED_ON, STARTING_WEIGHTS = "trained_on", "starting_weights"
INCIDENTAL = (
    *(SEED, FOLD, "trust", "data.workers", "data.cache_gb"),
    *("trainer.enable_progress_bar", "trainer.profiler"),
)
"""Runs that differ only in these are one variant."""
_PATHS_TO = {
    TRAINED_ON: ("data.root", "data.images", "data.masks", "data.train_split", "data.val_split"),
    STARTING_WEIGHTS: ("init_from", "teacher", "model.weights"),
}
_CHOSEN = ("model.recipe.side", "model.recipe.zoom", "data.size", "data.zoom")
_RECORDS = ("output", "resume", "logger")
"""They say only where a run is recorded."""
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError, UserError)
_SCORES = ("miou", "pixel_accuracy", "mean_class_accuracy", "fwiou", "mean_boundary_iou")


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    folder: Path
    about: dict[str, Any]
    """The content of run.json."""
    settings: dict[str, Any]
    """The option of each config group, the config by dotted key, and digests of the inputs."""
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

    @property
    def recipe(self) -> dict[str, Any]:
        """The settings that make a variant. An input counts by its content, wherever it lay."""
        paths = [
            key for known, keys in _PATHS_TO.items() if self.settings.get(known) for key in keys
        ]
        return {k: v for k, v in self.settings.items() if k not in (*INCIDENTAL, *paths)}


def run_folders(root: Path) -> list[Path]:
    require(root.is_dir(), f"{root} is not a folder. Give the output= of a sweep.")
    records = (file for file in root.rglob("run.json") if STATE not in file.relative_to(root).parts)
    found = sorted((record.parent for record in records), key=_natural_order)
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
    carded = [run for run in runs if TRAINED_ON in run.settings]  # some fail before they have one
    differing = [key for key in keys if variety(carded if key in _PATHS_TO else runs, [key]) > 1]
    groups = {group for run in runs for group in run.about.get("choices", ())}
    commands = " ".join(run.about.get("command", "") for run in runs)
    typed = {SEED, FOLD, *_PATHS_TO, *re.findall(r"([\w.]+)=", commands)}
    shown = [key for key in differing if key in typed]
    for key in sorted(differing, key=lambda key: key not in groups):
        chosen = [group for group in shown if group in groups]
        if key not in shown and variety(runs, [*chosen, key]) > variety(runs, chosen):
            shown.append(key)
    return shown


def variety(runs: Sequence[Run], keys: Sequence[str]) -> int:
    """How many different values the keys take together."""
    return len({repr([run.settings.get(key) for key in keys]) for run in runs})


def _read(folder: Path, root: Path) -> Run:
    name = folder.relative_to(root).as_posix() if folder != root else folder.name
    config_file, metrics_file = folder / "config.yaml", folder / "metrics.json"
    try:
        about = read_json(folder / "run.json")
        scored = about["status"] == "finished" and metrics_file.exists()
        metrics = read_json(metrics_file) if scored else {}
        config = _config(config_file) if config_file.exists() else {}
        choices = {k: v for k, v in about.get("choices", {}).items() if k not in _RECORDS}
        settings = {k: v for k, v in dotted(config) if k not in choices}
        if "choice" in about:  # the scale that model=auto chooses differs a little between folds
            typed = about.get("changes", {})
            settings = {k: v for k, v in settings.items() if k in typed or k not in _CHOSEN}
        settings |= _inputs(folder / "card.json", settings)
    except _UNREADABLE as error:
        return Run(name, folder, {"status": "unreadable", "error": str(error)}, {}, {})
    has_score = metrics.get("miou") is not None
    return Run(name, folder, about, choices | settings, metrics if has_score else {})


def _config(file: Path) -> dict[str, Any]:
    config = upgraded_config(yaml.safe_load(file.read_bytes()))
    return {key: value for key, value in config.items() if key not in _RECORDS}


def _inputs(card_file: Path, settings: dict[str, Any]) -> dict[str, str | None]:
    """What the run learnt from. Files change under one path, so the config cannot tell."""
    if not card_file.exists():
        return {}
    card = ModelCard.from_json(card_file.read_text(encoding="utf-8"), card_file)
    record = Record.from_json(card.data)
    pairs = _pairs(record.train + record.val if settings.get("data.folds") else record.train)
    start = card.provenance.get(STARTING_WEIGHTS)
    if not start and settings.get("init_from"):  # a card of 0.2.0 has only those weights' data
        start = digest(settings["init_from"], _pairs(record.ancestors))
    return {
        TRAINED_ON: f"{len(pairs):,} pairs ({digest(pairs)[:8]})",
        STARTING_WEIGHTS: start and start[:8],
    }


def _pairs(traces: Iterable[PairDigest]) -> list[tuple[str, str]]:
    return sorted((trace.photo, trace.mask) for trace in traces)


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), str(path))
