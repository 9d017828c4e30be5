"""A frozen DINOv2 under a small head, with a branch on the image for detail."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from timm.layers import Attention
from timm.models import VisionTransformer
from torch import Tensor, nn

from segment.core.errors import require
from segment.models.layers import conv_norm_relu, resize
from segment.models.merging import Merged
from segment.models.timm_encoders import create_encoder, own_weights


class Dinov2(nn.Module):
    """The head reads the blocks in `taps`, counted from the end. The last `unfrozen` learn.

    All taps but the last are weighed by `early_gain`: at full strength, a head that has few images
    learns their textures by heart. With `class_token` it is also told what the whole image shows.
    """

    # Runs that differ in these share features.
    head_arguments = ("width", "detail", "dropout", "early_gain", "class_token")
    training_arguments = ("unfrozen", "dropout")

    def __init__(
        self,
        num_classes: int,
        encoder: str,
        taps: Sequence[int] = (-1,),
        unfrozen: int = 0,
        width: int = 128,
        detail: int = 32,
        dropout: float = 0.1,
        early_gain: float = 1.0,
        class_token: bool = False,
    ) -> None:
        super().__init__()
        self.backbone = vit = create_encoder(encoder, num_classes=0)
        require(isinstance(vit, VisionTransformer), f"model.encoder={encoder} is not a plain ViT.")
        depth = len(vit.blocks)
        require(unfrozen in range(depth), f"model.unfrozen must lie in 0..{depth - 1}.")
        valid = isinstance(taps, Sequence) and all(tap in range(-depth, 0) for tap in taps)
        require(valid, f"model.taps must be a list of blocks in -{depth}..-1.")
        self.mean, self.std = vit.pretrained_cfg["mean"], vit.pretrained_cfg["std"]
        self.multiple = vit.patch_embed.patch_size[0]
        self.taps = sorted({depth + tap for tap in taps} | {depth - 1})
        self.frozen = depth - unfrozen
        self.cached = sorted({tap for tap in self.taps if tap < self.frozen} | {self.frozen - 1})
        vit.norm = nn.Identity()  # the head normalises each tap itself
        vit.requires_grad_(False).blocks[self.frozen :].requires_grad_(True)
        self.head = Head(vit.embed_dim * len(self.taps), num_classes, width, detail, dropout)
        self.summary = Summary(vit.embed_dim, width) if class_token else None
        gains = torch.tensor([float(early_gain)] * (len(self.taps) - 1) + [1.0])
        self.register_buffer("gains", gains.repeat_interleave(vit.embed_dim), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images), images)

    def encode(self, images: Tensor) -> Tensor:
        """The tokens after each block in `cached`: N x tokens x blocks x channels."""
        tokens, kept = self._embed(images), []
        # In bf16 on a CPU, plain matrix products take half the time of torch's fused attention.
        plain = tokens.is_cpu and torch.is_autocast_enabled("cpu") and tokens.shape[1] < 2048
        for layer in self.backbone.blocks.modules():
            if isinstance(layer, Attention):
                layer.fused_attn = not plain  # type: ignore[misc]
        for index, block in enumerate(self.backbone.blocks[: self.frozen]):
            tokens = block(tokens)
            if index in self.cached:
                # The block that later ones learn from stays as it is.
                is_input = index == self.frozen - 1 and self.frozen <= self.taps[-1]
                kept.append(tokens if is_input else _standardise(tokens))
        return torch.stack(kept, dim=2)

    def decode(self, features: Tensor, images: Tensor) -> Tensor:
        if self.frozen <= self.taps[-1]:
            features = self._run_unfrozen(features)
        grid = self.patches(features, images.shape[2:]) * self.get_buffer("gains").to(features)
        summary = self.summary(features[:, 0, -1]) if self.summary else 0
        return self.head(grid.permute(0, 3, 1, 2), summary, images)

    def patches(self, features: Tensor, size: Sequence[int]) -> Tensor:
        """The features of images of `size`, as N x rows x columns x channels."""
        tokens = features[:, self.backbone.num_prefix_tokens :]
        return tokens.reshape(features.shape[0], *self._grid(size), -1)

    def approximate(self) -> None:
        """Past the first quarter, each run of blocks up to a tap merges ever more tokens."""
        blocks, depth = self.backbone.blocks, len(self.backbone.blocks)
        ends = {depth // 4, *(tap + 1 for tap in (*self.taps, *self.cached))}
        for start, stop in pairwise(sorted(end for end in ends if end >= depth // 4)):
            blocks[start] = Merged(blocks[start:stop], min(50, 80 * start // depth))
            for index in range(start + 1, stop):
                blocks[index] = nn.Identity()

    def named_weights(self) -> dict[str, str]:
        return own_weights(self.backbone)

    def _run_unfrozen(self, features: Tensor) -> Tensor:
        outputs = dict(zip(self.cached, features.unbind(2), strict=True))
        tokens = outputs[self.frozen - 1].float()
        outputs[self.frozen - 1] = _standardise(tokens)
        for index, block in enumerate(self.backbone.blocks[self.frozen :], self.frozen):
            tokens = block(tokens)
            outputs[index] = _standardise(tokens)
        return torch.stack([outputs[tap] for tap in self.taps], dim=2)

    def _grid(self, size: Sequence[int]) -> tuple[int, int]:
        return size[0] // self.multiple, size[1] // self.multiple

    def _embed(self, images: Tensor) -> Tensor:
        # timm's own resampling of the positions is antialiased, which ONNX cannot export.
        vit = self.backbone
        cells = vit.patch_embed.num_patches
        positions = vit.pos_embed[0, -cells:].reshape(*vit.patch_embed.grid_size, -1)
        positions = _resampled(positions, self._grid(images.shape[2:]))
        patches = vit.patch_embed.proj(images).flatten(2).transpose(1, 2) + positions.flatten(0, 1)
        prefix = torch.cat([t for t in (vit.cls_token, vit.reg_token) if t is not None], dim=1)
        if not vit.no_embed_class:
            prefix = prefix + vit.pos_embed[:, :-cells]
        return vit.norm_pre(torch.cat([prefix.expand(images.shape[0], -1, -1), patches], dim=1))


class Head(nn.Module):
    """Classifies the tokens, then corrects that at four times their grid from the image."""

    def __init__(self, inputs: int, classes: int, width: int, detail: int, dropout: float) -> None:
        super().__init__()
        self.project = conv_norm_relu(inputs, width, kernel=1)
        self.context = conv_norm_relu(width, width)
        self.dropout = nn.Dropout2d(dropout)
        self.coarse = nn.Conv2d(width, classes, 1)
        self.guide = nn.Conv2d(width, detail, 1)
        self.detail = nn.Sequential(conv_norm_relu(12, detail), conv_norm_relu(detail, detail))
        self.fine = nn.Sequential(conv_norm_relu(detail, detail), nn.Conv2d(detail, classes, 1))

    def forward(self, grid: Tensor, summary: Tensor | int, images: Tensor) -> Tensor:
        height, width = 4 * grid.shape[2], 4 * grid.shape[3]
        tokens = self.project(self.dropout(grid)) + summary
        tokens = self.dropout(tokens + self.context(tokens))
        pixels = F.pixel_unshuffle(resize(images, (2 * height, 2 * width)), 2)
        guided = self.detail(pixels) + resize(self.guide(tokens), (height, width))
        return resize(self.coarse(tokens), (height, width)) + self.fine(guided)


class Summary(nn.Linear):
    """From the class token to what the head adds to each patch."""

    def forward(self, input: Tensor) -> Tensor:
        # There is only one of it for each image, so it is damped lest it be learnt by heart.
        return 0.3 * super().forward(F.dropout(input, 0.3, self.training))[..., None, None]


def _resampled(table: Tensor, size: tuple[int, int]) -> Tensor:
    """Bicubic, from hxwxC, as two small products: ONNX Runtime is slow at a cubic resize."""
    with torch.autocast(table.device.type, enabled=False):
        for side in size:
            known = table.shape[0]
            identity = torch.eye(known, dtype=table.dtype, device=table.device)[None, None]
            weights = F.interpolate(identity, (known, side), mode="bicubic")[0, 0]
            table = (weights.T @ table.flatten(1)).unflatten(1, table.shape[1:]).transpose(0, 1)
    return table


def _standardise(tokens: Tensor) -> Tensor:
    return F.layer_norm(tokens, tokens.shape[-1:])
