"""Choosing the photos that stand best for all the others, by a foundation model's features."""

from collections.abc import Iterable, Sequence
from itertools import batched
from statistics import fmean

import numpy as np
import torch

from segment.core.configs import build
from segment.core.geometry import Size
from segment.core.presets import model_preset
from segment.core.progress import progress
from segment.inference.predictor import Predictor
from segment.models.checkpoint import network_of
from segment.models.devices import pick_device, pick_dtype
from segment.models.segmenter import Segmenter
from segment.models.weights import load_pretrained
from segment.scoring.confidence import doubt

_PATCHES, _BATCH = 12, 8


class Embedder:
    """From photos of `size` to unit vectors, which are near for photos of the same things."""

    def __init__(self, encoder: str, weights: str | None, device: str) -> None:
        keys = network_of(model_preset("dinov2")) | {"encoder": encoder, "taps": [-1]}
        self.model, self.device = Segmenter(build(keys, num_classes=2)), pick_device(device)
        del self.model.network.head
        if weights:
            load_pretrained(self.model, weights)
        self.model.eval().to(self.device)
        self.size: Size = (_PATCHES * self.model.multiple,) * 2

    @torch.inference_mode()
    def __call__(self, photos: Iterable[np.ndarray]) -> np.ndarray:
        dtype, vectors = pick_dtype("auto", self.device), []
        for batch in batched(photos, _BATCH, strict=False):
            with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
                tokens = self.model.encode(torch.from_numpy(np.stack(batch)).to(self.device))
            vectors.append(tokens[:, 0, -1].float().cpu().numpy().copy())
        centred = (whole := np.vstack(vectors)) - whole.mean(axis=0)
        return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6)


def doubts(predictor: Predictor, photos: Sequence[str]) -> list[float]:
    """How unsure the model is of each. Of a stack, on average."""
    found = progress(predictor.stream(photos), "Predicting", total=len(photos))
    return [fmean(doubt(plane.logits) for plane in one.planes) for one in found]


def cover(
    vectors: np.ndarray,
    labelled: Sequence[int],
    voters: Sequence[int],
    weights: np.ndarray,
    families: np.ndarray,
    count: int,
) -> list[int]:
    """Greedy facility location: each choice brings the `voters` nearest to a labelled photo.

    At most one is chosen of each of the `families`, and none of a labelled photo's.
    """
    likeness = vectors @ vectors[voters].T
    covered = likeness[labelled].max(axis=0, initial=0)
    free, chosen = ~np.isin(families, families[labelled]), list[int]()
    while len(chosen) < count and free.any():
        gains = np.maximum(likeness - covered, 0) @ weights
        chosen.append(best := int(np.where(free, gains, -1).argmax()))
        covered = np.maximum(covered, likeness[best])
        free &= families != families[best]
    return chosen
