"""Setting up Lightning's Trainer for a job, on one device or several."""

import logging
import os
import re
import sys
import warnings
from datetime import timedelta
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from timm.layers import convert_sync_batchnorm
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from segment.core.configs import build
from segment.core.errors import UserError, require
from segment.core.model_files import last_checkpoint
from segment.core.process import show_log, tune_process
from segment.models.devices import pick_dtype
from segment.training.checkpoints import AtomicCheckpointIO, Checkpoints, stored_clock
from segment.training.clock import Clock
from segment.training.history import History
from segment.training.job import Job, first_device
from segment.training.module import optimizer_spec
from segment.training.signals import Interrupted, passed_to_children

log = logging.getLogger(__name__)

PRECISIONS = {torch.float32: "32-true", torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}

# Lightning's banners and tips speak of settings that are ours to choose. Spawned ranks import
# this module too, which is why this stands here.
for _name in ("lightning", "lightning.pytorch", "lightning.fabric"):
    logging.getLogger(_name).setLevel(logging.ERROR)
logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # CUDA tips, on a CPU
logging.getLogger("lightning.pytorch.profilers").setLevel(logging.INFO)
warnings.filterwarnings("ignore", module=r"lightning\.")
warnings.filterwarnings("ignore", message="Grad strides do not match")


class SegmentTrainer(Trainer):
    def __setstate__(self, state: dict[str, Any]) -> None:
        """A spawned rank begins by unpickling its trainer, in a process with nothing set up."""
        vars(self).update(state)
        show_log()
        tune_process()


def launched_ranks() -> tuple[int, int] | None:
    """The nodes, and the devices on each, where torchrun or srun started several processes."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_WORLD_SIZE" in os.environ:
        devices = int(os.environ["LOCAL_WORLD_SIZE"])
        return int(os.environ["WORLD_SIZE"]) // devices, devices
    if SLURMEnvironment.detect() and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        nodes = int(os.environ["SLURM_NNODES"])
        return nodes, int(os.environ["SLURM_NTASKS"]) // nodes
    return None


def check_settings(config: dict[str, Any]) -> None:
    """Meet the mistakes that only the libraries can find now, not after the data is prepared."""
    _trainer(config, logger=False)
    build(config["scheduler"])
    try:
        build(optimizer_spec(config["optimizer"]), [torch.zeros(1, requires_grad=True)])
    except (TypeError, ValueError) as error:
        raise UserError(f"optimizer.* is not valid: {error}") from error


def join_ranks(config: dict[str, Any]) -> Any:
    """The strategy that connects launched ranks, before there is a job for them."""
    strategy = _trainer(config, logger=False).strategy
    strategy.setup_environment()
    return strategy


def fit(job: Job) -> None:
    if stored_clock(job.folder).get("finished"):
        return
    logger = TensorBoardLogger(job.folder / "logs", "", "tensorboard", default_hp_metric=False)
    trainer = _trainer(job.config, callbacks=_callbacks(job), logger=logger)
    require(
        len(job.data.val_items) >= trainer.world_size,
        f"{trainer.world_size} devices need as many validation images, and there are "
        f"{len(job.data.val_items)}. Lower trainer.devices.",
    )
    if trainer.world_size > 1 and trainer.strategy.root_device.type == "cuda":
        # Lightning's own conversion would drop the activations that timm's norm layers hold.
        convert_sync_batchnorm(job.module.model)

    def run() -> None:
        start = last if (last := last_checkpoint(job.folder)).exists() else None
        try:
            trainer.fit(job.module, datamodule=job.data, ckpt_path=start, weights_only=True)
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
            if mistake := re.search(r"^segment\.core\.errors\.UserError: (.*)", str(error), re.M):
                raise UserError(mistake[1]) from error
            raise


def _callbacks(job: Job) -> list[Callback]:
    """In the order in which they must hear of each event: a checkpoint holds the others' state."""
    config = job.config
    clock = Clock(config, build(config["scheduler"]), job.data.position, job.seconds)
    show_bar = config["trainer"]["enable_progress_bar"]
    callbacks = [clock, History(job.folder / "logs" / "metrics.csv", clock, show_bar)]
    if config["patience"]:
        mode = "min" if config["monitor"] == "loss" else "max"
        watched = f"val_{config['monitor']}"
        callbacks.append(
            EarlyStopping(watched, 0, config["patience"], mode=mode, check_on_train_epoch_end=False)
        )
    callbacks += [build(spec) for spec in config["trainer"].get("callbacks", {}).values()]
    return [*callbacks, Checkpoints(job.folder, clock, config["monitor"])]


def _trainer(config: dict[str, Any], **parts: Any) -> Trainer:
    device = first_device(config["trainer"])
    settings = {
        "benchmark": device.type == "cuda" and not config["trainer"]["deterministic"],
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
        **config["trainer"],
        "callbacks": None,
        **parts,
        **_distribution(config["trainer"], device),
        "accelerator": device.type,
        "precision": PRECISIONS[pick_dtype(config["precision"], device)],
        "max_epochs": -1,  # the clock ends the run
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "use_distributed_sampler": False,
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
