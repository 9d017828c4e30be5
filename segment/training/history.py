"""The record of a run as it goes: a progress bar, logs/metrics.csv and TensorBoard."""

import sys
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from tqdm import tqdm

from segment.core.errors import require
from segment.core.tables import write_csv
from segment.training.clock import Clock

DIVERGED = (
    "The loss is no longer a number, so training stopped; earlier checkpoints are kept. "
    "Lower optimizer.lr, or set trainer.gradient_clip_val=1 or precision=fp32."
)
COLUMNS = ("epoch", "step", "seconds", "lr", "train_loss", "val_loss", "val_miou")
STEPS_A_ROW = 20
"""Reading the loss makes the host wait for a GPU, so it is read only this often."""
MOST_ROWS = 200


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
        self._bar = tqdm(
            total=1,
            initial=min(1, self.clock.progress),
            bar_format="Training {percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}",
            mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30,
            maxinterval=30,
            disable=not (self.show_bar and trainer.is_global_zero),
            leave=False,
        )

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        self._losses.append(outputs["loss"].detach() * trainer.accumulate_grad_batches)
        if len(self._losses) >= STEPS_A_ROW:
            self._read_loss()
            if self.clock.progress - self._row_progress >= 1 / MOST_ROWS:
                self._add_row(trainer)
        self._bar.update(min(1, self.clock.progress) - self._bar.n)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        self._read_loss()
        self._add_row(trainer, **module.scores)
        if trainer.is_global_zero:
            line = (
                "epoch {epoch:6.1f}  {seconds:5.0f} s  loss {train_loss:.3f}  "
                "validation loss {val_loss:.3f}  mIoU {val_miou:.4f}"
            )
            tqdm.write(line.format(**self.rows[-1]), file=sys.stderr)

    def on_train_end(self, *_: Any) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    on_exception = on_train_end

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
