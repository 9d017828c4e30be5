"""The one LightningModule, around any network."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torchmetrics import MeanMetric

from segment.core.card import CARD_KEY, ModelCard
from segment.core.configs import build
from segment.core.errors import UserError, require, require_number
from segment.core.geometry import Preprocessing, Size
from segment.core.installation import versions
from segment.core.labels import Labels
from segment.core.presets import merged, model_preset, outside_code, preset
from segment.data.loading.datamodule import ANY_NETWORKS_MULTIPLE, SegmentationDataModule
from segment.inference.predictor import Predictor
from segment.inference.torch_backend import DEVICE_VALUES, TorchBackend, interpolated_argmax
from segment.inference.upsampling import upsampled_argmax
from segment.models.checkpoint import (
    NETWORK_KEY,
    network_of,
    pickle_network,
    read_checkpoint,
    require_trust,
    unpickle_network,
)
from segment.models.depthwise import speed_up_depthwise
from segment.models.segmenter import Segmenter
from segment.models.weights import load_pretrained
from segment.scoring.metric import ConfusionMatrix
from segment.scoring.scores import Tally, mean_of_known
from segment.training.batch_norm import calibration_batches, learning_norms, update_statistics
from segment.training.losses import CombinedLoss
from segment.training.schedules import build_scheduler

SCORES_KEY = "segment_scores"
PRECISIONS = {torch.float32: "32-true", torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}
LOSS_SIDE = 1024
"""The validation loss of a larger image is taken on a mask reduced to this side."""
SCORES: dict[str, Callable[[Tally], Any]] = {
    "miou": lambda tally: tally.miou,
    "pixel_accuracy": lambda tally: tally.pixel_accuracy,
    "mean_class_accuracy": lambda tally: mean_of_known(tally.recall),
    "mean_dice": lambda tally: mean_of_known(tally.dice),
    "fwiou": lambda tally: tally.fwiou,
}

type Batch = dict[str, Any]
type Option = str | Mapping[str, Any]
"""The name of an option in conf/, or its keys."""


class SegmentationModule(LightningModule):
    """Trains and scores `model`: a `model=` option or any `nn.Module`. See docs/library.md.

    Further keywords are the `model.*` keys, such as `weights` and `encoder`. What is None comes
    from the model's recipe. `preprocessing` says how loaders of your own present the photos.
    """

    def __init__(
        self,
        model: Option | nn.Module,
        labels: Labels | Sequence[str],
        *,
        lr: float | None = None,
        backbone_lr_scale: float | None = None,
        optimizer: Option = "muon",
        scheduler: Option = "poly",
        loss: Option | nn.Module = "ce_dice",
        loss_stride: float | None = None,
        monitor: str = "val_miou",
        compile: bool = False,
        preprocessing: Preprocessing | None = None,
        **keys: Any,
    ) -> None:
        super().__init__()
        self.labels = labels if isinstance(labels, Labels) else Labels.of(labels)
        config = self._build_model(model, keys)
        self.recipe: dict[str, Any] = config["recipe"]
        optimizer = _keys("optimizer", optimizer, config)
        rates = {key: optimizer.pop(key, self.recipe[key]) for key in ("lr", "backbone_lr_scale")}
        given = {"lr": lr, "backbone_lr_scale": backbone_lr_scale}
        self._arguments: dict[str, Any] = {
            "model": config,
            "labels": list(self.labels.names),
            **rates | {key: rate for key, rate in given.items() if rate is not None},
            "optimizer": optimizer,
            "scheduler": _keys("scheduler", scheduler, config),
            "loss": None if isinstance(loss, nn.Module) else _keys("loss", loss, config),
            "loss_stride": loss_stride or self.recipe["loss_stride"],
            "monitor": monitor,
            "compile": compile,
        }
        self.save_hyperparameters(self._arguments)
        require_number("loss_stride", self._setting("loss_stride"), 1)
        self.loss = CombinedLoss(
            self._arguments["loss"] or {"own": loss}, np.ones(len(self.labels))
        )
        self.confusion = ConfusionMatrix(len(self.labels))
        self.mean_loss = MeanMetric(nan_strategy="disable")
        self.scores: dict[str, float] = {}
        """Of the latest validation."""
        self.provenance: dict[str, Any] = {}
        """What the card records, beside the versions."""
        self.card = self._card(preprocessing, {}) if preprocessing else None
        """What rebuilds the model. It is there once the module has met its data."""
        self._data: tuple[SegmentationDataModule, str] | None = None
        self._lacks = ""
        self._modes_for_fit: dict[nn.Module, bool] = {}
        self._stale_norms: list[nn.Module] = []
        self._compiled: Any = None
        if preprocessing:
            self.model.take_bands(preprocessing.bands.channels, len(self.labels))

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | PathLike[str],
        map_location: Any = "cpu",
        trust: bool = False,
        *,
        strict: bool = True,
        **changes: Any,
    ) -> Self:
        """In eval mode. Code from outside segment that the file names runs only with `trust`.

        `changes` replace the stored arguments.
        """
        path = Path(checkpoint_path)
        content, card = read_checkpoint(path)
        arguments = dict(content.get("hyper_parameters", {}))
        recipe = arguments.get("model", {}).get("recipe", {})
        if "model" not in changes:
            require_trust(content, card, path, trust)
            arguments["model"] = {**card.network, "recipe": recipe}
            if NETWORK_KEY in content:
                arguments |= {"model": unpickle_network(content, card, path), "recipe": recipe}
        # Prediction needs none of these, so they are missed only when a loss is wanted.
        lacking = [
            key
            for key in sorted(
                {"optimizer", "scheduler", "loss"} & arguments.keys() - changes.keys()
            )
            if arguments[key] is None or (not trust and outside_code({key: arguments[key]}))
        ]
        arguments = {key: arguments[key] for key in arguments if key not in lacking}
        module = cls(**_accepted_by(cls, arguments | {"labels": card.labels}) | changes)
        module.model.take_bands(card.preprocessing.bands.channels, len(card.labels))
        state = {k: v for k, v in content["state_dict"].items() if not k.startswith("loss.")}
        of_loss = module.loss.state_dict(prefix="loss.")
        state |= {key: content["state_dict"].get(key, own) for key, own in of_loss.items()}
        module.load_state_dict(state, strict)
        module.on_load_checkpoint(content)
        module._lacks = ", ".join(f"{key}=" for key in lacking)
        module._modes_for_fit = {layer: layer.training for layer in module.modules()}
        return module.to(map_location or "cpu").eval()

    @property
    def multiple(self) -> int:
        """What the sides of the network's input divide by."""
        return self.model.multiple

    @property
    def autocast_dtype(self) -> torch.dtype:
        dtypes = {name: dtype for dtype, name in PRECISIONS.items()}
        return dtypes.get(self.trainer.precision, torch.float32)

    def forward(self, images: Tensor) -> Tensor:
        """From uint8 NxHxWx3 RGB images to logits at the network's resolution."""
        return self.model(_checked(images, self.model.channels))

    def compute_loss(self, logits: Tensor, mask: Tensor, stride: float) -> Tensor:
        """The loss on every `stride`-th pixel of each side of `mask`."""
        size = [max(1, round(side / stride)) for side in mask.shape[1:]]
        step = max(1, int(stride) // 4)  # spares converting all of a huge mask
        coarse = mask[:, None, ::step, ::step].float()
        return self.loss(
            logits, nn.functional.interpolate(coarse, size, mode="nearest-exact")[:, 0]
        )

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        if self._setting("compile") and not self._compiled:
            # A compiled function leaves the state dict's keys alone, and validation's sizes too.
            self._compiled = torch.compile(self.model.weighted_logits)
        outputs = (self._compiled or self.model.weighted_logits)(*self._inputs(batch))
        mask, stride = batch["mask"], self._setting("loss_stride")
        loss = torch.stack([w * self.compute_loss(out, mask, stride) for w, out in outputs]).sum()
        # The log has it for one image, as it has the validation loss.
        shown = loss.detach() / (len(mask) if self.loss.sums_images else 1)
        in_bar = self.trainer.progress_bar_callback is not None  # which makes the host wait
        self.log("train_loss_step", shown, prog_bar=in_bar, batch_size=1)
        self.log("train_loss", shown, on_step=False, on_epoch=True, sync_dist=True, batch_size=1)
        return loss

    def validation_step(self, batch: Batch, batch_idx: int = 0) -> None:
        """Whole images, scored at their own size."""
        for truth, (logits, predicted) in zip(batch["mask"], self._predict(batch), strict=True):
            self.confusion.update(truth.to(torch.uint8), predicted)
            side = min(max(batch["image"].shape[1:3]), LOSS_SIDE)
            stride = self._setting("loss_stride") * max(truth.shape) / side
            self.mean_loss.update(self.compute_loss(logits[None], truth[None], stride))

    def test_step(self, batch: Batch, batch_idx: int = 0) -> None:
        self.validation_step(batch, batch_idx)

    def predict_step(self, batch: Batch, batch_idx: int = 0) -> Batch:
        """`mask` holds class indices, at the size of the batch's own mask or else its image."""
        masks = torch.stack([predicted for _, predicted in self._predict(batch)])
        return {"name": batch.get("name"), "mask": masks}

    def setup(self, stage: str) -> None:
        require(
            not self._lacks or stage == "predict",
            f"The checkpoint was trained with code of your own for {self._lacks}. Give that to "
            "load_from_checkpoint, or trust=True if the checkpoint names it.",
        )
        if stage == "fit" and not self.training:  # Lightning leaves the modes as it finds them
            for layer, mode in self._modes_for_fit.items():
                layer.training = mode
        if self.trainer.precision == "32-true":  # prediction then scores as validation does
            self.provenance.setdefault("precision", "fp32")
        self._data = None
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, SegmentationDataModule):
            self._data = data, stage
            self.adapt_to(data, stage)

    def adapt_to(self, data: SegmentationDataModule, stage: str = "fit") -> None:
        """Settle the data's `auto` keys, and take the card and the class weights from it."""
        data.adapt_to(self, stage)
        require(
            data.labels.names == self.labels.names,
            f"The module has the classes {self.labels.names}, and the data has "
            f"{data.labels.names}. Build the module with data.labels.",
        )
        self.model.take_bands(data.channels, len(self.labels))
        self.loss.weigh_classes(data.dataset.pixels("train"))
        if stage == "fit" or not self.card:
            self.labels = data.labels
            self.card = self._card(data.preprocessing, data.dataset.record())

    def configure_optimizers(self) -> Any:
        spec = dict(self._setting("optimizer"))
        if self.trainer.gradient_clip_val:
            spec.pop("fused", None)  # Lightning cannot clip what a fused optimizer unscales
        optimizer = build(spec, self.parameter_groups(), lr=self._setting("lr"))
        optimizer.register_load_state_dict_pre_hook(_keep_implementation)
        settings = self._setting("scheduler"), self._setting("monitor")
        scheduler = build_scheduler(optimizer, self.trainer, *settings)
        return {"optimizer": optimizer, "lr_scheduler": scheduler}

    def parameter_groups(self) -> list[dict[str, Any]]:
        lr = self._setting("lr")
        backbone = set(getattr(self.model.network, "backbone", nn.Identity()).parameters())
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        groups = [
            {"name": "head", "params": [p for p in learning if p not in backbone], "lr": lr},
            {
                "name": "backbone",
                "params": [p for p in learning if p in backbone],
                "lr": lr * self._setting("backbone_lr_scale"),
            },
        ]
        return [group for group in groups if group["params"]]

    def update_batch_norms(self) -> None:
        """Make the statistics of the norms that have trained match the present weights."""
        norms, self._stale_norms = self._stale_norms, []
        if not norms:
            return
        trainer = self.trainer

        def forward(batch: Batch) -> None:
            with trainer.precision_plugin.forward_context():
                self.model.weighted_logits(*self._inputs(trainer.strategy.batch_to_device(batch)))

        update_statistics(self.model, norms, calibration_batches(trainer), forward)

    def on_before_backward(self, loss: Tensor) -> None:
        self._stale_norms = self._stale_norms or learning_norms(self.model)

    def on_train_end(self) -> None:
        self.update_batch_norms()
        self._compiled = None

    def on_validation_epoch_start(self) -> None:
        self.update_batch_norms()

    def on_validation_epoch_end(self) -> None:
        self.scores = self._log_scores("val")

    def on_validation_end(self) -> None:
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            for config in self.trainer.lr_scheduler_configs:
                if isinstance(config.scheduler, ReduceLROnPlateau) and not config.strict:
                    config.scheduler.step(self.trainer.callback_metrics[str(config.monitor)])

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.update_batch_norms()  # in place, and so in the checkpoint's tensors too
        # A subclass that saves its arguments may add objects, which weights_only cannot load.
        stored = {key: value for key, value in self.hparams.items() if _is_plain(value)}
        checkpoint["hyper_parameters"] = stored | {k: self._setting(k) for k in self._arguments}
        checkpoint[SCORES_KEY] = self.scores
        if self.card:
            checkpoint[CARD_KEY] = self.card.to_json()
        if self.pickled_network is not None:
            checkpoint[NETWORK_KEY] = self.pickled_network

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._stale_norms = []
        if CARD_KEY in checkpoint:
            self.card = ModelCard.from_json(checkpoint[CARD_KEY], "The checkpoint")
            if self._data:  # under ckpt_path=, which is read after setup
                self.adapt_to(*self._data)

    def teardown(self, stage: str) -> None:
        self._data = None

    def _build_model(self, model: Option | nn.Module, keys: dict[str, Any]) -> dict[str, Any]:
        self.pickled_network = None
        if isinstance(model, nn.Module):
            unknown = ", ".join(keys.keys() - {"weights", "recipe"})
            require(not unknown, f"There is no argument {unknown} for a network that is built.")
            name = f"{type(model).__module__}.{type(model).__qualname__}"
            config = merged(model_preset({"_target_": name, "recipe": {"loss_stride": 1}}), keys)
            self.pickled_network, self.model = pickle_network(model), Segmenter(model)
            self.model.multiple = getattr(model, "multiple", ANY_NETWORKS_MULTIPLE)
        else:
            config = merged(model_preset(model), keys)
            require(
                config["_target_"] != "auto", "Name a model: only segment.train can choose one."
            )
            self.model = Segmenter(build(network_of(config), num_classes=len(self.labels)))
            speed_up_depthwise(self.model)
        if config["weights"] is not None:
            config["weights"] = str(config["weights"])
            load_pretrained(self.model, config["weights"])
        return config

    def _setting(self, key: str) -> Any:
        """Numbers come from `hparams`, which a Tuner changes. A subclass may put others there."""
        value = self.hparams.get(key)
        return value if isinstance(value, int | float) else self._arguments[key]

    def _card(self, preprocessing: Preprocessing, data: dict[str, Any]) -> ModelCard:
        provenance = {"precision": "auto", "versions": versions()}
        network = network_of(self._arguments["model"])
        return ModelCard(network, self.labels, preprocessing, data, provenance | self.provenance)

    def _inputs(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        require(
            isinstance(batch, Mapping) and "image" in batch,
            'A batch is a dict with "image" and "mask". See docs/library.md.',
        )
        images = _checked(batch["image"], self.model.channels)
        if not self.card:  # with loaders of the user's own
            size = images.shape[1], images.shape[2]
            self.card = self._card(Preprocessing("scale", size, multiple=self.multiple), {})
        return images, batch.get("features")

    def _predict(self, batch: Batch) -> list[tuple[Tensor, Tensor]]:
        """The logits and the class indices of each image."""
        images, features = self._inputs(batch)
        assert self.card
        height, width = batch.get("mask", images).shape[1:3]
        if self.card.preprocessing.resize != "native":
            [(_, logits)] = self.model.weighted_logits(images, features)
            return [(one, _upsampled_argmax(one.float(), (height, width))) for one in logits]
        predictor = Predictor(TorchBackend(self.model, self.device, self.autocast_dtype), self.card)
        tiled = predictor.prepared(list(images.cpu().numpy()))
        return [
            (
                torch.from_numpy(np.moveaxis(one.logits, 2, 0)).to(self.device),
                torch.from_numpy(one.indices).to(self.device),
            )
            for one in tiled
        ]

    def _log_scores(self, stage: str) -> dict[str, float]:
        tally = Tally.of(self.confusion.compute().cpu().numpy())
        values = [
            self.mean_loss.compute(),
            *(score(tally) for score in SCORES.values()),
            *tally.iou,
        ]
        scores = dict(zip(score_names(self.labels, stage), map(float, values), strict=True))
        for name, value in scores.items():
            self.log(name, value, prog_bar=name == "val_miou", sync_dist=True)
        self.confusion.reset()
        self.mean_loss.reset()
        return scores


def score_names(labels: Labels, stage: str = "val") -> list[str]:
    # Loggers take only some characters in a name.
    classes = [re.sub(r"[^\w.-]+", "_", name) for name in labels.names]
    classes = [
        name if classes.count(name) == 1 else f"{name}_{i}" for i, name in enumerate(classes)
    ]
    return [f"{stage}_{name}" for name in ("loss", *SCORES, *(f"iou_{c}" for c in classes))]


def _keys(group: str, option: Option, model: dict[str, Any]) -> dict[str, Any]:
    return preset(group, option, model=model) if isinstance(option, str) else dict(option)


def _checked(images: Tensor, bands: int) -> Tensor:
    if images.dtype != torch.uint8 or images.shape[3:] != (bands,):
        raise UserError(
            f"Images must be uint8 of NxHxWx{bands}, which the model normalises itself, and these "
            f"are {images.dtype} of {tuple(images.shape)}. Leave out Normalize and ToTensor."
        )
    return images


def _keep_implementation(optimizer: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    """Stored state would bring back the form it was made in, and is placed to suit that form."""
    own = {key: optimizer.defaults[key] for key in optimizer.defaults.keys() & {"fused", "foreach"}}
    state["param_groups"] = [group | own for group in state["param_groups"]]


def _accepted_by(cls: type, arguments: dict[str, Any]) -> dict[str, Any]:
    takes = inspect.signature(cls).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values()):
        return arguments
    return {key: value for key, value in arguments.items() if key in takes}


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return type(value) in (str, int, float, bool, type(None))


def _upsampled_argmax(logits: Tensor, size: Size) -> Tensor:
    if logits.device.type != "cpu" and len(logits) * size[0] * size[1] <= DEVICE_VALUES:
        return interpolated_argmax(logits, size, margin=0.0)
    indices = upsampled_argmax(logits.permute(1, 2, 0).cpu().numpy(), size)
    return torch.from_numpy(indices).to(logits.device)
