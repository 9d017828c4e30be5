"""The `train` command's Trainer and callbacks, on one device or several."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from timm.layers import convert_sync_batchnorm
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from segment.core.configs import build, resolve
from segment.core.errors import UserError, require
from segment.core.model_files import last_checkpoint
from segment.core.process import preload_in_children, tune_process
from segment.core.progress import showing_log
from segment.data.loading.datamodule import SegmentationDataModule
from segment.models.devices import pick_device, pick_dtype
from segment.training.checkpoints import AtomicCheckpointIO, RunCheckpoints, SaveOnSignal
from segment.training.feature_cache import FeatureCache
from segment.training.history import History
from segment.training.loggers import RunLogger
from segment.training.module import PRECISIONS, SegmentationModule
from segment.training.record import RunRecord
from segment.training.resuming import ResumeWithChanges, SeedEachStep
from segment.training.schedules import NEVER, ValidationSchedule, build_scheduler, mode_of
from segment.training.self_training import SelfTraining
from segment.training.signals import Interrupted, passed_to_children
from segment.training.time_budget import TimeBudget

log = logging.getLogger(__name__)

QUIET_LEVELS = {
    **dict.fromkeys(("lightning", "lightning.pytorch", "lightning.fabric"), logging.ERROR),
    "lightning.pytorch.profilers": logging.INFO,
    "torch.utils.cpp_extension": logging.ERROR,  # CUDA tips, on a CPU
}


@contextmanager
def without_tips() -> Generator[None]:
    """Lightning's banners and tips speak of settings that are the command's to choose."""
    with ExitStack() as undo, warnings.catch_warnings():
        for name, level in QUIET_LEVELS.items():
            logger = logging.getLogger(name)
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        warnings.filterwarnings("ignore", module=r"lightning\.")
        warnings.filterwarnings("ignore", message="Grad strides do not match")
        yield


class SegmentTrainer(Trainer):
    def __setstate__(self, state: dict[str, Any]) -> None:
        """A spawned rank begins by unpickling its trainer, in a process with nothing set up."""
        vars(self).update(state)
        tune_process()
        preload_in_children(__name__)
        self._for_good = ExitStack()
        self._for_good.enter_context(showing_log())
        self._for_good.enter_context(without_tips())


def launched_ranks() -> tuple[int, int] | None:
    """The nodes, and the devices on each, where torchrun or srun started several processes."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_WORLD_SIZE" in os.environ:
        devices = int(os.environ["LOCAL_WORLD_SIZE"])
        return int(os.environ["WORLD_SIZE"]) // devices, devices
    if SLURMEnvironment.detect() and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        nodes, tasks = int(os.environ["SLURM_NNODES"]), int(os.environ["SLURM_NTASKS"])
        require(
            tasks % nodes == 0 and "," not in os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""),
            "Each node needs as many tasks. Give srun --ntasks-per-node=N in place of --ntasks.",
        )
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(tasks // nodes))  # Lightning needs it
        return nodes, tasks // nodes
    return None


def first_device(trainer: dict[str, Any]) -> torch.device:
    """Where the best checkpoint is scored."""
    device, listed = pick_device(trainer["accelerator"]), trainer["devices"]
    require(device.index is None, f"To choose that device, give trainer.devices=[{device.index}].")
    return torch.device(device.type, listed[0]) if isinstance(listed, list) else device


def check_settings(config: dict[str, Any]) -> None:
    """Meet the mistakes that only the libraries can find now, not after the data is prepared."""
    trainer, group = _trainer(config), "optimizer"
    spec = {key: value for key, value in config[group].items() if key != "backbone_lr_scale"}
    spec |= {"lr": 1} if spec.get("lr") == "chosen" else {}
    try:
        optimizer = build(spec, [torch.zeros(1, requires_grad=True)])
        build_scheduler(optimizer, trainer, config[group := "scheduler"], config["monitor"])
    except (TypeError, ValueError) as error:
        raise UserError(f"{group}.* is not valid: {error}") from error


def join_ranks(config: dict[str, Any]) -> Any:
    """The strategy that connects launched ranks, before there is work for them."""
    strategy = _trainer(config).strategy
    strategy.setup_environment()
    return strategy


def fit(
    config: dict[str, Any], folder: Path, module: SegmentationModule, data: SegmentationDataModule
) -> None:
    callbacks = _callbacks(config, folder, module.hparams["monitor"])
    trainer = _trainer(config, callbacks=callbacks, default_root_dir=folder / "logs")
    if trainer.world_size > 1 and trainer.strategy.root_device.type == "cuda":
        # Lightning's own conversion would drop the activations that timm's norm layers hold.
        convert_sync_batchnorm(module.model)

    def run() -> None:
        start = last if (last := last_checkpoint(folder)).exists() else None
        try:
            trainer.fit(module, datamodule=data, ckpt_path=start, weights_only=True)
        except MisconfigurationException as error:
            raise UserError(f"trainer.* is not valid: {error}") from error
        except SystemExit as stop:  # what Lightning makes of a second Ctrl-C
            raise Interrupted from stop

    if trainer.world_size == 1 or launched_ranks():
        run()
        return
    log.info("Starting %d processes.", trainer.world_size)
    with passed_to_children() as stop_request:
        try:
            run()
        except (ProcessRaisedException, ProcessExitedException) as error:
            if stop_request.made:
                raise Interrupted from error
            if mistake := re.search(r"(?ms).*^segment\.core\.errors\.UserError: (.*)", str(error)):
                raise UserError(mistake[1].strip()) from error
            raise


def _callbacks(config: dict[str, Any], folder: Path, monitor: str) -> list[Callback]:
    """In the order in which they must hear of each event: a checkpoint holds the others' state."""
    budget, settings = TimeBudget(config["minutes"]), config["trainer"]
    budget.charge(RunRecord(folder).content.get("teacher_seconds", 0))
    mode = mode_of(monitor) if config["monitor_mode"] == "auto" else config["monitor_mode"]
    logger = settings.get("logger", config["logger"])
    callbacks: list[Callback] = [RunLogger(logger, folder, config)] if logger else []
    callbacks += [
        budget,
        FeatureCache(**config["features"]),
        SelfTraining(),
        SeedEachStep(config["seed"]),
        ResumeWithChanges(),
        History(folder / "logs" / "metrics.csv", budget, settings["enable_progress_bar"]),
    ]
    if patience := config["patience"]:
        callbacks.append(
            EarlyStopping(monitor, 0, patience, mode=mode, strict=False, check_finite=False)
        )
    for given in (settings.get("callbacks"), config["callbacks"]):
        for name, spec in given.items() if isinstance(given, dict) else enumerate(given or ()):
            require(
                isinstance(spec, dict) and "_target_" in spec,
                "A callback is given as in '+callbacks.NAME={_target_:module.Class,key:value}'.",
            )
            kind, place = resolve(spec["_target_"]), folder / "checkpoints" / str(name)
            saves = isinstance(kind, type) and issubclass(kind, ModelCheckpoint)
            callbacks.append(build({"dirpath": place, **spec} if saves else spec))
    return [
        *callbacks,
        ValidationSchedule(config["validate_every"], budget),
        RunCheckpoints(folder, budget, monitor, mode),
        SaveOnSignal(last_checkpoint(folder)),
    ]


def _trainer(config: dict[str, Any], **parts: Any) -> Trainer:
    device = first_device(config["trainer"])
    settings = {
        "benchmark": device.type == "cuda" and not config["trainer"]["deterministic"],
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
        "log_every_n_steps": 20,
        **config["trainer"],
        "callbacks": None,
        **parts,
        **_distribution(config["trainer"], device),
        "accelerator": device.type,
        "precision": PRECISIONS[pick_dtype(config["precision"], device)],
        "max_epochs": config["epochs"] or -1,
        "check_val_every_n_epoch": NEVER,  # stock callbacks then wait for a validation
        "logger": False,  # RunLogger brings it
        "enable_autolog_hparams": False,
        "enable_checkpointing": True,
        "enable_progress_bar": False,
    }
    try:
        return SegmentTrainer(**settings)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"trainer.* is not valid: {error}") from error


