"""Opening checkpoints, without Lightning and without running anything that they name."""

import io
import pickle
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from segment.core.card import CARD_KEY, ModelCard
from segment.core.configs import build
from segment.core.errors import UserError, require
from segment.core.model_files import find_model
from segment.models.segmenter import Segmenter

BUILT_IN_NETWORKS = frozenset(
    f"segment.models.{name}"
    for name in (
        "dinov2.Dinov2",
        "fpn.TimmFPN",
        "segnet.MobileNetSegNet",
        "smp.SmpNet",
        "torchvision_nets.TorchvisionNet",
    )
)
NETWORK_KEY = "segment_network"
"""Where a checkpoint holds a network that came as an object, and so has no arguments to store."""


def network_of(model: dict[str, Any]) -> dict[str, Any]:
    """The part of the `model` config that builds the network."""
    return {key: value for key, value in model.items() if key not in ("weights", "recipe")}


def read_checkpoint(path: Path | str) -> tuple[dict[str, Any], ModelCard]:
    file = find_model(path)
    try:
        content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # damage shows as any of a dozen errors
        raise UserError(
            f"{file} is truncated, or is not a checkpoint of segment. Use another copy."
        ) from error
    require(
        isinstance(content, dict) and {CARD_KEY, "state_dict"} <= content.keys(),
        f"{file} is not a checkpoint of segment. To start from a state dict, use model.weights=.",
    )
    return content, ModelCard.from_json(content[CARD_KEY], file)


def model_state(content: dict[str, Any]) -> dict[str, Tensor]:
    state = content["state_dict"]
    return {key.removeprefix("model."): state[key] for key in state if key.startswith("model.")}


def load_model(path: Path | str, trust: bool = False) -> tuple[Segmenter, ModelCard]:
    content, card = read_checkpoint(path)
    require_trust(content, card, path, trust)
    if NETWORK_KEY in content:
        model = Segmenter(unpickle_network(content, card, path))
    else:
        model = Segmenter(build(card.network, num_classes=len(card.labels)))
    model.multiple = card.preprocessing.multiple
    model.take_bands(card.preprocessing.bands.channels, len(card.labels))
    try:
        model.load_state_dict(model_state(content))
    except RuntimeError as error:
        target = card.network.get("_target_")
        raise UserError(f"The weights in {path} no longer fit {target}: {error}") from error
    return model.eval(), card


def require_trust(content: dict[str, Any], card: ModelCard, path: Path | str, trust: bool) -> None:
    target = card.network.get("_target_")
    require(
        trust or (str(target) in BUILT_IN_NETWORKS and NETWORK_KEY not in content),
        f"{path} names code outside segment, {target}, and loading would run it. "
        "If you trust the file, add trust=true (in Python, trust=True).",
    )


def unpickle_network(content: dict[str, Any], card: ModelCard, path: Path | str) -> nn.Module:
    """This runs code, so the caller must trust `content`."""
    target, pickled = card.network.get("_target_"), content[NETWORK_KEY]
    require(
        len(pickled),
        f"{target} cannot be pickled, so {path} holds only its weights. Give the network as model= "
        "to SegmentationModule.load_from_checkpoint.",
    )
    state, tensors = model_state(content), dict[str, Tensor]()

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: tuple[str, bool | None]) -> Tensor:
            key, learns = reference
            if key not in tensors:  # tied weights stay tied
                tensor = state[f"network.{key}"].clone()
                tensors[key] = tensor if learns is None else nn.Parameter(tensor, learns)
            return tensors[key]

    try:
        return Unpickler(io.BytesIO(pickled.numpy().tobytes())).load()
    except Exception as error:  # the user's code may raise any
        raise UserError(
            f"Cannot rebuild {target} from {path}: {error!r}. Install its code, or put its folder "
            "on PYTHONPATH."
        ) from error


def pickle_network(network: nn.Module) -> Tensor:
    """Its bytes without the weights, as a tensor that loading leaves alone. Empty if it fails."""
    keys = {id(tensor): key for key, tensor in network.state_dict(keep_vars=True).items()}

    class Pickler(cloudpickle.Pickler):  # which also takes a class from a script or a notebook
        def persistent_id(self, value: Any) -> tuple[str, bool | None] | None:
            if not (isinstance(value, Tensor) and id(value) in keys):
                return None
            return keys[id(value)], value.requires_grad if isinstance(value, nn.Parameter) else None

    content = io.BytesIO()
    try:
        Pickler(content).dump(network)
    except pickle.PicklingError, TypeError, RuntimeError:
        return torch.empty(0, dtype=torch.uint8)
    return torch.frombuffer(bytearray(content.getvalue()), dtype=torch.uint8)
