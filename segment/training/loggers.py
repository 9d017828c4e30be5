"""A run's experiment logger."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import CSVLogger, MLFlowLogger, TensorBoardLogger, WandbLogger

from segment.core.configs import build, dotted, resolve


class RunLogger(Callback):
    """Builds the logger that `spec` names where it is used: some cannot be sent to a rank."""

    def __init__(self, spec: Mapping[str, Any], run: Path, config: Mapping[str, Any]) -> None:
        self.spec, self.run, self.config = spec, run, config

    def setup(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        defaults = _defaults(resolve(self.spec["_target_"]), self.run)
        trainer.logger = logger = build({**defaults, **self.spec})
        # Loggers take only some characters in a name.
        logger.log_hyperparams({re.sub(r"[^\w.-]+", "_", k): v for k, v in dotted(self.config)})

    def teardown(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._finish(trainer, exit_code=0)

    def on_exception(self, trainer: Trainer, *_: Any) -> None:
        self._finish(trainer, exit_code=1)

    def _finish(self, trainer: Trainer, exit_code: int) -> None:
        """Lightning leaves the run open, and the process's next one would join it."""
        if isinstance(trainer.logger, WandbLogger):
            trainer.logger.experiment.finish(exit_code)


def _defaults(kind: Any, run: Path) -> dict[str, Any]:
    logs = run / "logs"
    # One store for all runs, where `mlflow server` looks for it.
    store = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{Path('mlflow.db').absolute()}"
    defaults: dict[Any, dict[str, Any]] = {
        CSVLogger: {"save_dir": logs, "name": "csv"},
        TensorBoardLogger: {"save_dir": logs, "name": "", "version": "tensorboard"},
        MLFlowLogger: {"tracking_uri": store, "run_name": run.name},
        WandbLogger: {"save_dir": logs, "name": run.name},
    }
    return defaults.get(kind, {})
