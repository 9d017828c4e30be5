"""What falls due as a run goes on: the learning rate, and validation.

Our schedules are functions of progress, 0..1, which epochs and minutes both give.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, cos, inf, pi
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Timer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from segment.core.configs import build, resolve
from segment.core.errors import require
from segment.training.time_budget import TimeBudget, greatest

NEVER = 2**31
GUESSED_SECONDS = 0.02
"""For validating one image, until it has been timed."""


@dataclass(frozen=True)
class Constant:
    warmup: float = 0.0

    def __post_init__(self) -> None:
        valid = isinstance(self.warmup, int | float) and 0 <= self.warmup < 1
        require(valid, "scheduler.warmup is a share of the run: at least 0, and below 1.")

    def __call__(self, progress: float) -> float:
        if progress < self.warmup:
            return max(0.01, progress / self.warmup)
        return self.decay(min(1.0, (progress - self.warmup) / (1 - self.warmup)))

    def decay(self, progress: float) -> float:
        return 1.0


@dataclass(frozen=True)
class Polynomial(Constant):
    power: float = 0.9

    def decay(self, progress: float) -> float:
        return (1 - progress) ** self.power


class Cosine(Constant):
    def decay(self, progress: float) -> float:
        return (1 + cos(pi * progress)) / 2


@dataclass(frozen=True)
class Step(Constant):
    milestones: Sequence[float] = (0.6, 0.85)
    gamma: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        valid = isinstance(self.milestones, Sequence) and all(0 < m < 1 for m in self.milestones)
        require(valid, "scheduler.milestones is a list of shares of the run, as in [0.6,0.85].")

    def decay(self, progress: float) -> float:
        return self.gamma ** sum(progress >= milestone for milestone in self.milestones)


class ProgressLR(LRScheduler):
    """Follows `schedule` to whichever end comes first: of the steps, the epochs or the time."""

    def __init__(
        self, optimizer: Optimizer, schedule: Callable[[float], float], trainer: Any
    ) -> None:
        self.schedule, self.trainer = schedule, trainer
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        progress = self._progress()
        return [
            rate * (1 if progress is None else self.schedule(progress)) for rate in self.base_lrs
        ]

    def go_to(self, step: int) -> None:
        self.last_epoch = step
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        return {"last_epoch": self.last_epoch, "base_lrs": self.base_lrs}

    def _progress(self) -> float | None:
        """None where the run has no end."""
        trainer, shares = self.trainer, []
        if trainer.max_epochs != -1 or trainer.max_steps != -1:
            # Asking earlier would build the loaders before the run is set up.
            steps = trainer.estimated_stepping_batches if self.last_epoch else inf
            shares += [self.last_epoch / steps] if steps > 0 else []
        for callback in trainer.callbacks:
            if isinstance(callback, TimeBudget) and callback.minutes:
                shares.append(callback.progress)
            elif isinstance(callback, Timer) and (left := callback.time_remaining()) is not None:
                spent = callback.time_elapsed()
                shares.append(trainer.strategy.broadcast(spent / (spent + left)))
        return max(shares, default=None)


def build_scheduler(
    optimizer: Optimizer, trainer: Trainer | None, spec: Mapping[str, Any], monitor: str
) -> dict[str, Any]:
    """Lightning's config for a function of progress, or for a scheduler of torch's."""
    spec = dict(spec)
    interval, kind = spec.pop("interval", "epoch"), resolve(spec["_target_"])
    if not (isinstance(kind, type) and issubclass(kind, LRScheduler)):
        return {"scheduler": ProgressLR(optimizer, build(spec), trainer), "interval": "step"}
    if not issubclass(kind, ReduceLROnPlateau):
        return {"scheduler": build(spec, optimizer), "interval": interval}
    # The module steps it after each validation. Lightning would in every epoch, on old scores.
    scheduler = build({"mode": mode_of(monitor), **spec}, optimizer)
    return {"scheduler": scheduler, "monitor": monitor, "frequency": NEVER, "strict": False}


def mode_of(monitor: str) -> str:
    """A class's name, as in `val_iou_blossom`, does not make its score a loss."""
    return "min" if "loss" in monitor.partition("iou_")[0] else "max"


class ValidationSchedule(Callback):
    """Validates `every` so many epochs, and at the end.

    `auto` is up to 20 times, or under a time budget up to 8, and less often where it is slow.
    """

    def __init__(self, every: int | str, budget: TimeBudget) -> None:
        self.every, self.budget, self.validated = every, budget, 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"validated": self.validated}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.validated = state_dict["validated"]

    def on_fit_start(self, trainer: Trainer, *_: Any) -> None:
        trainer.check_val_every_n_epoch = 1  # Lightning then builds the loader ahead of training

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        # Ranks have unequal shares of the images, and must still validate on the same step.
        [self._guess] = greatest(trainer, GUESSED_SECONDS * sum(trainer.num_val_batches))

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        due = is_last_epoch(trainer) or self._is_due(trainer)
        trainer.check_val_every_n_epoch = 1 if due else NEVER

    def on_validation_end(self, *_: Any) -> None:
        self.validated = self.budget.seconds

    def _is_due(self, trainer: Trainer) -> bool:
        budget, every = self.budget, self.every
        if every == "auto" and budget.minutes:
            eighth = (60 * budget.minutes - budget.prepared) / 8
            since = budget.seconds - max(self.validated, budget.prepared)
            return since >= max(eighth, 20 * (budget.validation_seconds or self._guess))
        epochs = every if isinstance(every, int) else ceil((trainer.max_epochs or 1) / 20)
        return (trainer.current_epoch + 1) % epochs == 0


def is_last_epoch(trainer: Trainer) -> bool:
    epochs_end = 0 < (trainer.max_epochs or 0) <= trainer.current_epoch + 1
    return trainer.should_stop or epochs_end or trainer.global_step == trainer.max_steps
