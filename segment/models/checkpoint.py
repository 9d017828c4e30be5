"""Opening checkpoints, without Lightning and without running anything that they name."""

from pathlib import Path
from typing import Any

import torch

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


def model_state(content: dict[str, Any]) -> dict[str, torch.Tensor]:
    return {key.removeprefix("model."): value for key, value in content["state_dict"].items()}


def load_model(path: Path | str, trust: bool = False) -> tuple[Segmenter, ModelCard]:
    content, card = read_checkpoint(path)
    target = card.network.get("_target_")
    require(
        trust or str(target) in BUILT_IN_NETWORKS,
        f"{path} names code outside segment, {target}, and loading would run it. "
        "If you trust the file, add trust=true (in Python, trust=True).",
    )
    model = Segmenter(build(card.network, num_classes=len(card.labels)))
    try:
        model.load_state_dict(model_state(content))
    except RuntimeError as error:
        raise UserError(f"The weights in {path} no longer fit {target}: {error}") from error
    return model.eval(), card
