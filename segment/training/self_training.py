"""Filling in what sparse or absent labels leave void, from a frozen encoder's features.

A head that is shown a few clicks learns them by heart. A linear probe cannot, so its guesses make
the dense masks that the head learns from.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from math import ceil
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from lightning.pytorch import Callback
from torch import Tensor

from segment.core.labels import VOID
from segment.data.dataset import UNLABELLED_SPLIT, Entry
from segment.data.loading.datasets import TrainingWindows
from segment.training.time_budget import budget_of

log = logging.getLogger(__name__)

CELLS = 12_000
"""The most labelled patches that the probe is fitted on."""
DECAY, LIKENESS, CONFIDENCE = 3e-3, 0.1, 0.6
DENSE_PRIOR = 0.3
"""A probe on whole masks overlooks rare classes, so its prior is flattened by this power."""

type Cells = tuple[Tensor, Tensor]
"""The features of some patches, and the shares of the classes in each."""


class SelfTraining(Callback):
    """Put it after `FeatureCache`. It does nothing where all is labelled."""

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        windows = getattr(trainer.datamodule, "train_set", None)
        if not isinstance(windows, TrainingWindows):
            return
        dataset, start = windows.dataset, perf_counter()
        partial = dataset.sides["train"] * dataset.sparse + dataset.sides.get(UNLABELLED_SPLIT, [])
        if all(entry.filling for entry in partial):
            return
        if windows.features and hasattr(module.model.network, "patches"):
            windows.guesses = dict(_Guesser(windows, module.model.network).guesses())
            budget_of(trainer).charge(trainer.strategy.broadcast(perf_counter() - start))
        elif UNLABELLED_SPLIT in dataset.sides:
            windows.items = windows.items[: windows.labelled]
            log.warning("The unlabelled photos go unused: they need model=dinov2, or a teacher=.")


class _Guesser:
    def __init__(self, windows: TrainingWindows, network: Any) -> None:
        self.windows, self.network, self.dataset = windows, network, windows.dataset
        self.views = [view for views in windows.features for view in views]
        labelled = [view for view in self.views if view[0].pair.mask is not None]
        generator, drawn = torch.Generator().manual_seed(0), defaultdict(list)
        for entry, seed, file in labelled:
            features, shares = self._cells(file, windows.window(entry, seed).mask)
            some = torch.randperm(len(shares), generator=generator)[: ceil(CELLS / len(labelled))]
            drawn[entry].append((features[some], shares[some]))
        self.drawn = {entry: _joined(cells) for entry, cells in drawn.items()}
        features, shares = _joined(list(self.drawn.values()))
        self.centre, self.seen = features.mean(0), shares.mean(0).clamp(min=1e-6)
        self.probe = _fit_probe(features - self.centre, shares)

    @torch.no_grad()
    def guesses(self) -> Iterator[tuple[Path, np.ndarray]]:
        """Class indices for each view that has gaps, at four times the patches' resolution."""
        sparse = self.dataset.sparse
        views = [view for view in self.views if sparse or view[0].pair.mask is None]
        if not views:
            log.warning("The unlabelled photos go unused: there is no time left to encode them.")
            return
        logits = [self._logits(entry, self._grid(file)) for entry, _, file in views]
        # Clicks say little of how common a class is. The guesses themselves say more.
        prior = torch.stack([own.softmax(-1).mean((0, 1)) for own in logits]).mean(0)
        shift = prior.clamp(min=1e-6).log() * (1 if sparse else DENSE_PRIOR) - self.seen.log()
        for (entry, _, file), own in zip(views, logits, strict=True):
            planes = (own + shift * (self.seen > 1e-6)).permute(2, 0, 1)[None]
            confidence, guess = (
                F.interpolate(planes, scale_factor=4, mode="bilinear")[0].softmax(0).max(0)
            )
            doubtful = confidence < (0 if self._is_clicked(entry) else CONFIDENCE)
            yield file, guess.masked_fill(doubtful, VOID).byte().numpy()

    def _logits(self, entry: Entry, grid: Tensor) -> Tensor:
        """In a labelled photo: only the classes drawn there, and more so where it looks alike."""
        logits = self.probe(grid - self.centre)
        if not self._is_clicked(entry):
            return logits
        features, shares = self.drawn[entry]
        likeness = F.normalize(grid - self.centre, dim=-1) @ F.normalize(features - self.centre).T
        votes = (likeness / LIKENESS).exp() @ shares
        # A class whose clicks no view shows gets the others' mean.
        votes = torch.where(
            shares.sum(0) > 0, votes, votes.sum(-1, keepdim=True) / shares.any(0).sum()
        )
        drawn = torch.from_numpy(np.isin(range(shares.shape[1]), list(entry.classes)))
        return (logits + votes.log() / 2).masked_fill(~drawn, -1e4)

    def _is_clicked(self, entry: Entry) -> bool:
        """A photo has each of its classes drawn. A scene's block has only some."""
        return entry in self.drawn and len(self.drawn[entry][1]) > 0 and not self.dataset.is_scene

    def _grid(self, file: Path) -> Tensor:
        features = self.windows.cached(file)[None].float()
        return self.network.patches(features, self.windows.preprocessing.size)[0]

    def _cells(self, file: Path, mask: np.ndarray) -> Cells:
        grid, classes = self._grid(file), len(self.dataset.labels)
        rows, columns = np.nonzero(mask != VOID)
        patch = mask.shape[0] // grid.shape[0]
        places = (rows // patch * grid.shape[1] + columns // patch) * classes + mask[rows, columns]
        counts = np.bincount(places, minlength=grid[..., 0].numel() * classes).reshape(-1, classes)
        shares = torch.from_numpy(counts).float()
        return grid.flatten(0, 1)[shares.any(1)], F.normalize(shares[shares.any(1)], p=1)


def _joined(cells: list[Cells]) -> Cells:
    features, shares = map(torch.cat, zip(*cells, strict=True))
    return features, shares


@torch.enable_grad()
def _fit_probe(features: Tensor, shares: Tensor) -> Any:
    """Logistic regression."""
    weight = torch.zeros(shares.shape[1], features.shape[1], requires_grad=True)
    bias = torch.zeros(shares.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=30, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = (
            F.cross_entropy(F.linear(features, weight, bias), shares)
            + DECAY * weight.square().sum()
        )
        value.backward()
        return value

    optimizer.step(loss)
    return lambda grid: F.linear(grid, weight.detach(), bias.detach())
