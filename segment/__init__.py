"""Semantic segmentation: `fit` trains, `load` gives a predictor, `runs` tabulates a sweep.

`SegmentationModule`, `SegmentationDataModule` and the callbacks are for a Trainer of your own.
Each command is a function too, as in `from segment.evaluate import evaluate`.
Each imports what it needs when used, so that commands start quickly and ONNX needs no torch.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # quoted below, or `inspect.signature` would look for them
    from pandas import DataFrame

    from segment.data.loading.datamodule import SegmentationDataModule
    from segment.inference.predictor import Predictor
    from segment.training.checkpoints import SaveOnSignal
    from segment.training.feature_cache import FeatureCache
    from segment.training.module import SegmentationModule
    from segment.training.self_training import SelfTraining
    from segment.training.time_budget import TimeBudget

__all__ = [
    "FeatureCache",
    "SaveOnSignal",
    "SegmentationDataModule",
    "SegmentationModule",
    "SelfTraining",
    "TimeBudget",
    "fit",
    "load",
    "runs",
]
_HOMES = {
    "FeatureCache": "training.feature_cache",
    "SaveOnSignal": "training.checkpoints",
    "SegmentationDataModule": "data.loading.datamodule",
    "SegmentationModule": "training.module",
    "SelfTraining": "training.self_training",
    "TimeBudget": "training.time_budget",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'segment' has no attribute {name!r}")
    return getattr(import_module(f"segment.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def fit(*overrides: str, config_dir: str | Path | None = None) -> Path:
    """Train as `python -m segment.train` does, and give the run folder.

    The keys are strings, as on the command line: `fit("model=dinov2", "data.root=my_data")`.
    """
    from segment.cli.training import fit

    result = fit(overrides, config_dir)
    print(result)
    return result.folder


def load(path: Any, **options: Any) -> "Predictor":  # noqa: UP037
    """Give a predictor for a `.ckpt`, an `.onnx` of ours, a run folder, or a list of those.

    The options are the fields of `segment.inference.options.Options`, such as `threshold`.
    """
    from segment.inference.loading import load_predictor

    return load_predictor(path, **options)


def runs(folder: str | Path) -> "DataFrame":  # noqa: UP037
    """Give a table with one row for each run under `folder`."""
    from segment.reports.runs import runs_table

    return runs_table(folder)