def _distribution(settings: dict[str, Any], device: torch.device) -> dict[str, Any]:
    launched = launched_ranks()
    require(launched or settings["num_nodes"] == 1, "Several nodes need torchrun or srun.")
    nodes, devices = launched or (1, settings["devices"])
    if devices in ("auto", -1):
        devices = torch.cuda.device_count() if device.type == "cuda" else 1
    plugins: list[Any] = [AtomicCheckpointIO()]
    if not launched:
        plugins.append(LightningEnvironment())
    elif "LOCAL_WORLD_SIZE" not in os.environ:
        plugins.append(SLURMEnvironment(auto_requeue=False))
    chosen = {"num_nodes": nodes, "devices": devices, "plugins": plugins}
    if nodes == 1 and (len(devices) if isinstance(devices, list) else devices) == 1:
        return chosen
    require(
        not hasattr(sys, "ps1") and not sys.flags.interactive,
        "Several devices cannot start from a notebook. Run python -m segment.train in a terminal, "
        "or give trainer.devices=1.",
    )
    # Lightning's default launcher would run the command line again, and with it a whole sweep.
    strategy = DDPStrategy(
        start_method="popen" if launched else "spawn",
        find_unused_parameters=True,
        timeout=timedelta(hours=6),  # the other ranks wait while the first audits and caches
    )
    return chosen | {"strategy": strategy}
