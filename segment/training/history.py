"""The record of a run as it goes: a progress bar, logs/metrics.csv and TensorBoard."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from segment.core.errors import require
from segment.core.progress import progress, ticking
from segment.core.tables import write_csv
from segment.training.clock import Clock

log = logging.getLogger(__name__)

DIVERGED = (
    "The loss is no longer a number, so training stopped; earlier checkpoints are kept. "
    "Lower optimizer.lr, or set trainer.gradient_clip_val=1 or precision=fp32."
)
COLUMNS = ("epoch", "step", "seconds", "lr", "train_loss", "val_loss", "val_miou")
STEPS_A_ROW = 20
"""Reading the loss makes the host wait for a GPU, so it is read only this often."""
MOST_ROWS = 200
SECONDS_OF_SILENCE = 30
"""Where no bar shows, as in a log file, a line stands in for it this often."""


class History(Callback):
    """Its rows travel in the checkpoint, so a resumed run's log has no gap and no step twice."""

    def __init__(self, file: Path, clock: Clock, show_bar: bool) -> None:
        self.file, self.clock, self.show_bar = file, clock, show_bar
        self.rows: list[dict[str, Any]] = []
        self._losses: list[torch.Tensor] = []
        self._loss = self._row_progress = 0.0
        self._bar: Any = None

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        shown = self.show_bar and trainer.is_global_zero
        self._bar = progress(
            None,
            "Training",
            total=1,
            initial=min(1, self.clock.progress),
            bar_format="{desc} {percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}",
            **({} if shown else {"disable": True}),
        )
        self._showing = ExitStack()
        self._showing.enter_context(ticking(self._bar))
        self._said = self.clock.seconds

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        self._losses.append(outputs["shown"])
        if len(self._losses) >= STEPS_A_ROW:
            self._read_loss()
            if self.clock.progress - self._row_progress >= 1 / MOST_ROWS:
                self._add_row(trainer)
        self._bar.update(min(1, self.clock.progress) - self._bar.n)
        silent = self.clock.seconds - self._said > SECONDS_OF_SILENCE
        if self._bar.disable and silent and not trainer.should_stop:
            self._read_loss()
            self._say(trainer)

    def on_validation_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, index: int, *_: Any
    ) -> None:
        place = f"{index + 1}/{trainer.num_val_batches[0]}"
        self._bar.set_description_str(f"Validating {place}, training at", refresh=False)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        self._bar.set_description_str("Training", refresh=False)
        self._read_loss()
        self._add_row(trainer, **module.scores)
        self._say(
            trainer, "  validation loss {val_loss:.3f}  mIoU {val_miou:.4f}".format(**module.scores)
        )

    def on_train_end(self, *_: Any) -> None:
        if self._bar is not None:
            self._showing.close()
            self._bar = None

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()

    def _say(self, trainer: Trainer, scores: str = "") -> None:
        clock, self._said = self.clock, self.clock.seconds
        if trainer.is_global_zero:
            place = f"{min(1, clock.progress):4.0%}  epoch {clock.epochs_done(trainer):5.1f}"
            log.info("%s  %4.0f s  loss %.3f%s", place, clock.seconds, self._loss, scores)

    def _read_loss(self) -> None:
        if self._losses:
            losses, self._losses = torch.stack(self._losses), []
            finite = losses[losses.isfinite()]
            require(len(finite), DIVERGED)
            self._loss = float(finite.mean())
            self._bar.set_postfix_str(f"loss {self._loss:.3f}", refresh=False)

    def _add_row(self, trainer: Trainer, **scores: float) -> None:
        row = {
            "epoch": round(self.clock.epochs_done(trainer), 3),
            "step": self.clock.steps,
            "seconds": round(self.clock.seconds, 2),
            "lr": trainer.optimizers[0].param_groups[0]["lr"],
            "train_loss": self._loss,
            **scores,
        }
        if self.rows and self.rows[-1]["step"] == row["step"]:
            self.rows.pop()
        self.rows.append(row)
        self._row_progress = self.clock.progress
        if trainer.is_global_zero:
            write_csv(self.file, [{key: row.get(key) for key in COLUMNS} for row in self.rows])
            for logger in trainer.loggers:
                logger.log_metrics({k: v for k, v in row.items() if k != "step"}, self.clock.steps)
