"""Any timm encoder under a light feature pyramid: the small, fast model to deploy."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from segment.core.errors import UserError, require
from segment.models.layers import conv_norm_relu, resize
from segment.models.timm_encoders import create_encoder, own_weights

LEVELS = 4
# How timm's transformer families are told to take images of any size.
FREE_SIZE_OPTIONS = ({"dynamic_img_size": True}, {"strict_img_size": False})


class TimmFPN(nn.Module):
    """`levels` below four leave out the encoder's last stages, which thin objects do not need."""

    def __init__(
        self, num_classes: int, encoder: str, width: int = 64, fine: int = 0, levels: int = LEVELS
    ) -> None:
        super().__init__()
        require(levels in range(2, LEVELS + 1), f"model.levels must lie in 2..{LEVELS}.")
        self.backbone = _feature_pyramid(encoder)
        if levels < LEVELS:
            kept = range(len(self.backbone.feature_info.channels()))[-LEVELS:][:levels]
            self.backbone = _feature_pyramid(encoder, feature_cls="getter", out_indices=[*kept])
        self.mean, self.std = (self.backbone.pretrained_cfg[key] for key in ("mean", "std"))
        channels = self.backbone.feature_info.channels()[-LEVELS:]
        stride = self.backbone.feature_info.reduction()[-1]
        self.multiple = stride if 32 % stride and stride < 32 else 32  # as for patches of 14
        self.laterals = nn.ModuleList(conv_norm_relu(c, width, kernel=1) for c in channels[::-1])
        self.merges = nn.ModuleList(conv_norm_relu(width, width) for _ in channels[1:])
        self.classifier = nn.Conv2d(width, num_classes, 1)
        self.fine = FineDetail(width, fine, num_classes) if fine else None

    def forward(self, images: Tensor) -> Tensor:
        levels = self.backbone(images)[::-1][:LEVELS]
        if getattr(self.backbone, "output_fmt", None) == "NHWC":
            levels = [level.permute(0, 3, 1, 2) for level in levels]
        merged, *finer = (side(level) for side, level in zip(self.laterals, levels, strict=True))
        for merge, level in zip(self.merges, finer, strict=True):
            merged = merge(level + resize(merged, level.shape[2:]))
        logits = self.classifier(merged)
        return self.fine(logits, merged, images) if self.fine else logits

    def named_weights(self) -> dict[str, str]:
        return own_weights(self.backbone)


class FineDetail(nn.Module):
    """Corrects coarse logits at the image's own resolution, guided by coarse features.

    It works on 2x2 cells of pixels, which costs a quarter of working on each.
    """

    def __init__(self, guides: int, width: int, classes: int) -> None:
        super().__init__()
        self.pixels = nn.Sequential(conv_norm_relu(12, width), conv_norm_relu(width, width))
        self.guide = nn.Conv2d(guides, width, 1)
        self.merge = nn.Sequential(conv_norm_relu(width, width), conv_norm_relu(width, width))
        self.classifier = nn.Conv2d(width, 4 * classes, 1)
        with torch.no_grad():  # a cell's pixels start alike, or sparse labels leave a checkerboard
            for part in self.classifier.parameters():
                part.copy_(part[::4].repeat_interleave(4, 0))

    def forward(self, logits: Tensor, guide: Tensor, images: Tensor) -> Tensor:
        cells = self.pixels(F.pixel_unshuffle(images, 2))
        cells = self.merge(cells + resize(self.guide(guide), cells.shape[2:]))
        return resize(logits, images.shape[2:]) + F.pixel_shuffle(self.classifier(cells), 2)


def _feature_pyramid(name: str, **chosen: Any) -> Any:
    encoder = create_encoder(name, features_only=True, **chosen)
    if not encoder.pretrained_cfg.get("fixed_input_size"):
        return encoder
    for options in FREE_SIZE_OPTIONS:
        try:
            return create_encoder(name, features_only=True, **chosen, **options)
        except UserError:
            continue
    raise UserError(f"model.encoder={name} takes images of one size only. Choose another.")
