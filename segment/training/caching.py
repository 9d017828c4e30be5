"""The work ahead of the first step: decoding photos, and a frozen encoder's features."""

import hashlib
import logging
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
import torch

from segment.core.files import digest
from segment.data.loading.datamodule import SegmentationData
from segment.data.loading.features import CachedFeatures
from segment.models.checkpoint import network_of
from segment.models.devices import pick_dtype
from segment.models.segmenter import HasFrozenEncoder, Segmenter
from segment.training.record import RunRecord, versions

log = logging.getLogger(__name__)

PRELOAD_SHARE = 0.25
"""The most of minutes= that goes to decoding ahead."""
VIEWS_WITHOUT_BUDGET, MOST_VIEWS = 4, 32


def fill_caches(
    config: dict[str, Any],
    data: SegmentationData,
    model: Segmenter,
    device: torch.device,
    record: RunRecord,
) -> float:
    """Gives the seconds that are charged against minutes=."""
    start = perf_counter()
    data.preload(PRELOAD_SHARE * 60 * (config["minutes"] or inf), device)
    seconds = perf_counter() - start
    if isinstance(model.network, HasFrozenEncoder):
        data.features = _cache_features(config, data, model, device, record)
        seconds += data.features.seconds
    return seconds


def _cache_features(
    config: dict[str, Any],
    data: SegmentationData,
    model: Segmenter,
    device: torch.device,
    record: RunRecord,
) -> CachedFeatures:
    dtype = pick_dtype(config["precision"], device)

    @torch.no_grad()
    def encode(image: np.ndarray) -> torch.Tensor:
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            return model.encode(torch.from_numpy(image)[None].to(device))[0].to("cpu", dtype)

    cache = CachedFeatures(data.views, _encoder_digest(config, model, device, dtype))
    items, views = data.train_items, config["features"]["views"]
    minutes, disk = config["minutes"] or inf, config["features"]["disk_gb"] * 1e9
    if views == "auto":
        views = MOST_VIEWS if config["minutes"] else VIEWS_WITHOUT_BUDGET
    most = views * len(items)
    if record.content.get("cached_views"):  # a resumed run must draw from the same views
        most, minutes = record.content["cached_views"], inf
    model.eval().to(device)
    cache.cache_training(items, encode, most, minutes, disk)
    if data.views.preprocessing.resize != "native":  # where it is, validation tiles the image
        cache.cache_validation(data.val_items, encode)
    model.train().cpu()
    cache.evict_others(disk)
    record.update(cached_views=cache.count)
    log.info(
        "Cached the features of %.1f augmented views an image, which counts as %.0f s.",
        cache.count / len(items),
        cache.seconds,
    )
    return cache


def _encoder_digest(
    config: dict[str, Any], model: Segmenter, device: torch.device, dtype: torch.dtype
) -> str:
    """All that the features depend on, apart from the image."""
    frozen = hashlib.sha256()
    for tensor in (model.mean, model.std, *model.parameters()):
        if not tensor.requires_grad:
            frozen.update(tensor.detach().contiguous().numpy().data)
    head_only = getattr(model.network, "head_arguments", ())
    network = {k: v for k, v in network_of(config["model"]).items() if k not in head_only}
    return digest(frozen.hexdigest(), network, device.type, str(dtype), versions())
