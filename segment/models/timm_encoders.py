"""Building timm's networks by name, with no download."""

from typing import Any

import timm

from segment.core.errors import UserError, require


def create_encoder(name: str, **options: Any) -> Any:
    # A name with a source, such as hf-hub:, would let a checkpoint make us fetch a config.
    require(
        ":" not in name and timm.is_model(name),
        f"model.encoder={name} is not a timm model. timm.list_models(pretrained=True) names them.",
    )
    try:
        return timm.create_model(name, pretrained=False, **options)
    except (RuntimeError, TypeError) as error:
        raise UserError(f"model.encoder={name} cannot serve this model: {error}") from error


def own_weights(encoder: Any) -> dict[str, str]:
    """`model.weights=DEFAULT` stands for the hub id that timm knows for the encoder."""
    hub_id = encoder.pretrained_cfg.get("hf_hub_id")
    return {"DEFAULT": hub_id} if hub_id else {}
