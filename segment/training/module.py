"""The one LightningModule, around any network."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torchmetrics import MeanMetric

from segment.core.card import CARD_KEY, ModelCard
from segment.core.configs import build
from segment.core.errors import UserError
from segment.core.geometry import Size
from segment.inference.predictor import Predictor
from segment.inference.torch_backend import DEVICE_VALUES, TorchBackend, interpolated_argmax
from segment.inference.upsampling import upsampled_argmax
from segment.models.checkpoint import load_model
from segment.models.devices import pick_dtype
from segment.models.segmenter import Segmenter
from segment.scoring.metric import ConfusionMatrix
from segment.scoring.scores import mean_iou
from segment.training.batch_norm import calibration_batches, learning_norms, update_statistics
from segment.training.losses import CombinedLoss

SCORES_KEY = "segment_scores"

type Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Objective:
    """What a module needs in order to learn. A checkpoint holds none of it."""

    loss: CombinedLoss
    loss_stride: float
    optimizer: dict[str, Any]
    compile: bool = False


class SegmentationModule(LightningModule):
    def __init__(
        self, model: Segmenter, card: ModelCard, objective: Objective | None = None
    ) -> None:
        super().__init__()
        self.model, self.card, self._objective = model, card, objective
        self.loss = objective.loss if objective else None
        self.confusion = ConfusionMatrix(len(card.labels))
        self.validation_loss = MeanMetric(nan_strategy="disable")
        self.scores: dict[str, float] = {}
        """Of the latest validation."""
        self._stale_norms: list[nn.Module] = []

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: Any, map_location: Any = "cpu", trust: bool = False
    ) -> Self:
        """Rebuilt from the model card. Lightning's own way would call code that the file names."""
        return cls(*load_model(checkpoint_path, trust)).to(map_location).eval()

    @property
    def objective(self) -> Objective:
        if self._objective is None:
            raise UserError("To train on from a checkpoint, use segment.fit('init_from=...').")
        return self._objective

    def forward(self, images: Tensor) -> Tensor:
        """From uint8 NxHxWx3 RGB images to logits at the network's resolution."""
        return self.model(images)

    def on_train_start(self) -> None:
        optimizer = self.trainer.optimizers[0]
        if "fused" in optimizer.defaults:  # a checkpoint brings back the form that it was made in
            for group in optimizer.param_groups:
                group["fused"] = optimizer.defaults["fused"]
        # Compiling a function leaves the state dict's keys alone, and validation's many sizes too.
        logits = self.model.weighted_logits
        self._training_logits = torch.compile(logits) if self.objective.compile else logits

    def on_before_backward(self, loss: Tensor) -> None:
        self._stale_norms = self._stale_norms or learning_norms(self.model)

    def update_batch_norms(self) -> None:
        """Make the statistics of the norms that have trained match the present weights."""
        norms, self._stale_norms = self._stale_norms, []
        if not norms:
            return
        trainer = self.trainer

        def forward(batch: Batch) -> None:
            batch = trainer.strategy.batch_to_device(batch)
            with trainer.precision_plugin.forward_context():
                self.model.weighted_logits(batch["image"], batch.get("features"))

        update_statistics(self.model, norms, calibration_batches(trainer), forward)

    def on_validation_epoch_start(self) -> None:
        self.update_batch_norms()

    def training_step(self, batch: Batch) -> dict[str, Tensor]:
        outputs = self._training_logits(batch["image"], batch.get("features"))
        loss = torch.stack([w * self._loss(logits, batch["mask"]) for w, logits in outputs]).sum()
        # The log has it for one image, as it has the validation loss.
        images = len(batch["mask"]) if self.objective.loss.sums_images else 1
        return {"loss": loss, "shown": loss.detach() / images}

    def validation_step(self, batch: Batch) -> None:
        """One whole image, scored at its own size."""
        truth = batch["truth"][0]
        if self.card.preprocessing.resize == "native":
            logits, predicted = self._predict_tiled(batch["image"][0])
        else:
            [(_, logits)] = self.model.weighted_logits(batch["image"], batch.get("features"))
            predicted = _restore(logits[0].float(), (truth.shape[0], truth.shape[1]))
        self.confusion.update(truth, predicted)
        self.validation_loss.update(self._loss(logits, batch["mask"]))

    def on_validation_epoch_end(self) -> None:
        self.scores = {
            "val_miou": mean_iou(self.confusion.compute().cpu().numpy()),
            "val_loss": float(self.validation_loss.compute()),
        }
        self.log_dict(self.scores, logger=False)
        self.confusion.reset()
        self.validation_loss.reset()

    def parameter_groups(self) -> list[dict[str, Any]]:
        lr = self.objective.optimizer["lr"]
        backbone_lr = lr * self.objective.optimizer.get("backbone_lr_scale", 1.0)
        backbone = set(getattr(self.model.network, "backbone", nn.Identity()).parameters())
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in learning if p not in backbone], "lr": lr},
            {"params": [p for p in learning if p in backbone], "lr": backbone_lr},
        ]
        return [group for group in groups if group["params"]]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        spec = optimizer_spec(self.objective.optimizer)
        if self.trainer.gradient_clip_val:
            spec.pop("fused", None)  # Lightning cannot clip what a fused optimizer unscales
        return build(spec, self.parameter_groups())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.update_batch_norms()  # in place, and so in the checkpoint's tensors too
        checkpoint[CARD_KEY] = self.card.to_json()
        checkpoint[SCORES_KEY] = self.scores

    def _loss(self, logits: Tensor, mask: Tensor) -> Tensor:
        size = [max(1, round(side / self.objective.loss_stride)) for side in mask.shape[1:]]
        reduced = nn.functional.interpolate(mask[:, None].float(), size, mode="nearest-exact")
        return self.objective.loss(logits, reduced[:, 0])

    def _predict_tiled(self, image: Tensor) -> tuple[Tensor, Tensor]:
        dtype = pick_dtype(self.card.provenance["precision"], self.device)
        predictor = Predictor(TorchBackend(self.model, self.device, dtype), self.card)
        prediction = predictor(image.cpu().numpy())
        logits = torch.from_numpy(np.moveaxis(prediction.logits, 2, 0)[None])
        return logits.to(self.device), torch.from_numpy(prediction.indices).to(self.device)


def optimizer_spec(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key != "backbone_lr_scale"}


def _restore(logits: Tensor, size: Size) -> Tensor:
    if logits.device.type != "cpu" and len(logits) * size[0] * size[1] <= DEVICE_VALUES:
        return interpolated_argmax(logits, size, margin=0.0)
    indices = upsampled_argmax(logits.permute(1, 2, 0).cpu().numpy(), size)
    return torch.from_numpy(indices).to(logits.device)
