"""Running an exported network with ONNX Runtime. Nothing here imports torch."""

import threading
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime as ort

from segment.core.card import CARD_KEY, ModelCard
from segment.core.errors import UserError, require
from segment.inference.backend import Backend

INPUT, NETWORK_INPUT, OUTPUT, MASK = "images", "resized", "logits", "mask"
OWN = "standalone."
"""What the names of the steps before and after the network begin with."""
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class OnnxBackend(Backend):
    _thread = threading.local()  # one for all the members of an ensemble

    def __init__(self, path: Path, device: str = "cpu") -> None:
        self.path = path
        self.providers = _providers(device)
        self._sessions: dict[int, ort.InferenceSession] = {}
        self._opening = threading.Lock()
        # Where CUDA cannot start, a session takes the CPU, so only the session can say what runs.
        self.on_cpu = _CUDA not in self.session(1).get_providers()
        require(
            not self.on_cpu or not device.startswith("cuda"),
            f"device={device}: ONNX Runtime cannot start CUDA. Install the CUDA and cuDNN that "
            "onnxruntime-gpu was built for, or use device=cpu.",
        )
        if self.on_cpu:
            self.providers = [_CPU]
        self.description = f"ONNX Runtime on {'cpu' if self.on_cpu else 'cuda'}"

    def logits(self, images: np.ndarray) -> np.ndarray:
        session = self.session(getattr(self._thread, "cores", self.cores) if self.on_cpu else 1)
        try:
            return session.run([OUTPUT], {session.get_inputs()[0].name: images})[0]
        except Exception as error:  # ONNX Runtime's errors share no other base
            shape = "x".join(map(str, images.shape[:3]))
            raise UserError(
                f"The ONNX graph cannot run on images of {shape}. Predict from the checkpoint, or "
                f"leave batch_size, tta and tile at their defaults. ({error})"
            ) from error

    @property
    def cores(self) -> int:
        return cv2.getNumberOfCPUs()  # unlike os.cpu_count, it knows a container's quota

    def use_cores(self, count: int) -> None:
        self._thread.cores = count

    def session(self, cores: int) -> ort.InferenceSession:
        """A session's thread count is fixed, so there is one for each count in use."""
        with self._opening:
            if cores not in self._sessions:
                self._sessions[cores] = self._open(cores)
            return self._sessions[cores]

    @cached_property
    def _network(self) -> bytes:
        """The file without its own resizing, which would undo that of tiles and of scales."""
        model = onnx.load_model_from_string(self.path.read_bytes())
        graph = model.graph
        if graph.output[-1].name == MASK:
            for parts in (graph.node, graph.initializer):
                for place in reversed(range(len(parts))):
                    if parts[place].name.startswith(OWN):
                        del parts[place]
            graph.input[0].CopyFrom(next(v for v in graph.value_info if v.name == NETWORK_INPUT))
            del graph.output[-1]
        return model.SerializeToString()

    def _open(self, cores: int) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.intra_op_num_threads = cores
        options.log_severity_level = 4  # failures arrive as exceptions
        options.enable_mem_pattern = False  # it keeps a plan for every input shape
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            session = ort.InferenceSession(self._network, options, providers=self.providers)
        except Exception as error:
            raise UserError(
                f"{self.path} is not a whole ONNX model. Export it again. ({error})"
            ) from error
        session.disable_fallback()  # or a failure on the GPU moves it to the CPU for good
        return session


def open_export(path: Path, device: str, precision: str) -> tuple[OnnxBackend, ModelCard]:
    require(
        precision in ("auto", "fp32"),
        f"precision={precision} does not apply to {path}, whose number format was fixed at export.",
    )
    ort.disable_telemetry_events()
    backend = OnnxBackend(path, device)
    metadata = backend.session(1).get_modelmeta().custom_metadata_map
    require(CARD_KEY in metadata, f"{path} has no model card: segment.export did not write it.")
    return backend, ModelCard.from_json(metadata[CARD_KEY], path)


def _providers(device: str) -> list:
    kind, _, index = device.partition(":")
    has_cuda = _CUDA in ort.get_available_providers()
    if kind == "cpu" or (kind == "auto" and not has_cuda):
        return [_CPU]
    require(
        kind in ("auto", "cuda") and has_cuda,
        f"device={device} cannot run an ONNX file here. Use device=cpu, or install "
        "onnxruntime-gpu for device=cuda.",
    )
    return [(_CUDA, {"device_id": index or "0", "cudnn_conv_algo_search": "HEURISTIC"}), _CPU]
