"""Writing best.ckpt and last.ckpt so that a fault at any moment loses neither."""

import io
import os
from math import inf
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO

from segment.core.errors import require
from segment.core.files import atomic
from segment.core.model_files import best_checkpoint, last_checkpoint
from segment.models.checkpoint import read_checkpoint
from segment.training.clock import Clock
from segment.training.history import DIVERGED
from segment.training.module import SCORES_KEY
from segment.training.signals import Interrupted

LONGEST_GAP = 300.0
"""The most seconds of training between two writes of last.ckpt."""
SHORTEST_GAP = 15.0
"""Under minutes=, quicker epochs are not each saved: the writing would eat the budget."""


def stored_clock(run: Path) -> dict[str, Any]:
    """The clock's state in a run's last.ckpt; empty if there is none."""
    last = last_checkpoint(run)
    return read_checkpoint(last)[0]["callbacks"]["Clock"] if last.exists() else {}


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch.save to a file would hide a full disk behind its own error
        torch.save(checkpoint, content)
        with atomic(Path(path)) as scratch, scratch.open("wb") as file:
            file.write(content.getbuffer())
            file.flush()
            os.fsync(file.fileno())


class Checkpoints(Callback):
    def __init__(self, run: Path, clock: Clock, monitor: str) -> None:
        self.best, self.last = best_checkpoint(run), last_checkpoint(run)
        self.clock, self.monitor = clock, monitor
        # best.ckpt may be newer than the last.ckpt that a run resumes from, so it holds the score.
        stored = read_checkpoint(self.best)[0][SCORES_KEY] if self.best.exists() else None
        self.best_merit = self._merit(stored) if stored else -inf

    def on_train_start(self, *_: Any) -> None:
        self._saved = self.clock.seconds

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        epoch_ends = self.clock.position.batch >= trainer.num_training_batches
        if not (epoch_ends or trainer.should_stop):
            self._save_last(trainer, LONGEST_GAP)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if (merit := self._merit(module.scores)) > self.best_merit:
            self.best_merit = merit
            self._save(trainer, self.best, weights_only=True)

    def on_train_epoch_end(self, trainer: Trainer, *_: Any) -> None:
        self._save_last(trainer, 0 if self.clock.epochs or self.clock.finished else SHORTEST_GAP)

    def _merit(self, scores: dict[str, float]) -> float:
        return -scores["val_loss"] if self.monitor == "loss" else scores["val_miou"]

    def _save_last(self, trainer: Trainer, gap: float) -> None:
        if self.clock.interrupted or self.clock.seconds - self._saved >= gap:
            self._save(trainer, self.last)
            self._saved = self.clock.seconds
        if self.clock.interrupted:
            raise Interrupted

    def _save(self, trainer: Trainer, path: Path, weights_only: bool = False) -> None:
        tensors = trainer.lightning_module.state_dict().values()
        require(all(tensor.float().sum().isfinite() for tensor in tensors), DIVERGED)
        trainer.save_checkpoint(path, weights_only=weights_only)
