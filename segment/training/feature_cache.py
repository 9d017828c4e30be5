"""A frozen encoder's features: computed once, kept on disk, and in memory as far as they fit."""

import hashlib
import logging
import os
import shutil
from contextlib import suppress
from math import inf
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from segment.core.errors import require
from segment.core.files import atomic, cache_folder, digest
from segment.core.installation import versions
from segment.core.progress import progress
from segment.data.loading.datamodule import SegmentationDataModule
from segment.data.loading.datasets import TrainingWindows, WholeImages
from segment.models.segmenter import HasFrozenEncoder
from segment.training.module import SegmentationModule
from segment.training.time_budget import TimeBudget, budget_of

log = logging.getLogger(__name__)

FEATURE_SHARE = 0.55
"""The most of a time budget that goes to caching features."""
VIEWS_WITHOUT_BUDGET, MOST_VIEWS = 4, 32


class FeatureCache(Callback):
    """Trains on the cached features of `views` augmented views of each image.

    It does nothing for a network with no frozen encoder. A file is named by a hash of the encoder
    and of the very pixels it saw, so is never stale. The first rank computes for all.
    """

    def __init__(self, views: int | str = "auto", disk_gb: float = 20) -> None:
        self.views, self.disk_bytes = views, disk_gb * 1e9
        self.count = 0
        """The views of all images together. A resumed run must draw from the same."""
        self.encoder = ""
        """Its digest, by which `FromCache` finds the files."""
        self.seconds = 0.0
        """What they cost the run that computed them."""

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "encoder": self.encoder}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.count = state_dict["count"]

    def setup(self, *_: Any, **__: Any) -> None:
        self.count, self.seconds = 0, 0.0

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        if not isinstance(module.model.network, HasFrozenEncoder):
            return
        data = trainer.datamodule
        require(
            isinstance(data, SegmentationDataModule), "FeatureCache needs a SegmentationDataModule."
        )
        data.preload()
        budget = budget_of(trainer)
        found = self._fill(module, data, budget) if trainer.is_global_zero else None
        training, validation, seconds = trainer.strategy.broadcast(found)
        data.train_set.features, data.val_set.features = training, validation
        self.count, self._data = sum(map(len, training)), data
        budget.charge(seconds)

    def on_fit_end(self, *_: Any) -> None:
        if data := vars(self).pop("_data", None):  # it may go on to serve another network
            data.train_set.features, data.train_set.guesses, data.val_set.features = [], {}, []

    def on_exception(self, *_: Any) -> None:
        self.on_fit_end()

    def _fill(
        self, module: SegmentationModule, data: SegmentationDataModule, budget: TimeBudget
    ) -> tuple[list[Any], list[Path], float]:
        windows, modes = len(data.train_set), {m: m.training for m in module.modules()}
        minutes = budget.minutes
        views = MOST_VIEWS if minutes else VIEWS_WITHOUT_BUDGET
        most = (self.views if isinstance(self.views, int) else views) * windows
        most, minutes = (self.count, inf) if self.count else (most, minutes or inf)
        encoder = _CachingEncoder(module.eval())
        tiled, self.encoder = data.preprocessing.resize == "native", encoder.digest
        validation, cost = ([], 0.0) if tiled else _validation_files(data.val_set, encoder)
        paid = budget.counted(cost)
        left = minutes - (budget.prepared + paid) / 60
        training = self._training_views(data.train_set, encoder, most, left)
        for layer, mode in modes.items():
            layer.training = mode
        own = {file for views in training for *_, file in views}
        _evict(own | set(validation), self.disk_bytes)
        log.info(
            "Cached the features of %.1f augmented views an image, which counts as %.0f s.",
            sum(map(len, training)) / windows,
            self.seconds,
        )
        return training, validation, self.seconds + paid

    def _training_views(
        self, windows: TrainingWindows, encoder: _CachingEncoder, most: int, minutes: float
    ) -> list[Any]:
        """Add one view of each item after another, up to `most` views or a share of `minutes`.

        The views do not depend on the run's seed, so that the trials of a sweep share them. The
        first round may take half as long again, since an image without a view is not learnt from.
        """
        items, seconds = windows.items, FEATURE_SHARE * 60 * minutes
        order, views = np.random.default_rng(0).permutation(len(items)), list[Any]()
        order = order[np.argsort(order >= windows.labelled, stable=True)]
        with progress(None, "Caching features", unit=" views") as bar:
            for number in range(most):
                lap, slot = divmod(number, len(items))
                if number and self.seconds >= seconds * (1.5 if number < windows.labelled else 1):
                    break
                item, seed = items[order[slot]], (lap, int(order[slot]))
                start = perf_counter()
                image = windows.window(item, seed).image
                self.seconds += perf_counter() - start
                file, cost = encoder(image)
                self.seconds += cost
                if not lap:
                    views.append([])
                views[slot].append((item, seed, file))
                if not number:
                    _require_room(file, windows.labelled)
                    affordable = max(windows.labelled, self.disk_bytes // file.stat().st_size)
                if number == 7:
                    _say_if_too_slow(self.seconds / 8 * windows.labelled, 1.5 * seconds, minutes)
                bar.total = min(most, affordable, (number + 1) * seconds / self.seconds) // 1 + 1
                bar.update()
                if number + 1 >= affordable:
                    break
        return views


class _CachingEncoder:
    """From an image to the file of its features, and the seconds that computing them took."""

    def __init__(self, module: SegmentationModule) -> None:
        self.module, model = module, module.model
        frozen = hashlib.sha256()
        for tensor in (model.mean, model.std, *model.parameters()):
            if not tensor.requires_grad:
                frozen.update(tensor.detach().cpu().contiguous().numpy().data)
        # What it makes of one image stands in for its code and its buffers, which may be edited.
        side = model.multiple * -(-32 // model.multiple)
        probe = np.random.default_rng(0).integers(256, size=(side, side, model.channels))
        frozen.update(self._encode(probe.astype(np.uint8)).float().numpy().tobytes())
        if module.pickled_network is not None:  # which stands in for its arguments
            frozen.update(module.pickled_network.numpy().tobytes() or os.urandom(16))
        assert module.card
        head_only = getattr(model.network, "head_arguments", ())
        network = {k: v for k, v in module.card.network.items() if k not in head_only}
        setting = module.device.type, str(module.autocast_dtype), versions()
        self.digest = digest(frozen.hexdigest(), network, *setting)

    def __call__(self, image: np.ndarray) -> tuple[Path, float]:
        file = _file_of(self.digest, image)
        try:
            with safe_open(file, "pt") as stored:
                file.touch()
                return file, float(stored.metadata()["seconds"])
        except OSError, SafetensorError:
            start = perf_counter()
            features = self._encode(image).contiguous()
            seconds = perf_counter() - start
            with atomic(file) as scratch:
                scratch.write_bytes(save({"features": features}, {"seconds": str(seconds)}))
            return file, seconds

    def _encode(self, image: np.ndarray) -> torch.Tensor:
        module = self.module
        with torch.no_grad(), module.trainer.precision_plugin.forward_context():
            features = module.model.encode(torch.from_numpy(image)[None].to(module.device))
        return features[0].to("cpu", module.autocast_dtype)


class FromCache(torch.nn.Module):
    """`model`, but with the features that `encoder` has cached, where it has."""

    def __init__(self, model: Any, encoder: str) -> None:
        super().__init__()
        self.model, self.encoder = model, encoder

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        files, features = (_file_of(self.encoder, one) for one in images.cpu().numpy()), None
        with suppress(OSError, SafetensorError):
            features = torch.stack([load_file(file)["features"] for file in files]).to(
                images.device
            )
        if features is not None and not torch.is_autocast_enabled(images.device.type):
            features = features.float()
        return self.model.weighted_logits(images, features)[0][1]


def _file_of(encoder: str, image: np.ndarray) -> Path:
    name = hashlib.sha256(f"{encoder}{image.shape}".encode() + image.tobytes())
    return cache_folder("features", f"{name.hexdigest()[:32]}.safetensors")


def _validation_files(images: WholeImages, encoder: _CachingEncoder) -> tuple[list[Path], float]:
    found = []
    for index in progress(range(len(images)), "Caching validation features"):
        found.append(encoder(images[index]["image"]))
        if not index:
            _require_room(found[0][0], len(images))
    return [file for file, _ in found], sum(cost for _, cost in found)


def _evict(own: set[Path], disk_bytes: float) -> None:
    """Remove other runs' files, those used longest ago first, until the cache fits."""
    files = _cached_files()
    excess = sum(status.st_size for status in files.values()) - disk_bytes
    for file in sorted(files.keys() - own, key=lambda file: files[file].st_mtime):
        if excess > 0:
            file.unlink(missing_ok=True)
            excess -= files[file].st_size


def _cached_files() -> dict[Path, os.stat_result]:
    files = {}
    for file in cache_folder("features").glob("*.safetensors"):
        with suppress(FileNotFoundError):  # other runs write and evict meanwhile
            files[file] = file.stat()
    return files


def _require_room(file: Path, count: int) -> None:
    needed = file.stat().st_size * count
    held = sum(status.st_size for status in _cached_files().values())
    require(
        needed < held + shutil.disk_usage(file).free,
        f"The features need {needed / 1e9:.1f} GB, and {file.parent} has no room for them. "
        "Point SEGMENT_CACHE to a larger disk, or lower data.size.",
    )


def _say_if_too_slow(one_pass: float, allowed: float, minutes: float) -> None:
    if one_pass > allowed:
        log.warning(
            "Only about %d%% of the training images fit in this time, and the rest go unused. "
            "Give minutes=%.1f, a smaller data.size, or model=timm_fpn.",
            100 * allowed / one_pass,
            1.1 * minutes * one_pass / allowed + 0.05,
        )
