"""From a config to all that a trainer needs: data, network, model card and cached features."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from segment.core.card import ModelCard
from segment.core.configs import build
from segment.core.errors import UserError, require
from segment.core.files import write_text
from segment.core.model_files import has_checkpoint, last_checkpoint
from segment.data.dataset import Dataset
from segment.data.loading.caches import MemoryCache
from segment.data.loading.datamodule import SegmentationData
from segment.data.loading.framing import choose_preprocessing
from segment.data.loading.mirroring import augmentation_for
from segment.data.loading.views import Views
from segment.data.opening import open_dataset, reopen_dataset
from segment.models.checkpoint import BUILT_IN_NETWORKS, model_state, network_of, read_checkpoint
from segment.models.devices import pick_device, pick_dtype
from segment.models.segmenter import Segmenter, try_out
from segment.models.weights import load_earlier, load_pretrained
from segment.training.caching import fill_caches
from segment.training.losses import CombinedLoss
from segment.training.module import Objective, SegmentationModule
from segment.training.record import CARD_FILE, RunRecord, versions

log = logging.getLogger(__name__)


class OtherNetwork(UserError):
    def __init__(self, checkpoint: str, network: dict[str, Any]) -> None:
        super().__init__(f"init_from={checkpoint} holds another network.")
        self.network = network


@dataclass(frozen=True)
class Job:
    config: dict[str, Any]
    folder: Path
    module: SegmentationModule
    data: SegmentationData
    seconds: float
    """What the preparation is charged against minutes=."""


def prepare(config: dict[str, Any], folder: Path, record: RunRecord) -> Job:
    """A run that has a checkpoint keeps its card and its data; any other starts from the top."""
    device = first_device(config["trainer"])
    dtype = pick_dtype(config["precision"], device)
    augmentation_for(None, config["augment"])  # refuses a mistake before the audit
    resuming = has_checkpoint(folder)
    model, card, dataset = _reopen(config, folder) if resuming else _start(config, folder)
    augmentation, recipe = augmentation_for(dataset, config["augment"]), config["model"]["recipe"]
    loss = CombinedLoss(config["loss"], dataset.pixels("train"))
    objective = Objective(loss, recipe["loss_stride"], config["optimizer"], config["compile"])
    settings = config["data"]
    memory = MemoryCache(settings["cache_gb"] * 1e9)
    views = Views(
        dataset, card.preprocessing, augmentation, memory, folder / ".segment" / "decoded"
    )
    batch_size = (
        recipe["batch_size"] if settings["batch_size"] == "auto" else settings["batch_size"]
    )
    data = SegmentationData(views, batch_size, settings["workers"], config["seed"])
    log.info(
        "Training on %dx%d windows (resize %s, zoom %g) in batches of %d, in %s on %s.",
        *card.preprocessing.size,
        card.preprocessing.resize,
        card.preprocessing.zoom,
        batch_size,
        str(dtype).removeprefix("torch."),
        device.type,
    )
    seconds = fill_caches(config, data, model, device, record)
    return Job(config, folder, SegmentationModule(model, card, objective), data, seconds)


def first_device(trainer: dict[str, Any]) -> torch.device:
    """Where features are cached and the best checkpoint is scored."""
    device, listed = pick_device(trainer["accelerator"]), trainer["devices"]
    require(device.index is None, f"To choose that device, give trainer.devices=[{device.index}].")
    return torch.device(device.type, listed[0]) if isinstance(listed, list) else device


def unchanged_dataset(config: dict[str, Any], folder: Path) -> tuple[Dataset, ModelCard]:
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


def _start(config: dict[str, Any], folder: Path) -> tuple[Segmenter, ModelCard, Dataset]:
    earlier = read_checkpoint(config["init_from"]) if config["init_from"] else None
    dataset = open_dataset(config["data"], earlier=earlier and earlier[1])
    model = _initial_model(config, dataset, earlier)
    card = ModelCard(
        network_of(config["model"]),
        dataset.labels,
        choose_preprocessing(dataset, config["data"], config["model"]["recipe"], model.multiple),
        dataset.record(),
        {"precision": config["precision"], "seed": config["seed"], "versions": versions()},
    )
    if card.network["_target_"] not in BUILT_IN_NETWORKS:
        try_out(model, len(card.labels), card.preprocessing.size, first_device(config["trainer"]))
    write_text(folder / CARD_FILE, card.to_json())
    dataset.write_lists(folder)
    return model, card, dataset


def _reopen(config: dict[str, Any], folder: Path) -> tuple[Segmenter, ModelCard, Dataset]:
    dataset, card = unchanged_dataset(config, folder)
    last = last_checkpoint(folder)
    if not last.exists():
        earlier = read_checkpoint(config["init_from"]) if config["init_from"] else None
        return _initial_model(config, dataset, earlier), card, dataset
    model = Segmenter(build(network_of(config["model"]), num_classes=len(card.labels)))
    model.load_state_dict(model_state(read_checkpoint(last)[0]))
    return model, card, dataset


def _initial_model(
    config: dict[str, Any], dataset: Dataset, earlier: tuple[dict[str, Any], ModelCard] | None
) -> Segmenter:
    torch.manual_seed(config["seed"])
    network = network_of(config["model"])
    model = Segmenter(build(network, num_classes=len(dataset.labels)))
    if earlier:
        content, card = earlier
        free = getattr(model.network, "training_arguments", ())
        shaping = (card.network.keys() | network.keys()).difference(free)
        if any(card.network.get(key) != network.get(key) for key in shaping):
            raise OtherNetwork(config["init_from"], card.network)
        load_earlier(model, dataset.labels, model_state(content), card.labels)
    elif config["model"]["weights"] is not None:
        load_pretrained(model, config["model"]["weights"])
    return model
