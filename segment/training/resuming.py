"""Continuing a run: on the same random numbers, under changed settings, from an older release."""

from math import ceil
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from segment.training.record import RunRecord
from segment.training.schedules import ProgressLR


class SeedEachStep(Callback):
    """Dropout then draws the same numbers after a resume."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, module: Any, _: Any, index: int) -> None:
        if index % trainer.accumulate_grad_batches == 0:
            seed = hash((self.seed, trainer.global_step, trainer.global_rank)) % 2**63
            torch.default_generator.manual_seed(seed)  # torch.manual_seed takes far longer
            if module.device.type != "cpu":
                torch.get_device_module(module.device).manual_seed(seed)


class ResumeWithChanges(Callback):
    """Lets a resumed run take another batch size, other devices and another learning rate."""

    def setup(self, trainer: Any, *_: Any, **__: Any) -> None:
        self.step_size, self.batches = trainer.datamodule.batch_size * trainer.world_size, 0

    def state_dict(self) -> dict[str, Any]:
        return {"step_size": self.step_size, "batches": self.batches}

    def on_train_batch_end(self, trainer: Trainer, _: Any, __: Any, ___: Any, index: int) -> None:
        self.batches = index + 1

    def on_train_epoch_end(self, *_: Any) -> None:
        self.batches = 0

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        before = checkpoint["callbacks"][self.state_key]
        self.batches = before["batches"] * before["step_size"] // self.step_size
        counters = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]["current"]
        for name in counters:
            counters[name] += self.batches - before["batches"]
        if earlier := checkpoint.get("hyper_parameters", {}).get("lr"):
            factor = module.hparams["lr"] / earlier
            for group in checkpoint["optimizer_states"][0]["param_groups"]:
                group |= {key: group[key] * factor for key in group.keys() & {"lr", "initial_lr"}}
            for state in checkpoint["lr_schedulers"]:
                if "base_lrs" in state:
                    state["base_lrs"] = [rate * factor for rate in state["base_lrs"]]

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        if isinstance(scheduler := trainer.lr_scheduler_configs[0].scheduler, ProgressLR):
            together = trainer.accumulate_grad_batches
            steps_an_epoch = ceil(trainer.num_training_batches / together)
            scheduler.go_to(trainer.current_epoch * steps_an_epoch + self.batches // together)


def migrated(checkpoint: dict[str, Any], run: Path) -> dict[str, Any]:
    """Up to 0.2.0 one callback, Clock, held the state that several hold now."""
    if clock := checkpoint.get("callbacks", {}).pop("Clock", None):
        epoch, batches = clock["position"]["epoch"], clock["position"]["batch"]
        samples = batches * clock["step_size"]
        checkpoint["SegmentationDataModule"] = {"epoch": epoch, "samples": samples}
        checkpoint["callbacks"]["History"]["batches"] = clock["steps"]
        checkpoint["callbacks"] |= {
            "TimeBudget": {"seconds": clock["seconds"], "prepared": clock["prepared"]},
            "ValidationSchedule": {"validated": clock["validated"]},
            "ResumeWithChanges": {"step_size": clock["step_size"], "batches": batches},
            "RunCheckpoints": {"finished": clock["finished"]},
            "FeatureCache": {"count": RunRecord(run).content.get("cached_views", 0)},
        }
    return checkpoint
