"""Semantic segmentation: `fit` trains, `load` gives a predictor, `runs` tabulates a sweep.

Each imports what it needs when called, so that commands start quickly and ONNX needs no torch.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # quoted below, or `inspect.signature` would look for them
    from pandas import DataFrame

    from segment.inference.predictor import Predictor

__all__ = ["fit", "load", "runs"]


def fit(*overrides: str, config_dir: str | Path | None = None) -> Path:
    """Train as `python -m segment.train` does, and give the run folder.

    The keys are strings, as on the command line: `fit("model=dinov2", "data.root=my_data")`.
    """
    from segment.cli.command import compose
    from segment.cli.training import train
    from segment.core.children import require_main_guard

    require_main_guard()
    return train(compose("train", overrides, config_dir))


def load(path: str | Path, **options: Any) -> "Predictor":  # noqa: UP037
    """Give a predictor for a `.ckpt`, an `.onnx` of ours or a run folder.

    The options are `device`, `precision`, `batch_size`, `threshold`, `trust`, `flip`, `scales`,
    `tile` and `overlap`. `python -m segment.predict --help` explains them.
    """
    from segment.inference.predictor import load_predictor

    return load_predictor(path, **options)


def runs(folder: str | Path) -> "DataFrame":  # noqa: UP037
    """Give a table with one row for each run under `folder`."""
    from segment.reports.runs import runs_table

    return runs_table(folder)
