"""Batch norm statistics that belong to the present weights, as in Wu and Johnson's PreciseBN.

The running averages lag behind the weights, and after a short run still hold part of their start.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from math import ceil
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.utils.data import DataLoader, IterableDataset

from segment.data.loading.datasets import TrainingWindows
from segment.training.schedules import is_last_epoch

FEWEST_IMAGES, MOST_IMAGES = 16, 256
SHARE = 0.2
"""Of the batches trained on. A forward pass takes a third of a step, so this costs about 7%."""

NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


def learning_norms(model: nn.Module) -> list[Any]:
    """Those that gather statistics: one that is frozen in eval mode keeps what it has."""
    norms = (layer for layer in model.modules() if isinstance(layer, NORMS))
    return [norm for norm in norms if norm.training and norm.track_running_stats]


def calibration_batches(trainer: Trainer) -> Iterator[Any]:
    """Training batches that are the same on every rank and after a resume. None from a stream.

    They are a share of an epoch, or at the end of the whole run, whose weights matter most.
    """
    loader = trainer.train_dataloader
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset):
        return
    samples: Any = loader.dataset
    size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", 0)
    batches = trainer.num_training_batches
    if is_last_epoch(trainer):
        batches = max(batches, trainer.global_step * trainer.accumulate_grad_batches)
    count = ceil(np.clip(SHARE * batches * size, FEWEST_IMAGES, MOST_IMAGES) / size) if size else 0
    order = np.resize(np.random.default_rng(0).permutation(len(samples)), count * size).tolist()
    if isinstance(samples, TrainingWindows):  # whose windows differ by their place
        order = [(0, place, index) for place, index in enumerate(order)]
    for batch in batched(order, size or 1, strict=True):
        yield loader.collate_fn([samples[key] for key in batch])


@torch.no_grad()
def update_statistics(
    model: nn.Module, norms: list[Any], batches: Iterable[Any], forward: Callable[[Any], Any]
) -> None:
    """Set the statistics of `norms` to their means over `batches`, with dropout off."""
    modes = {layer: layer.training for layer in model.modules()}
    before = {norm: (norm.momentum, norm.num_batches_tracked.clone()) for norm in norms}
    model.eval()
    try:
        for count, batch in enumerate(batches, 1):
            for norm in norms:  # a norm that the pass does not reach keeps what it has
                norm.training, norm.momentum = True, 1 / count
            forward(batch)
    finally:
        for layer, mode in modes.items():
            layer.training = mode
        for norm, (momentum, tracked) in before.items():
            norm.momentum = momentum
            norm.num_batches_tracked.copy_(tracked)
