"""Any architecture of segmentation_models.pytorch."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from segment.core.errors import UserError, require
from segment.core.installation import require_extra
from segment.models.timm_encoders import own_weights


class SmpNet(nn.Module):
    """`arch` on the timm model `encoder`."""

    multiple = 32

    def __init__(self, num_classes: int, arch: str, encoder: str) -> None:
        super().__init__()
        require(":" not in encoder, f"model.encoder={encoder} is not the name of a timm model.")
        require_extra("smp", "segmentation_models_pytorch", "model=smp")
        from segmentation_models_pytorch import create_model

        try:
            self.net: Any = create_model(arch, f"tu-{encoder}", None, classes=num_classes)
        except (KeyError, RuntimeError, ValueError) as error:
            raise UserError(f"model.arch={arch} model.encoder={encoder}: {error}") from error
        self.mean, self.std = (self.backbone.pretrained_cfg[key] for key in ("mean", "std"))

    @property
    def backbone(self) -> Any:
        return self.net.encoder.model

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        padded = F.pad(images, (0, -width % self.multiple, 0, -height % self.multiple))
        return self.net(padded)[:, :, :height, :width]

    def named_weights(self) -> dict[str, str]:
        return own_weights(self.backbone)
