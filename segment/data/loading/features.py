"""A frozen encoder's features: computed once, kept on disk, and in memory as far as they fit."""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from segment.core.errors import UserError, require
from segment.core.files import atomic, cache_folder
from segment.core.progress import progress
from segment.data.dataset import Item, Sample
from segment.data.loading.views import Views

log = logging.getLogger(__name__)

FEATURE_SHARE = 0.55
"""The most of minutes= that goes to caching features."""

type Encode = Callable[[np.ndarray], Tensor]
type Seed = tuple[int, ...]


@dataclass
class CachedFeatures:
    """A file is named by a hash of the encoder and of the very pixels it saw, so is never stale."""

    views: Views
    encoder_digest: str
    training: list[list[tuple[Item, Seed, Path]]] = field(default_factory=list)
    """The cached views of each window."""
    validation: list[Path] = field(default_factory=list)
    seconds: float = 0.0
    """What the training views cost the run that computed them."""

    @property
    def windows(self) -> int:
        return len(self.training)

    @property
    def count(self) -> int:
        return sum(map(len, self.training))

    def cache_training(
        self, items: list[Item], encode: Encode, most: int, minutes: float, disk_bytes: float
    ) -> None:
        """Add one view of each item after another, up to `most` views or a share of `minutes`.

        The views do not depend on the run's seed, so that the trials of a sweep share them. The
        first round may take half as long again, since an image without a view is not learnt from.
        """
        seconds = FEATURE_SHARE * 60 * minutes
        order = np.random.default_rng(0).permutation(len(items))
        with progress(None, "Caching features", unit=" views") as bar:
            for number in range(most):
                lap, slot = divmod(number, len(items))
                if number and self.seconds >= seconds * (1 if lap else 1.5):
                    break
                item, seed = items[order[slot]], (lap, int(order[slot]))
                start = perf_counter()
                image = self.views.window(item, seed).image
                self.seconds += perf_counter() - start
                file, cost = self._cache(image, encode)
                self.seconds += cost
                if not lap:
                    self.training.append([])
                self.training[slot].append((item, seed, file))
                if not number:
                    _require_room(file, len(items))
                    affordable = max(len(items), disk_bytes // file.stat().st_size)
                if number == 7:
                    _say_if_too_slow(self.seconds / 8 * len(items), 1.5 * seconds, minutes)
                bar.total = min(most, affordable, (number + 1) * seconds / self.seconds) // 1 + 1
                bar.update()
                if number + 1 >= affordable:
                    break

    def cache_validation(self, items: list[Item], encode: Encode) -> None:
        for item in progress(items, "Caching validation features"):
            self.validation.append(self._cache(self.views.whole(item)[0], encode)[0])
            if len(self.validation) == 1:
                _require_room(self.validation[0], len(items))

    def evict_others(self, disk_bytes: float) -> None:
        """Remove other runs' files, those used longest ago first, until the cache fits."""
        own = {file for views in self.training for *_, file in views} | set(self.validation)
        files = _cached_files()
        excess = sum(status.st_size for status in files.values()) - disk_bytes
        for file in sorted(files.keys() - own, key=lambda file: files[file].st_mtime):
            if excess > 0:
                file.unlink(missing_ok=True)
                excess -= files[file].st_size

    def training_example(self, index: int, epoch: int) -> dict[str, Any]:
        cached = self.training[index]
        item, seed, file = cached[(epoch + index) % len(cached)]
        window: Sample = self.views.memory.get((item, seed), lambda: self.views.window(item, seed))
        return window._asdict() | {"features": self._read(file)}

    def for_validation(self, index: int) -> dict[str, Tensor]:
        return {"features": self._read(self.validation[index])} if self.validation else {}

    def _cache(self, image: np.ndarray, encode: Encode) -> tuple[Path, float]:
        name = hashlib.sha256(f"{self.encoder_digest}{image.shape}".encode() + image.tobytes())
        file = cache_folder("features", f"{name.hexdigest()[:32]}.safetensors")
        try:
            with safe_open(file, "pt") as stored:
                file.touch()
                return file, float(stored.metadata()["seconds"])
        except OSError, SafetensorError:
            start = perf_counter()
            features = encode(image).contiguous()
            seconds = perf_counter() - start
            with atomic(file) as scratch:
                scratch.write_bytes(save({"features": features}, {"seconds": str(seconds)}))
            return file, seconds

    def _read(self, file: Path) -> Tensor:
        def load() -> Tensor:
            try:
                with safe_open(file, "pt") as stored:
                    return stored.get_tensor("features").clone()
            except OSError as error:
                raise UserError(
                    f"{file} is gone from the feature cache; resume= computes it again. Runs side "
                    "by side need features.disk_gb for all, and several machines need a shared "
                    "SEGMENT_CACHE."
                ) from error

        return self.views.memory.get(file, load)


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
