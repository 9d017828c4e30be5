"""Where a run stands: its progress through epochs or minutes, and what falls due."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from math import ceil
from time import perf_counter
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from segment.data.loading.datamodule import Position
from segment.training.signals import StopRequest

log = logging.getLogger(__name__)

NEVER = 2**31
STEPS_BETWEEN_AGREEMENTS = 4
SLOW_STEP_SECONDS = 10


class Clock(Callback):
    """Sets the learning rate, spaces the validations and ends the run.

    `seconds` counts training alone, and starts at what preparing it cost. Every rank reads the
    same time and the same request to stop, so all decide alike on the same step.
    """

    def __init__(
        self,
        config: dict[str, Any],
        schedule: Callable[[float], float],
        position: Position,
        seconds: float,
    ) -> None:
        self.epochs, self.budget = config["epochs"], 60 * (config["minutes"] or 0)
        self.seed, self.validate_every = config["seed"], config["validate_every"]
        self.schedule, self.position = schedule, position
        self.seconds = self.prepared = self.validated = seconds
        self.validation_cost = 0.0
        self.steps, self.progress = 0, 0.0
        self.finished = self.interrupted = False
        self.stop_request = StopRequest()

    def state_dict(self) -> dict[str, Any]:
        kept = ("seconds", "prepared", "validated", "steps", "progress", "finished", "step_size")
        return {key: getattr(self, key) for key in kept} | {"position": asdict(self.position)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        state = dict(state_dict)
        vars(self.position).update(state.pop("position"))
        vars(self).update(state)

    def setup(self, trainer: Any, *_: Any, **__: Any) -> None:
        self.step_size = trainer.datamodule.batch_size * trainer.world_size

    def on_load_checkpoint(self, trainer: Trainer, _: Any, checkpoint: dict[str, Any]) -> None:
        """With another batch size or other devices, the same place is another batch's number."""
        state = checkpoint["callbacks"][self.state_key]
        before = state["position"]["batch"]
        state["position"]["batch"] = before * state.pop("step_size") // self.step_size
        counters = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]["current"]
        for name in counters:
            counters[name] += state["position"]["batch"] - before

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._rates = [group["lr"] for group in module.parameter_groups()]
        self._origin = perf_counter() - self.seconds
        self._first_step: tuple[int, float] | None = None
        self.stop_request.listen()

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        # Dropout then draws the same numbers after a resume.
        seed = hash((self.seed, self.steps, trainer.global_rank)) % 2**63
        torch.default_generator.manual_seed(seed)
        factor = self.schedule(self.progress)
        for group, rate in zip(trainer.optimizers[0].param_groups, self._rates, strict=True):
            group["lr"] = rate * factor

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.steps += 1
        self.position.batch += 1
        ends_epoch = self.position.batch >= trainer.num_training_batches
        if trainer.world_size == 1 or ends_epoch or self.steps % STEPS_BETWEEN_AGREEMENTS == 0:
            self._read_time(trainer)
        if self.epochs:
            self.progress = self.epochs_done(trainer) / self.epochs
        else:
            left = max(self.budget - self.prepared, self.budget / 10)
            self.progress = (self.seconds - self.prepared) / left
            self._say_if_too_short(trainer)
        trainer.should_stop |= self.progress >= 1
        due = trainer.should_stop or (not self.interrupted and self._validation_due())
        trainer.check_val_every_n_epoch = 1 if due else NEVER

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._paused = perf_counter()

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.validation_cost = perf_counter() - self._paused
        self._origin += self.validation_cost
        self._read_time(trainer)
        self.validated = self.seconds

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.position.epoch, self.position.batch = self.position.epoch + 1, 0
        self.finished = trainer.should_stop

    def epochs_done(self, trainer: Trainer) -> float:
        return self.position.epoch + self.position.batch / trainer.num_training_batches

    def _read_time(self, trainer: Trainer) -> None:
        readings = [perf_counter() - self._origin, self.validation_cost, self.stop_request.made]
        if trainer.world_size > 1:
            own = torch.tensor(readings, device=trainer.strategy.root_device)
            readings = trainer.strategy.reduce(own, reduce_op="max").tolist()
        self.seconds, self.validation_cost = readings[:2]
        self.interrupted = bool(readings[2])

    def _validation_due(self) -> bool:
        every = self.validate_every
        if every == "auto" and not self.epochs:
            spacing = max((self.budget - self.prepared) / 8, 10 * self.validation_cost)
            return self.seconds - self.validated >= spacing
        return (self.position.epoch + 1) % (
            ceil(self.epochs / 20) if every == "auto" else every
        ) == 0

    def _say_if_too_short(self, trainer: Trainer) -> None:
        """Once, when the pace is known. The first step warms caches, so counts only if slow."""
        if self._first_step is None:
            slow = self.seconds - self.prepared > SLOW_STEP_SECONDS * self.steps
            self._first_step = (0, self.prepared) if slow else (self.steps, self.seconds)
        steps, since = self.steps - self._first_step[0], self.seconds - self._first_step[1]
        if steps > 0 and since > min(5, self.budget / 10):
            self._first_step = (NEVER, 0.0)
            needed = self.prepared + since / steps * trainer.num_training_batches
            if needed > self.budget and trainer.is_global_zero:
                log.warning(
                    "minutes=%g will not cover one pass over the data, which takes about "
                    "minutes=%.1f. Give more time, a smaller data.size, or a lighter model.",
                    self.budget / 60,
                    ceil(needed / 6) / 10,
                )
