"""One run from start to end: hold its folder, train, score the best checkpoint, record it all."""

import logging
import shutil
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from math import floor
from pathlib import Path
from time import perf_counter
from typing import Any

from segment.core.errors import UserError
from segment.core.files import read_json, remove_partial_files
from segment.core.outputs import claim
from segment.inference.predictor import load_predictor
from segment.reports import evaluation
from segment.training.checkpoints import stored_clock
from segment.training.job import Job, first_device, prepare, unchanged_dataset
from segment.training.record import (
    WRITES,
    RunRecord,
    hardware,
    require_no_run,
    versions,
    write_config,
)
from segment.training.signals import Interrupted, handlers_restored
from segment.training.trainer import check_settings, fit, join_ranks, launched_ranks

log = logging.getLogger(__name__)

# What libraries say of a setting that cannot work, and what the user can do about it.
REMEDIES = {
    ("out of memory", "can't allocate memory", "Unable to allocate", "MemoryError"): (
        "Out of memory. Lower data.batch_size (trainer.accumulate_grad_batches makes up for it), "
        "data.size or data.cache_gb."
    ),
    ("Expected more than 1 value per channel",): (
        "This network's batch norm needs more than one image a batch. Raise data.batch_size."
    ),
    ("exited unexpectedly", "is killed by signal"): (
        "A loader worker ended. If no cause stands above, memory or /dev/shm ran out: lower "
        "data.workers or data.batch_size."
    ),
    ("No space left on device",): "The disk is full. Free some space.",
}


def run(config: dict[str, Any], about: dict[str, Any]) -> Path | None:
    """Train, or continue where `config["resume"]` says so. Only the first rank gets the folder."""
    ranks = join_ranks(config) if launched_ranks() else None
    if ranks and not ranks.is_global_zero:
        if job := ranks.broadcast(None):
            fit(job)
        return None
    share = ranks.broadcast if ranks else lambda job: job
    with claim(config["output"], "train", [*WRITES, *evaluation.WRITES]) as folder:
        record = RunRecord(folder)
        if not config["resume"]:
            require_no_run(folder)
            record.content.clear()
        if record.content.get("status") == "finished":
            unchanged_dataset(config, folder)
            log.info("This run has already finished.")
            share(None)
        else:
            with handlers_restored(), _recorded(record, about):
                _train(config, folder, record, share)
        return folder


def _train(
    config: dict[str, Any], folder: Path, record: RunRecord, share: Callable[[Job], Any]
) -> None:
    start, before = perf_counter(), record.content.get("total_seconds", 0)
    remove_partial_files(folder)
    if not config["resume"]:
        write_config(folder, config)
    check_settings(config)
    job = prepare(config, folder, record)
    write_config(folder, config)  # what a resume changed, now that it has proved good
    record.update(hardware=hardware(config["trainer"]["accelerator"]))
    share(job)
    try:
        fit(job)
    finally:
        shutil.rmtree(job.data.views.scratch, ignore_errors=True)
    clock = stored_clock(folder)
    record.update(train_seconds=clock["seconds"], total_seconds=before + perf_counter() - start)
    job.data.views.memory.entries.clear()
    predictor = load_predictor(folder, trust=True, device=str(first_device(config["trainer"])))
    dataset = job.data.views.dataset
    warnings = _unseen_images(job, clock["steps"] * clock["step_size"])
    evaluation.write_evaluation(
        predictor, dataset, dataset.splits["val"], folder, record.content, warnings=warnings
    )
    _say_if_collapsed(read_json(folder / "metrics.json"))
    record.update(status="finished", total_seconds=before + perf_counter() - start)


@contextmanager
def _recorded(record: RunRecord, about: dict[str, Any]) -> Generator[None]:
    """Keep run.json and the log file true to what happens within."""
    folder = record.file.parent
    record.update(**about | record.content | {"status": "running", "error": None})
    record.update(versions=versions())
    (folder / "logs").mkdir(exist_ok=True)
    file = logging.FileHandler(folder / "logs" / "train.log", encoding="utf-8")
    logging.getLogger("segment").addHandler(file)
    try:
        yield
    except (Interrupted, KeyboardInterrupt) as stop:
        record.update(status="interrupted")
        raise Interrupted(folder) from stop
    except Exception as error:
        said = f"{type(error).__name__}: {error}"
        remedy = next((r for signs, r in REMEDIES.items() if any(s in said for s in signs)), None)
        cause = str(error) if isinstance(error, UserError) else remedy or said
        with suppress(UserError):  # the disk may be what failed
            record.update(status="failed", error=cause)
        if remedy and not isinstance(error, UserError):
            raise UserError(remedy) from error
        raise
    finally:
        logging.getLogger("segment").removeHandler(file)
        with suppress(OSError):
            file.close()


def _unseen_images(job: Job, drawn: int) -> list[str]:
    data = job.data
    seen = min(drawn, data.features.windows if data.features else drawn) / len(data.train_items)
    if seen >= 1:
        return []
    return [
        f"The run was too short: it saw only {floor(100 * seen)}% of the training images. "
        "A longer one should score higher."
    ]


def _say_if_collapsed(metrics: dict[str, Any]) -> None:
    scored = {name: iou for name, iou in metrics["iou"].items() if iou is not None}
    found = [name for name, iou in scored.items() if iou > 1e-3]
    if len(found) <= 1 < len(scored):
        log.warning(
            "The model finds only one class%s. Usually the run was too short (raise minutes=, or "
            "take a pretrained model such as model=dinov2), the other classes are very rare "
            "(loss.cross_entropy.class_weights=auto) or small (raise data.zoom), or the masks do "
            "not match their photos (python -m segment.check).",
            "".join(f", {name}" for name in found),
        )
