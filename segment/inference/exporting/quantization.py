"""Running as much of an ONNX graph in int8 as can be without losing accuracy."""

import logging
from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime import quantization

from segment.core.card import ModelCard
from segment.core.errors import UserError, require
from segment.core.excerpts import evenly
from segment.core.progress import progress
from segment.data.dataset import Dataset, Item, Sample
from segment.inference.exporting.smoothing import smooth
from segment.inference.exporting.tracing import network_input
from segment.inference.labelled import examine_each
from segment.inference.onnx_backend import NETWORK_INPUT, OnnxBackend
from segment.inference.prediction import Prediction
from segment.inference.predictor import Predictor
from segment.scoring.confidence import softmax
from segment.scoring.scores import confusion, mean_iou

log = logging.getLogger(__name__)

CALIBRATION_IMAGES, PROBE_IMAGES, VALIDATION_IMAGES = 32, 8, 300
_GROUPS, _PATCH = 10, 8
# Transposed convolutions stay in float: ONNX Runtime's int8 form of them is slower.
_LAYERS = ("Conv", "MatMul")
_LINKS = ("Relu", "Clip", "Add", "MaxPool", "Resize", "Concat")
"""Between int8 convolutions these run in int8 too, which spares converting there and back."""


@dataclass(frozen=True)
class Measurement:
    miou: float
    images_per_second: float


@dataclass(frozen=True)
class Int8Result:
    before: Measurement
    after: Measurement
    images: int
    form: str

    def __str__(self) -> str:
        speed_up = self.after.images_per_second / self.before.images_per_second
        rows = [
            f"  {name:5}  mIoU {one.miou:.4f}  {one.images_per_second:.1f} images/s"
            for name, one in (("float", self.before), ("int8", self.after))
        ]
        verdict = f"{speed_up:.1f} times as fast" if speed_up > 1.05 else "smaller but no faster"
        return "\n".join(
            [
                f"On {self.images} validation images:",
                *rows,
                f"With {self.form}: {verdict} on this CPU.",
            ]
        )


def quantize(
    source: Path,
    target: Path,
    card: ModelCard,
    dataset: Dataset,
    max_loss: float,
    approximate: Path | None = None,
) -> Int8Result:
    """Write `target`, at most `max_loss` points of validation mIoU below `source`, or refuse.

    `approximate` is a quicker form of `source`, which is tried first.
    """
    training = evenly(dataset.splits["train"], CALIBRATION_IMAGES)
    validation = evenly(dataset.splits["val"], VALIDATION_IMAGES)
    require(training and validation, "int8=true needs both training and validation images.")
    batches = [network_input(dataset.read(item).image, card)[None] for item in training]
    before = _measure(source, card, dataset, validation, "float")

    losses = []
    for quantizer, layers in _choices(source, approximate, batches, target):
        quantizer.write(layers, target)
        after = _measure(target, card, dataset, validation, "int8")
        form = f"{len(layers)} of {len(quantizer.layers)} layers in int8"
        form += " and the network in its approximate form" * (quantizer.source == approximate)
        losses.append(100 * (before.miou - after.miou))
        if losses[-1] <= max_loss:
            return Int8Result(before, after, len(validation), form)
        log.info(f"With {form}, {losses[-1]:.1f} points are lost.")
    raise UserError(
        f"int8 loses at least {min(losses):.1f} points of mIoU on this model, past "
        f"max_loss={max_loss:g}, even with its sensitive layers in float. Export without int8."
    )


def _choices(
    source: Path, approximate: Path | None, batches: list[np.ndarray], scratch: Path
) -> Iterator[tuple[Quantizer, list[str]]]:
    """The quickest first. In the end, runs of layers go back to float, the most harmful first."""
    for graph in filter(None, (approximate, source)):
        quantizer = Quantizer(graph, batches, scratch.parent)
        yield quantizer, quantizer.layers
    probes = evenly(batches, PROBE_IMAGES)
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
        yield quantizer, [name for group in ranked[:kept] for name in group]


def _distance(logits: np.ndarray, others: np.ndarray) -> float:
    return float(np.square(softmax(logits) - softmax(others)).sum(-1).mean())


def _measure(
    path: Path, card: ModelCard, dataset: Dataset, items: list[Item], title: str
) -> Measurement:
    """Speed is from the files to the full-size masks, after a warm-up."""
    predictor = Predictor(OnnxBackend(path), card)

    def counts(_: Item, sample: Sample, prediction: Prediction) -> np.ndarray:
        return confusion(sample.mask, prediction.indices, len(card.labels))

    list(examine_each(predictor, dataset, items[: predictor.backend.cores], counts, "Warming up"))
    start = perf_counter()
    matrix = np.asarray(sum(examine_each(predictor, dataset, items, counts, f"Scoring {title}")))
    return Measurement(mean_iou(matrix), len(items) / (perf_counter() - start))


def _cuts_patches(node: onnx.NodeProto) -> bool:
    """A transformer's first layer is a hundredth of its work, and a third of int8's error."""
    return any(own.name == "strides" and min(own.ints) >= _PATCH for own in node.attribute)


class Quantizer:
    """Calibrated once, it writes the graph with any choice of its `layers` in int8."""

    def __init__(self, source: Path, batches: Sequence[np.ndarray], scratch: Path) -> None:
        folded = scratch / "folded.onnx"
        quantization.quant_pre_process(source, folded, skip_symbolic_shape=True)
        self.source, self.model = source, onnx.load(folded)
        smooth(self.model, evenly(batches, PROBE_IMAGES))
        onnx.save(self.model, folded)
        weights = {tensor.name for tensor in self.model.graph.initializer}
        self.layers = [
            node.name
            for node in self.model.graph.node
            if node.op_type in _LAYERS and node.input[1] in weights and not _cuts_patches(node)
        ]
        require(self.layers, "This network has no layer that int8 can serve. Export without it.")
        calibrator = quantization.create_calibrator(
            folded,
            [*_LAYERS, *_LINKS],
            str(scratch / "calibrating.onnx"),
            # The mean of the images' ranges: one odd image does not coarsen every step.
            extra_options={"moving_average": True},
        )
        feeds = ({NETWORK_INPUT: batch} for batch in progress(batches, "Calibrating"))
        calibrator.collect_data(SimpleNamespace(get_next=lambda: next(feeds, None)))
        self.ranges = calibrator.compute_data()

    def write(self, layers: Collection[str], target: Path) -> None:
        model = quantization.QDQQuantizer(
            deepcopy(self.model),
            per_channel=True,
            reduce_range=True,  # 8-bit weights overflow on processors without VNNI
            weight_qType=quantization.QuantType.QInt8,
            activation_qType=quantization.QuantType.QUInt8,
            tensors_range=deepcopy(self.ranges),
            nodes_to_quantize=self._with_links(layers),
            nodes_to_exclude=[],
            op_types_to_quantize=[*_LAYERS, *_LINKS],
            # A transformer's products feed float operations, which should get them unrounded.
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
        ).quantize_model()
        quantization.onnx_model.ONNXModel(model).save_model_to_file(str(target))

    def _with_links(self, layers: Collection[str]) -> list[str]:
        names, in_int8 = [], set[str]()
        for node in self.model.graph.node:
            operands = node.input if node.op_type in ("Add", "Concat") else node.input[:1]
            if node.name in layers or (node.op_type in _LINKS and in_int8.issuperset(operands)):
                names.append(node.name)
                if node.op_type != "MatMul":
                    in_int8.update(node.output)
        return names
