"""Rewriting chosen layers of an ONNX graph in int8, with ONNX Runtime's quantiser."""

from collections.abc import Collection, Iterable
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime import quantization

from segment.inference.onnx_backend import INPUT

# Transposed convolutions stay in float: ONNX Runtime's int8 form of them is slower.
_LAYERS = ("Conv", "MatMul")
_LINKS = ("Relu", "Clip", "Add", "MaxPool", "Resize", "Concat")
"""Between int8 convolutions these run in int8 too, which spares converting there and back."""


class Quantizer:
    """Calibrated once, it writes the graph with any choice of its `layers` in int8."""

    def __init__(self, source: Path, batches: Iterable[np.ndarray], scratch: Path) -> None:
        folded = scratch / "folded.onnx"
        quantization.quant_pre_process(source, folded, skip_symbolic_shape=True)
        self.model = onnx.load(folded)
        self.weights = {tensor.name for tensor in self.model.graph.initializer}
        self.layers = [
            node.name
            for node in self.model.graph.node
            if node.op_type in _LAYERS and node.input[1] in self.weights
        ]
        calibrator = quantization.create_calibrator(
            folded,
            [*_LAYERS, *_LINKS],
            str(scratch / "calibrating.onnx"),
            # The mean of the images' ranges: one odd image does not coarsen every step.
            extra_options={"moving_average": True},
        )
        feeds = ({INPUT: batch} for batch in batches)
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
