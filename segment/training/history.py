"""The record of a run as it goes: a progress bar, lines in the log, and logs/metrics.csv."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from segment.core.errors import require
from segment.core.progress import progress, ticking
from segment.core.tables import write_csv
from segment.training.time_budget import TimeBudget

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

    def __init__(self, file: Path, budget: TimeBudget, show_bar: bool) -> None:
        self.file, self.budget, self.show_bar = file, budget, show_bar
        self.rows: list[dict[str, Any]] = []
        self.batches = 0
        self._losses: list[torch.Tensor] = []
        self._loss = self._row_progress = self._progress = self._epochs = 0.0
        self._bar: Any = None

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "batches": self.batches}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows, self.batches = state_dict["rows"], state_dict["batches"]

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        shown = self.show_bar and trainer.is_global_zero
        self._move_to(trainer, trainer.current_epoch)
        self._bar = progress(
            None,
            "Training",
            total=1,
            initial=self._progress,
            bar_format="{desc} {percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}",
            **({} if shown else {"disable": True}),
        )
        self._showing = ExitStack()
        self._showing.enter_context(ticking(self._bar))
        self._said = self.budget.seconds

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._lr = trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_batch_end(self, trainer: Trainer, _: Any, __: Any, ___: Any, index: int) -> None:
        self.batches += 1
        self._move_to(trainer, trainer.current_epoch + (index + 1) / trainer.num_training_batches)
        self._losses.append(trainer.callback_metrics["train_loss_step"])
        if len(self._losses) >= STEPS_A_ROW:
            self._read_loss()
            if self._progress - self._row_progress >= 1 / MOST_ROWS:
                self._add_row(trainer)
        self._bar.update(self._progress - self._bar.n)
        silent = self.budget.seconds - self._said > SECONDS_OF_SILENCE
        if self._bar.disable and silent and not trainer.should_stop:
            self._read_loss()
            self._say(trainer)

    def on_validation_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, index: int, *_: Any
    ) -> None:
        if not trainer.sanity_checking:
            place = f"{index + 1}/{trainer.num_val_batches[0]}"
            self._bar.set_description_str(f"Validating {place}, training at", refresh=False)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.sanity_checking:
            return
        self._bar.set_description_str("Training", refresh=False)
        self._read_loss()
        trainer.callback_metrics["train_loss"] = torch.tensor(self._loss)  # the epoch's comes later
        self._add_row(trainer, **{key: module.scores[key] for key in ("val_loss", "val_miou")})
        self._say(
            trainer, "  validation loss {val_loss:.3f}  mIoU {val_miou:.4f}".format(**module.scores)
        )

    def on_train_end(self, *_: Any) -> None:
        if self._bar is not None:
            self._showing.close()
            self._bar = None

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()

    def _move_to(self, trainer: Trainer, epochs: float) -> None:
        share = self.budget.progress if self.budget.minutes else epochs / (trainer.max_epochs or 1)
        self._epochs, self._progress = epochs, min(1, share)

    def _say(self, trainer: Trainer, scores: str = "") -> None:
        self._said = self.budget.seconds
        if trainer.is_global_zero:
            place = f"{self._progress:4.0%}  epoch {self._epochs:5.1f}"
            log.info("%s  %4.0f s  loss %.3f%s", place, self._said, self._loss, scores)

    def _read_loss(self) -> None:
        if self._losses:
            losses, self._losses = torch.stack(self._losses), []
            finite = losses[losses.isfinite()]
            require(len(finite), DIVERGED)
            self._loss = float(finite.mean())
            self._bar.set_postfix_str(f"loss {self._loss:.3f}", refresh=False)

    def _add_row(self, trainer: Trainer, **scores: float) -> None:
        row = {
            "epoch": round(self._epochs, 3),
            "step": self.batches,
            "seconds": round(self.budget.seconds, 2),
            "lr": self._lr,
            "train_loss": self._loss,
            **scores,
        }
        if self.rows and self.rows[-1]["step"] == row["step"]:
            self.rows.pop()
        self.rows.append(row)
        self._row_progress = self._progress
        if trainer.is_global_zero:
            write_csv(self.file, [{key: row.get(key) for key in COLUMNS} for row in self.rows])
            for logger in trainer.loggers:
                logger.log_metrics(
                    {key: row[key] for key in ("seconds", "lr")}, trainer.global_step
                )
