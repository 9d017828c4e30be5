"""One run from start to end: hold its folder, train, score the best checkpoint, record it all."""

import logging
import shutil
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from math import floor, inf
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

from segment.core.card import ModelCard
from segment.core.errors import UserError, require, require_choice
from segment.core.files import read_json, remove_partial_files, write_text
from segment.core.installation import versions
from segment.core.migration import upgraded_network
from segment.core.model_files import has_checkpoint, last_checkpoint
from segment.core.outputs import claim
from segment.data.dataset import Dataset
from segment.data.loading.datamodule import SegmentationDataModule
from segment.data.opening import open_dataset, reopen_dataset
from segment.data.settings import LOADER_KEYS
from segment.data.splits.unseen import to_score
from segment.data.unlabelled import with_unlabelled
from segment.inference.loading import load_predictor
from segment.inference.predictor import Predictor
from segment.models.checkpoint import BUILT_IN_NETWORKS, model_state, read_checkpoint
from segment.models.devices import pick_dtype
from segment.models.segmenter import try_out
from segment.models.weights import load_earlier
from segment.reports import evaluation
from segment.reports.runs import STARTING_WEIGHTS
from segment.training import auto
from segment.training.feature_cache import FromCache
from segment.training.module import SegmentationModule, score_names
from segment.training.record import (
    CARD_FILE,
    WRITES,
    RunRecord,
    hardware,
    require_no_run,
    starting_weights,
    write_config,
)
from segment.training.resuming import migrated
from segment.training.signals import Interrupted, handlers_restored
from segment.training.teaching import TEACHING_SHARE, taught
from segment.training.trainer import (
    check_settings,
    first_device,
    fit,
    join_ranks,
    launched_ranks,
    without_tips,
)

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


class OtherNetwork(UserError):
    def __init__(self, checkpoint: str, network: dict[str, Any]) -> None:
        super().__init__(f"init_from={checkpoint} holds another network.")
        self.network = network


@without_tips()
def run(config: dict[str, Any], about: dict[str, Any]) -> Path | None:
    """Train, or continue where `config["resume"]` says so. Only the first rank gets the folder."""
    ranks = join_ranks(config) if launched_ranks() else None
    if ranks and not ranks.is_global_zero:
        if arguments := ranks.broadcast(None):
            fit(*arguments)
        return None
    share = ranks.broadcast if ranks else lambda arguments: arguments
    with claim(config["output"], "train", [*WRITES, *evaluation.WRITES]) as folder:
        record = RunRecord(folder)
        if not config["resume"]:
            require_no_run(folder)
            record.content.clear()
        if record.content.get("status") == "finished":
            _unchanged_dataset(config, folder)
            log.info("This run has already finished.")
            share(None)
        else:
            with handlers_restored(), torch.random.fork_rng([]), _recorded(record, about):
                _train(config, folder, record, share)
        return folder


def _train(
    config: dict[str, Any], folder: Path, record: RunRecord, share: Callable[[Any], Any]
) -> None:
    start, before = perf_counter(), record.content.get("total_seconds", 0)
    remove_partial_files(folder)
    if not config["resume"]:
        write_config(folder, config)
    check_settings(config)
    device = first_device(config["trainer"])
    config, module, data = _prepare(config, record, device)
    write_config(folder, config)  # what a resume changed, now that it has proved good
    record.update(hardware=hardware(device))
    if _stored_state(folder).get("RunCheckpoints", {}).get("finished"):
        share(None)
    else:
        share((config, folder, module, data))
        try:
            fit(config, folder, module, data)
        finally:
            shutil.rmtree(data.scratch, ignore_errors=True)
    state = _stored_state(folder)
    seconds = state["TimeBudget"]["seconds"]
    record.update(train_seconds=seconds, total_seconds=before + perf_counter() - start)
    data.cache.entries.clear()
    predictor = load_predictor(folder, trust=True, device=str(device))
    if encoder := state["FeatureCache"].get("encoder"):  # which is most of the work
        backend: Any = predictor.backend
        backend.segmenter = FromCache(backend.segmenter, encoder)
    dataset, warnings = data.dataset, _unseen_images(state, data.train_set.labelled)
    selection = to_score(dataset, dataset.splits["val"], predictor.card)
    evaluation.write_evaluation(
        predictor, dataset, selection, folder, record.content, warnings=warnings
    )
    _say_if_collapsed(read_json(folder / "metrics.json"))
    record.update(status="finished", total_seconds=before + perf_counter() - start)


