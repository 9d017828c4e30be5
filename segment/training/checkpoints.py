"""Writing checkpoints so that neither a fault nor a signal loses work."""

import io
import os
from math import inf
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from segment.core.errors import choices, require
from segment.core.files import atomic
from segment.core.model_files import best_checkpoint, last_checkpoint
from segment.models.checkpoint import read_checkpoint
from segment.training.history import DIVERGED
from segment.training.module import SCORES_KEY
from segment.training.resuming import migrated
from segment.training.schedules import NEVER, is_last_epoch
from segment.training.signals import Interrupted, StopRequest
from segment.training.time_budget import STEPS_BETWEEN_AGREEMENTS, TimeBudget, greatest

LONGEST_GAP = 300.0
"""The most seconds of training between two writes of last.ckpt."""
SHORTEST_GAP = 15.0
"""Under minutes=, quicker epochs are not each saved: the writing would eat the budget."""


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        tensors = checkpoint.get("state_dict", checkpoint).values()
        require(all(tensor.float().sum().isfinite() for tensor in tensors), DIVERGED)
        content = io.BytesIO()  # torch.save to a file would hide a full disk behind its own error
        torch.save(checkpoint, content)
        with atomic(Path(path)) as scratch, scratch.open("wb") as file:
            file.write(content.getbuffer())
            file.flush()
            os.fsync(file.fileno())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        if Path(path).parent.name != "checkpoints":  # the bare weights that ranks hand back
            return super().load_checkpoint(path, weights_only=True)
        return migrated(read_checkpoint(path)[0], Path(path).parents[1])


class RunCheckpoints(Checkpoint):
    """A run folder's best.ckpt and last.ckpt.

    ModelCheckpoint will not do: it forgets its best score when the folder moves, or when
    best.ckpt is newer than the last.ckpt that a run resumes from.
    """

    def __init__(self, run: Path, budget: TimeBudget, monitor: str, mode: str) -> None:
        self.best, self.last = best_checkpoint(run), last_checkpoint(run)
        self.budget, self.monitor, self.sign = budget, monitor, 1 if mode == "max" else -1
        stored = read_checkpoint(self.best)[0][SCORES_KEY] if self.best.exists() else {}
        self.best_merit = self.sign * stored[monitor] if monitor in stored else None
        self.finished = False

    def state_dict(self) -> dict[str, Any]:
        return {"finished": self.finished}

    def on_train_start(self, *_: Any) -> None:
        self._saved = self.budget.seconds

    def on_train_batch_end(self, trainer: Trainer, _: Any, __: Any, ___: Any, index: int) -> None:
        if not _ends_epoch(trainer, index):
            self._save_last(trainer, LONGEST_GAP)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.sanity_checking:
            return
        logged = trainer.callback_metrics
        require(
            self.monitor in logged,
            f"monitor={self.monitor} is not logged. {choices(self.monitor, logged)}",
        )
        score = module.scores.setdefault(self.monitor, float(logged[self.monitor]))
        # A score may be NaN, as that of a class which is neither there nor predicted.
        [merit] = greatest(trainer, max(-inf, self.sign * score))
        if self.best_merit is None or merit > max(-inf, self.best_merit):
            self.best_merit = merit
            trainer.save_checkpoint(self.best, weights_only=True)

    def on_train_epoch_end(self, trainer: Trainer, *_: Any) -> None:
        self.finished = is_last_epoch(trainer)
        self._save_last(trainer, SHORTEST_GAP if self.budget.minutes and not self.finished else 0)

    def _save_last(self, trainer: Trainer, gap: float) -> None:
        if self.budget.seconds - self._saved >= gap:
            trainer.save_checkpoint(self.last, weights_only=False)
            self._saved = self.budget.seconds


class SaveOnSignal(Checkpoint):
    """On Ctrl-C or SIGTERM, ends the step, saves to `path` and raises `Interrupted`.

    A second Ctrl-C stops at once. The handlers are ours only while training runs.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def on_train_start(self, *_: Any) -> None:
        self._request = StopRequest()
        self._request.listen()  # Lightning puts the earlier handlers back

    def on_train_batch_end(self, trainer: Trainer, _: Any, __: Any, ___: Any, index: int) -> None:
        if not _ends_epoch(trainer, index):
            if trainer.world_size == 1 or (index + 1) % STEPS_BETWEEN_AGREEMENTS == 0:
                self._stop_if_asked(trainer)
        elif not is_last_epoch(trainer) and self._asked(trainer):
            trainer.check_val_every_n_epoch = NEVER  # a cluster waits only so long

    def on_train_epoch_end(self, trainer: Trainer, *_: Any) -> None:
        self._stop_if_asked(trainer)

    def _asked(self, trainer: Trainer) -> bool:
        return any(greatest(trainer, self._request.made))

    def _stop_if_asked(self, trainer: Trainer) -> None:
        if self._asked(trainer):
            trainer.save_checkpoint(self.path, weights_only=False)
            raise Interrupted


def _ends_epoch(trainer: Trainer, batch_index: int) -> bool:
    return trainer.should_stop or batch_index + 1 >= trainer.num_training_batches
