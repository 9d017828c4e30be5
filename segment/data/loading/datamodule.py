"""The one LightningDataModule. Every random choice follows from (seed, epoch, place in it)."""

import json
import logging
import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from math import inf
from pathlib import Path
from tempfile import NamedTemporaryFile, gettempdir
from time import perf_counter
from typing import Any
from uuid import uuid4

import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader

from segment.core.card import ModelCard
from segment.core.errors import require
from segment.core.files import digest
from segment.core.geometry import Preprocessing, snap
from segment.core.keys import check_keys
from segment.core.labels import Labels
from segment.core.presets import model_preset
from segment.core.process import child_context
from segment.core.progress import progress
from segment.data.dataset import Dataset, Item
from segment.data.loading.caches import MemoryCache
from segment.data.loading.datasets import TrainingWindows, WholeImages
from segment.data.loading.framing import choose_preprocessing, with_photos
from segment.data.loading.loaders import (
    ResumableLoader,
    TrainingSampler,
    UnpaddedSampler,
    affordable_workers,
    set_up_worker,
    start_workers,
)
from segment.data.loading.mirroring import augmentation_for
from segment.data.opening import open_dataset, reopen_dataset
from segment.data.settings import LOADER_KEYS, Loading, augment_config, data_config
from segment.data.unlabelled import with_unlabelled

log = logging.getLogger(__name__)

ANY_NETWORKS_MULTIPLE = 32