def _prepare(
    config: dict[str, Any], record: RunRecord, device: torch.device
) -> tuple[dict[str, Any], SegmentationModule, SegmentationDataModule]:
    """A run that has a checkpoint keeps its card and its data; any other starts from the top."""
    dtype, folder = pick_dtype(config["precision"], device), record.file.parent
    has_weights = last_checkpoint(folder).exists()
    earlier = config["init_from"] and not has_weights and read_checkpoint(config["init_from"])
    teacher = config["teacher"] and load_predictor(
        config["teacher"], trust=config["trust"], device=device
    )
    if has_checkpoint(folder):
        dataset, card = _unchanged_dataset(config, folder)
    else:
        cards = [earlier[1]] if earlier else []
        cards += [teacher.card] if teacher else []
        dataset, card = open_dataset(config["data"], earlier=cards), None
    dataset = with_unlabelled(dataset)
    if auto.is_auto(config):
        choice = record.content.get("choice") if card else None
        choice = choice or (
            auto.continued(earlier[1]) if earlier else auto.choose(dataset, config, device)
        )
        config = auto.settled(config, choice)
        require(
            config["trust"] or not earlier or config["model"]["_target_"] in BUILT_IN_NETWORKS,
            f"init_from={config['init_from']} names code outside segment. Give its model=.",
        )
        record.update(choice=choice)
        log.info("Chose %s.", choice["reason"])
    if teacher:
        dataset = _taught(dataset, teacher, config, record)
    loading = {key: config["data"][key] for key in LOADER_KEYS}
    if card:
        loading |= {key: getattr(card.preprocessing, key) for key in ("size", "resize", "zoom")}
    data = SegmentationDataModule(
        dataset, **loading, augment=config["augment"], seed=config["seed"]
    )
    data.scratch = folder / ".segment" / "decoded"
    torch.default_generator.manual_seed(config["seed"])
    monitor = _monitored(config, score_names(dataset.labels))
    scheduler = config["scheduler"]
    if config["monitor_mode"] != "auto" and scheduler["_target_"].endswith("ReduceLROnPlateau"):
        scheduler = {"mode": config["monitor_mode"], **scheduler}
    module = SegmentationModule(
        config["model"] | ({"weights": None} if has_weights or earlier else {}),
        dataset.labels,
        scheduler=scheduler,
        monitor=monitor,
        **{key: config[key] for key in ("optimizer", "loss", "compile")},
    )
    module.card, module.provenance = card, {key: config[key] for key in ("precision", "seed")}
    if start := card.provenance.get(STARTING_WEIGHTS) if card else starting_weights(config):
        module.provenance[STARTING_WEIGHTS] = start
    module.adapt_to(data)
    assert module.card
    if earlier:
        _start_from(module, module.card, *earlier, config["init_from"])
    preprocessing = module.card.preprocessing
    if not card:
        if module.card.network["_target_"] not in BUILT_IN_NETWORKS:
            try_out(module.model, len(dataset.labels), preprocessing.size, device)
        write_text(folder / CARD_FILE, module.card.to_json())
        dataset.write_lists(folder)
    log.info(
        "Training on %dx%d windows (resize %s, zoom %g) in batches of %d, in %s on %s.",
        *preprocessing.size,
        preprocessing.resize,
        preprocessing.zoom,
        data.batch_size,
        str(dtype).removeprefix("torch."),
        device.type,
    )
    return config, module, data


def _taught(
    dataset: Dataset, teacher: Predictor, config: dict[str, Any], record: RunRecord
) -> Dataset:
    """A resumed run must have the same photos, and has paid for them."""
    count = record.content.get("taught") if has_checkpoint(record.file.parent) else None
    allowed = TEACHING_SHARE * 60 * (config["minutes"] or inf)
    dataset, seconds = taught(dataset, teacher, config["teacher"], allowed, count)
    if count is None:
        count = sum(bool(entry.filling) for entry in dataset.entries.values())
        record.update(taught=count, teacher_seconds=seconds)
    return dataset


def _monitored(config: dict[str, Any], scores: list[str]) -> str:
    """A validation score goes by its name with or without `val_`."""
    typed = config["monitor"]
    if f"val_{typed}" in scores:
        return f"val_{typed}"
    if not (typed in scores or config["callbacks"] or config["trainer"].get("callbacks")):
        require_choice("monitor", typed, [*(n.removeprefix("val_") for n in scores), "train_loss"])
    return typed


def _start_from(
    module: SegmentationModule, own: ModelCard, content: dict[str, Any], card: ModelCard, name: str
) -> None:
    free = getattr(module.model.network, "training_arguments", ())
    theirs, ours = upgraded_network(card.network), upgraded_network(own.network)
    if any(theirs.get(key) != ours.get(key) for key in (theirs.keys() | ours.keys()) - {*free}):
        raise OtherNetwork(name, theirs)
    load_earlier(module.model, own.labels, model_state(content), card.labels)


def _unchanged_dataset(config: dict[str, Any], folder: Path) -> tuple[Dataset, ModelCard]:
    card = ModelCard.from_json((folder / CARD_FILE).read_text("utf-8"), folder / CARD_FILE)
    # The layout is the one that the config names, which the user has typed or trusted.
    settings = card.data["settings"] | {key: config["data"][key] for key in ("root", "layout")}
    dataset, changes = reopen_dataset(card, settings, trust=True)
    require(
        not changes,
        f"The data has changed since the run in {folder} began. {' '.join(changes)}\n"
        f"Restore it, or start a new run on the data as it is now with init_from={folder}.",
    )
    return dataset, card


def _stored_state(folder: Path) -> dict[str, Any]:
    """Of the callbacks in last.ckpt; empty if there is none."""
    last = last_checkpoint(folder)
    return migrated(read_checkpoint(last)[0], folder)["callbacks"] if last.exists() else {}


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


def _unseen_images(state: dict[str, Any], windows: int) -> list[str]:
    drawn = state["History"]["batches"] * state["ResumeWithChanges"]["step_size"]
    seen = min(drawn, state["FeatureCache"]["count"] or drawn) / windows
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
