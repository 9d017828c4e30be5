"""Training for a given time."""

import logging
from math import ceil, inf
from time import perf_counter
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from segment.data.loading.datamodule import SegmentationDataModule

log = logging.getLogger(__name__)

PRELOAD_SHARE = 0.25
"""The most of the budget that goes to decoding ahead."""
VALIDATION_SHARE = 0.4
"""The most of it that goes to validation. A larger validation set must not starve training."""
STEPS_BETWEEN_AGREEMENTS = 4
SLOW_STEP_SECONDS = 10


class TimeBudget(Callback):
    """Ends training after `minutes`, which the module's learning-rate schedule then spans.

    Unlike Lightning's Timer it counts decoding and feature caching, and validation only up to a
    share. Without `minutes` it only keeps the time. Every rank reads the same `seconds`.
    """

    def __init__(self, minutes: float | None) -> None:
        self.minutes = minutes
        self.seconds = self.prepared = self.validation_seconds = 0.0
        self._resumed, self._validation_left = False, VALIDATION_SHARE * 60 * (minutes or 0)

    @property
    def progress(self) -> float:
        """From 0 to 1, through what the preparation has left of the budget."""
        budget = 60 * (self.minutes or inf)
        return (self.seconds - self.prepared) / max(budget - self.prepared, budget / 10)

    def charge(self, seconds: float) -> None:
        """Count work ahead of the first step. A resumed run has paid for it."""
        if not self._resumed:
            self.seconds = self.prepared = self.prepared + seconds

    def counted(self, validation_seconds: float) -> float:
        """How much of them the budget pays."""
        paid = min(validation_seconds, self._validation_left)
        self._validation_left -= paid
        return paid

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "prepared": self.prepared, "left": self._validation_left}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds, self.prepared = state_dict["seconds"], state_dict["prepared"]
        self._resumed, self._validation_left = True, state_dict.get("left", self._validation_left)

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        if stage == "fit" and isinstance(trainer.datamodule, SegmentationDataModule):
            start = perf_counter()
            trainer.datamodule.preload(PRELOAD_SHARE * 60 * (self.minutes or inf))
            self.charge(*greatest(trainer, perf_counter() - start))

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        self._origin, self._steps = perf_counter() - self.seconds, 0
        self._first_step: tuple[float, float] | None = (inf, 0) if self._resumed else None

    def on_after_backward(self, trainer: Trainer, *_: Any) -> None:
        """The last moment before the scheduler asks for the progress."""
        self._steps += 1
        if trainer.world_size == 1 or self._steps % STEPS_BETWEEN_AGREEMENTS == 0:
            [self.seconds] = greatest(trainer, perf_counter() - self._origin)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self.minutes:
            trainer.should_stop |= self.progress >= 1
            self._say_if_too_short(trainer, 60 * self.minutes)

    def on_validation_start(self, *_: Any) -> None:
        self._paused = perf_counter()

    def on_validation_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            [self.validation_seconds] = greatest(trainer, perf_counter() - self._paused)
            self._origin += self.validation_seconds - self.counted(self.validation_seconds)

    def _say_if_too_short(self, trainer: Trainer, budget: float) -> None:
        """Once, when the pace is known. The first step warms caches, so counts only if slow."""
        if self._first_step is None:
            slow = self.seconds - self.prepared > SLOW_STEP_SECONDS * self._steps
            self._first_step = (0, self.prepared) if slow else (self._steps, self.seconds)
        steps, since = self._steps - self._first_step[0], self.seconds - self._first_step[1]
        if steps > 0 and since > min(5, budget / 10):
            self._first_step = (inf, 0)
            needed = self.prepared + since / steps * trainer.num_training_batches
            if budget < needed < inf and trainer.is_global_zero:
                log.warning(
                    "minutes=%g will not cover one pass over the data, which takes about "
                    "minutes=%.1f. Give more time, a smaller data.size, or a lighter model.",
                    budget / 60,
                    ceil(needed / 6) / 10,
                )


def budget_of(trainer: Any) -> TimeBudget:
    """The Trainer's own, or one that sets no limit."""
    return next((c for c in trainer.callbacks if isinstance(c, TimeBudget)), TimeBudget(None))


def greatest(trainer: Trainer, *readings: float) -> list[float]:
    """Of each reading over the ranks, so that all decide alike on the same step."""
    if trainer.world_size == 1:
        return list(readings)
    own = torch.tensor(readings, dtype=torch.float32, device=trainer.strategy.root_device)
    return trainer.strategy.reduce(own, reduce_op="max").tolist()
