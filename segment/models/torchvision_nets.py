"""torchvision's FCN, DeepLabV3 and LR-ASPP."""

from typing import Any

from torch import Tensor, nn
from torchvision import models

from segment.core.errors import require_choice
from segment.models.segmenter import WeightedLogits

CLASSIFIERS = {"resnet50": "resnet50", "resnet101": "resnet101", "large": "mobilenet_v3_large"}


class TorchvisionNet(nn.Module):
    """The network `name`, under torchvision's own parameter names, less its final resize."""

    multiple = 8
    training_arguments = ("aux_weight",)

    def __init__(self, num_classes: int, name: str, aux_weight: float = 0.0) -> None:
        super().__init__()
        require_choice("model.name", name, models.list_models(models.segmentation))
        auxiliary = {"aux_loss": True} if aux_weight else {}
        # Left to itself, the builder would download a backbone.
        whole = models.get_model(
            name, weights=None, weights_backbone=None, num_classes=num_classes, **auxiliary
        )
        for layer in whole.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 0.1  # at MobileNetV3's 0.01, a short run's statistics lag
        self.name, self.aux_weight = name, aux_weight
        self.backbone: Any = whole.backbone
        self.classifier: Any = whole.classifier
        self.aux_classifier: Any = getattr(whole, "aux_classifier", None)

    def forward(self, images: Tensor) -> Tensor:
        return self._classify(self.backbone(images))

    def training_logits(self, images: Tensor) -> WeightedLogits:
        features = self.backbone(images)
        logits = [(1.0, self._classify(features))]
        if self.aux_weight:
            logits.append((self.aux_weight, self.aux_classifier(features["aux"])))
        return logits

    def named_weights(self) -> dict[str, Any]:
        classifier = CLASSIFIERS[self.name.rpartition("_")[2]]
        return {
            name: weights
            for model in (self.name, classifier)
            for name, weights in models.get_model_weights(model).__members__.items()
        }

    def _classify(self, features: dict[str, Tensor]) -> Tensor:
        return self.classifier(features.get("out", features))  # LR-ASPP takes two maps
