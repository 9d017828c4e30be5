"""Finding how much of a network can run in int8 without losing accuracy."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

from segment.core.card import ModelCard
from segment.core.errors import UserError, require
from segment.core.excerpts import evenly
from segment.core.progress import progress
from segment.data.dataset import Dataset, Item
from segment.inference.export.conversion import network_input
from segment.inference.export.quantization import Quantizer
from segment.inference.onnx_backend import OnnxBackend
from segment.inference.predictor import Predictor
from segment.scoring.scores import confusion, mean_iou

log = logging.getLogger(__name__)

CALIBRATION_IMAGES, PROBE_IMAGES, VALIDATION_IMAGES = 32, 8, 300
_GROUPS = 10


@dataclass(frozen=True)
class Measurement:
    miou: float
    images_per_second: float


@dataclass(frozen=True)
class Int8Result:
    before: Measurement
    after: Measurement
    images: int
    layers: int
    float_layers: int

    def __str__(self) -> str:
        speed_up = self.after.images_per_second / self.before.images_per_second
        rows = [
            f"  {name:5}  mIoU {one.miou:.4f}  {one.images_per_second:.1f} images/s"
            for name, one in (("float", self.before), ("int8", self.after))
        ]
        verdict = f"{speed_up:.1f} times as fast" if speed_up > 1.05 else "smaller but no faster"
        layers = f"{self.layers - self.float_layers} of {self.layers} layers are in int8"
        return "\n".join(
            [f"On {self.images} validation images:", *rows, f"{layers}: {verdict} on this CPU."]
        )


def quantize(
    source: Path, target: Path, card: ModelCard, dataset: Dataset, max_loss: float
) -> Int8Result:
    """Write `target`, at most `max_loss` points of validation mIoU below `source`, or refuse."""
    training = evenly(dataset.splits["train"], CALIBRATION_IMAGES)
    validation = evenly(dataset.splits["val"], VALIDATION_IMAGES)
    require(training and validation, "int8=true needs both training and validation images.")
    batches = [network_input(dataset.read(item).image, card)[None] for item in training]
    quantizer = Quantizer(source, progress(batches, "Calibrating"), target.parent)
    require(quantizer.layers, "This network has no layer that int8 can serve. Export without it.")
    before = _measure(source, card, dataset, validation, "float")

    total, losses = len(quantizer.layers), []
    for layers in _choices(quantizer, source, target, evenly(batches, PROBE_IMAGES)):
        quantizer.write(layers, target)
        after = _measure(target, card, dataset, validation, "int8")
        losses.append(100 * (before.miou - after.miou))
        if losses[-1] <= max_loss:
            return Int8Result(before, after, len(validation), total, total - len(layers))
        log.info(f"With {len(layers)} of {total} layers in int8, {losses[-1]:.1f} points are lost.")
    raise UserError(
        f"int8 loses at least {min(losses):.1f} points of mIoU on this model, past "
        f"max_loss={max_loss:g}, even with its sensitive layers in float. Export without int8."
    )


def _choices(
    quantizer: Quantizer, source: Path, scratch: Path, probes: list[np.ndarray]
) -> Iterator[list[str]]:
    """All layers, then fewer: runs of neighbours go back to float, the most harmful first."""
    yield quantizer.layers
    exact = list(map(OnnxBackend(source).logits, probes))

    def harm(group: list[str]) -> float:
        quantizer.write(group, scratch)
        rounded = map(OnnxBackend(scratch).logits, probes)
        return sum(_distance(*pair) for pair in zip(exact, rounded, strict=True))

    runs = np.array_split(quantizer.layers, min(_GROUPS, len(quantizer.layers)))
    groups = [run.tolist() for run in runs]
    harms = [harm(group) for group in progress(groups, "Finding sensitive layers")]
    ranked = [groups[index] for index in np.argsort(harms)]
    # With under a third of the layers left, int8 has nothing to offer.
    for kept in range(len(groups) - 1, len(groups) // 3, -1):
        yield [name for group in ranked[:kept] for name in group]


def _distance(logits: np.ndarray, others: np.ndarray) -> float:
    first, second = (
        np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True)) for x in (logits, others)
    )
    return float(np.square(first - second).sum(-1).mean())


def _measure(
    path: Path, card: ModelCard, dataset: Dataset, items: list[Item], title: str
) -> Measurement:
    """Speed is from the files to the full-size masks, after a warm-up."""
    predictor = Predictor(OnnxBackend(path), card)

    def matrices(batch: Sequence[Item]) -> list[np.ndarray]:
        samples = [dataset.read(item) for item in batch]
        pairs = zip(samples, predictor.batch([sample.image for sample in samples]), strict=True)
        return [confusion(sample.mask, found.indices, len(card.labels)) for sample, found in pairs]

    list(predictor.map(matrices, items[: predictor.backend.cores], Item.area))
    start = perf_counter()
    each = predictor.map(matrices, items, Item.area)
    matrix = np.asarray(sum(progress(each, f"Scoring {title}", total=len(items))))
    return Measurement(mean_iou(matrix), len(items) / (perf_counter() - start))
