"""Evening out a transformer's channels for int8, as in SmoothQuant (Xiao et al., ICML 2023).

All the channels of an activation share one scale, so a few large ones leave the rest few levels.
A layer norm can shrink those, and the weights that follow make up for it exactly.
"""

from collections import Counter
from collections.abc import Iterable
from copy import deepcopy

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

from segment.inference.onnx_backend import NETWORK_INPUT


def smooth(model: onnx.ModelProto, batches: Iterable[np.ndarray]) -> None:
    """In place, for each layer norm that feeds one product and nothing else."""
    nodes, weights = model.graph.node, {tensor.name: tensor for tensor in model.graph.initializer}
    uses = Counter(name for node in nodes for name in node.input)
    norms = {node.output[0]: node for node in nodes if node.op_type == "LayerNormalization"}
    pairs = {}
    for node in nodes:
        if node.op_type == "MatMul" and (norm := norms.get(node.input[0])):
            names = node.input[1], *norm.input[1:]
            if uses[node.input[0]] == 1 and all(n in weights and uses[n] == 1 for n in names):
                pairs[node.input[0]] = [weights[name] for name in names]
    for name, peaks in _peaks(model, list(pairs), batches).items():
        matrix, *affine = map(numpy_helper.to_array, pairs[name])
        scales = np.sqrt(peaks.clip(1e-5) / np.abs(matrix).max(-1).clip(1e-5))
        scaled = matrix * scales[:, None], *(part / scales for part in affine)
        for tensor, values in zip(pairs[name], scaled, strict=True):
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def _peaks(
    model: onnx.ModelProto, names: list[str], batches: Iterable[np.ndarray]
) -> dict[str, np.ndarray]:
    """The largest magnitude in each channel of these activations."""
    if not names:
        return {}
    probe, peaks = deepcopy(model), dict[str, np.ndarray]()
    probe.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = ort.InferenceSession(probe.SerializeToString(), providers=["CPUExecutionProvider"])
    for batch in batches:
        for name, values in zip(names, session.run(names, {NETWORK_INPUT: batch}), strict=True):
            own = np.abs(values).reshape(-1, values.shape[-1]).max(0)
            peaks[name] = np.maximum(own, peaks.get(name, 0))
    return peaks