class SegmentationDataModule(LightningDataModule):
    """Audits and splits a data set at once. Its arguments are the `data.*` keys.

    `transform` is an albumentations transform or `Compose` for the training windows. `augment`
    is an `augment=` option or its keys: `default`, or `none` beside a `transform`. `root` may also
    be an open `Dataset`, which is then used as it is.

    A batch has `image`, uint8 RGB of NxHxWx3, and `mask`, uint8 class indices of NxHxW with 255
    for void. Outside training N is 1, `mask` has the photo's own size, and there is a `name`.
    """

    train_set: TrainingWindows
    val_set: WholeImages

    def __init__(
        self,
        root: str | os.PathLike[str] | Dataset | None = None,
        *,
        transform: Callable[..., Any] | None = None,
        augment: str | Mapping[str, Any] | None = None,
        seed: int | None = None,
        **keys: Any,
    ) -> None:
        super().__init__()
        is_open = isinstance(root, Dataset)
        config = data_config(_plain(keys if is_open else {"root": root, **keys}))
        check_keys(Loading, config, "data.")
        loading = {key: config[key] for key in LOADER_KEYS}
        self.size, self.resize, self.zoom, self.batch_size, self.workers, self.cache_gb = (
            loading.values()
        )
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        self.scratch = Path(gettempdir(), f"segment-{uuid4().hex}")
        """Where large decoded photos go when memory is full."""
        augment = augment_config(augment or ("default" if transform is None else "none"))
        own = [] if transform is None else [transform]
        transforms = [*augment["transforms"], *own]
        self._settings = None if is_open else {k: v for k, v in config.items() if k not in loading}
        opened = root if isinstance(root, Dataset) else open_dataset(self._settings or {})
        self.dataset = self._opened = with_unlabelled(opened)
        self.augmentation = augmentation_for(self.dataset, {**augment, "transforms": transforms})
        self._sampler_state = {"epoch": 0, "samples": 0}
        self._adapted_to: Any = None
        named = {} if self._settings is None else {"root": root, **keys}
        self.save_hyperparameters(_plain(named | loading | {"seed": self.seed, "augment": augment}))

    @property
    def labels(self) -> Labels:
        return self.dataset.labels

    @property
    def channels(self) -> int:
        """How many bands a batch has."""
        return self.dataset.bands.channels

    @property
    def preprocessing(self) -> Preprocessing:
        return self.train_set.preprocessing

    def setup(self, stage: str) -> None:
        self.adapt_to(self.trainer.lightning_module if self.trainer else None, stage)
        if stage == "fit" and self.trainer and not self.trainer.global_step:
            self.load_state_dict({"epoch": 0, "samples": 0})

    def adapt_to(self, module: Any, stage: str = "fit") -> None:
        """Settle what is `auto` by the module's recipe, or by its card if it has trained."""
        card: ModelCard | None = getattr(module, "card", None)
        recipe = getattr(module, "recipe", None) or model_preset({})["recipe"]
        multiple = getattr(module, "multiple", ANY_NETWORKS_MULTIPLE)
        if self.batch_size == "auto":
            self.batch_size = self.hparams["batch_size"] = recipe["batch_size"]
        self.dataset = self._dataset_for(card, stage)
        if card and (stage != "fit" or self._agrees_with(card.preprocessing)):
            preprocessing = card.preprocessing
        else:
            asked = {"size": self._size(multiple), "resize": self.resize, "zoom": self.zoom}
            preprocessing = choose_preprocessing(self.dataset, asked, recipe, multiple)
            preprocessing = with_photos(preprocessing, self.dataset)
        if self._adapted_to != (self.dataset, preprocessing):
            self._adapted_to, self._preloaded = (self.dataset, preprocessing), False
            self.cache = cache = MemoryCache(self.cache_gb * 1e9)
            self.train_set = TrainingWindows(
                self.dataset, preprocessing, self.augmentation, self.seed, cache, self.scratch
            )
            self.val_set = self._whole_images("val")

    def preload(self, seconds: float = inf) -> None:
        """Decode what fits in memory and in `seconds`, once for all of a machine's processes."""
        if self._preloaded:
            return
        self._preloaded, trainer = True, self.trainer
        several = trainer is not None and trainer.num_devices > 1
        if os.name != "posix" or not (several or self._wants_workers()):
            self._decode(seconds)  # Windows cannot hand a child a descriptor
            return
        with ExitStack() as named:
            shared = None
            if not (trainer and trainer.local_rank):
                file = named.enter_context(NamedTemporaryFile(prefix="segment-")).name
                shared = file, self.cache.share(file)
                if not several:
                    named.close()
                self._decode(seconds)
            if trainer and several:
                of_ranks: list[Any] = [None] * trainer.world_size
                torch.distributed.all_gather_object(of_ranks, shared)
                if not shared:
                    with suppress(FileNotFoundError):  # each rank may have a TMPDIR of its own
                        self.cache.attach(*of_ranks[trainer.global_rank - trainer.local_rank])
                trainer.strategy.barrier()

    def train_dataloader(self) -> DataLoader:
        self.preload()
        size = int(self.batch_size)
        rank, ranks = self._ranks()
        sampler = TrainingSampler(self.train_set, size, self.seed, self._sampler_state, rank, ranks)
        return self._loader(ResumableLoader, self.train_set, sampler, size, largest=0)

    def val_dataloader(self) -> DataLoader:
        return self._scoring_loader(self.val_set)

    def test_dataloader(self) -> DataLoader:
        if self.dataset.splits.get("test"):
            return self._scoring_loader(self._whole_images("test"))
        log.warning("The data has no test split, so its validation images stand in.")
        return self.val_dataloader()

    def predict_dataloader(self) -> DataLoader:
        return self.test_dataloader()

    def teardown(self, stage: str) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)

    def state_dict(self) -> dict[str, Any]:
        return dict(self._sampler_state)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._sampler_state.update(state_dict)

    def _dataset_for(self, card: ModelCard | None, stage: str) -> Dataset:
        """Split so that nothing that the card's model has trained on is validated on."""
        if self._settings is None or not (card and card.data):
            return self._opened
        for dataset in (self.dataset, self._opened):
            if digest(dataset.record()) == digest(card.data):
                return dataset
        if stage == "fit":
            return with_unlabelled(open_dataset(self._settings, earlier=card))
        return reopen_dataset(card, self._settings, trust=True)[0]

    def _size(self, multiple: int) -> Sequence[int] | str:
        """A transform that crops or resizes to one size gets windows of that size."""
        if not (fixed := self.augmentation.output_size):
            return self.size
        require(
            self.size == "auto" or tuple(self.size) == fixed,
            f"The transforms give {fixed[0]}x{fixed[1]} images, and the size is {self.size}. "
            "Leave the size at auto, or make them agree.",
        )
        return [side + -side % multiple for side in fixed]

    def _agrees_with(self, earlier: Preprocessing) -> bool:
        size: Any = self._size(earlier.multiple)
        size = earlier.size if size == "auto" else snap(size, earlier.multiple)
        zoom = earlier.zoom if self.zoom == "auto" else self.zoom
        resize = earlier.resize if self.resize == "auto" else self.resize
        return earlier == replace(
            earlier, resize=resize, size=size, zoom=zoom, bands=self.dataset.bands
        )

    def _whole_images(self, split: str) -> WholeImages:
        return WholeImages(self.dataset, self.dataset.splits[split], self.preprocessing, self.cache)

    def _decode(self, seconds: float) -> None:
        items, deadline = self.dataset.splits["train"], perf_counter() + seconds

        def load(item: Item) -> None:
            if self.cache.room and perf_counter() < deadline:
                self.train_set.source(item)

        with self.dataset.mapping() as map_items:
            list(progress(map_items(load, items), "Decoding", total=len(items), unit="image"))

    def _scoring_loader(self, images: WholeImages) -> DataLoader:
        rank, ranks = self._ranks()
        require(
            len(images) >= ranks,
            f"{ranks} devices need as many validation images, and there are {len(images)}. "
            "Lower trainer.devices.",
        )
        largest = max(range(len(images)), key=lambda index: images.items[index].area())
        return self._loader(DataLoader, images, UnpaddedSampler(images, ranks, rank), 1, largest)

    def _loader(
        self, kind: type[DataLoader], samples: Any, sampler: Any, batch_size: int, largest: int
    ) -> DataLoader:
        workers = self.workers if isinstance(self.workers, int) else 0
        if self.trainer and not workers and self._wants_workers():
            size = sum(getattr(part, "nbytes", 0) for part in samples[largest].values())
            workers = affordable_workers(batch_size * size, self.trainer.num_devices)
        fitting = self.trainer is not None and self.trainer.state.fn == "fit"
        loader = kind(
            samples,
            batch_size=batch_size,
            sampler=sampler,
            num_workers=workers,
            persistent_workers=workers > 0 and fitting,
            multiprocessing_context=child_context() if workers else None,
            worker_init_fn=set_up_worker,
            pin_memory=self._device() == "cuda",
            generator=torch.Generator(),  # or starting an epoch would draw from the global one
        )
        if loader.persistent_workers:
            start_workers(loader)
        return loader

    def _wants_workers(self) -> bool:
        """On a CPU the network has use for every core."""
        if self.workers == "auto":
            return self._device() != "cpu" and sys.platform == "linux"
        return bool(self.workers)

    def _device(self) -> str:
        return self.trainer.strategy.root_device.type if self.trainer else "cpu"

    def _ranks(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)


def _plain(value: Any) -> Any:
    """As a checkpoint can hold it: a path, for one, becomes text."""
    return json.loads(json.dumps(value, default=str))
