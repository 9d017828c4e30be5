"""The module and the DataModule under a plain Trainer."""

import logging
import shutil
import signal
import subprocess
import sys
import warnings
from multiprocessing import forkserver

import albumentations as A
import numpy as np
import pandas
import pytest
import torch
from commands import refuse, succeed
from faults import Signal
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from tiny import json_of
from torch import nn
from torch.utils.data import DataLoader

import segment
from segment import SegmentationDataModule, SegmentationModule
from segment.cli.command import compose
from segment.core.errors import UserError
from segment.core.installation import CONF
from segment.core.presets import model_preset, preset
from segment.data.settings import augment_config
from segment.models.checkpoint import read_checkpoint
from segment.training.signals import Interrupted


class Small(nn.Sequential):
    def __init__(self, classes, width=8):
        convolution = nn.Conv2d(3, width, 3, stride=2, padding=1)
        super().__init__(
            convolution, nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, classes, 1)
        )


class Watch(Callback):
    def __init__(self):
        self.training, self.validation, self.rates = [], [], []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.training.append(batch["image"].numpy().tobytes())
        self.rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    def on_validation_batch_start(self, trainer, module, batch, index):
        self.validation.append(batch)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data_of(shapes):
    usual = {"root": shapes, "size": [32, 32], "zoom": 1.5, "batch_size": 4, "val_ratio": 0.25}
    return lambda **keys: SegmentationDataModule(**usual | keys)


@pytest.fixture
def data(data_of):
    return data_of()


def small(data, **keys):
    torch.manual_seed(0)
    return SegmentationModule(Small(len(data.labels)), data.labels, **keys)


def trainer(*callbacks, **keys):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = any(isinstance(c, ModelCheckpoint | segment.SaveOnSignal) for c in callbacks)
    usual = {"max_epochs": 1, "accelerator": "cpu", "enable_checkpointing": saves}
    return Trainer(callbacks=list(callbacks), **quiet | usual | keys)


def saved(module, data, **keys):
    fitting = trainer(**keys)
    fitting.fit(module, data)
    fitting.save_checkpoint("saved.ckpt")
    return "saved.ckpt"


def same(first, second):
    return all(
        map(torch.equal, first.state_dict().values(), second.state_dict().values(), strict=True)
    )


def test_a_named_model_trains_logs_and_scores_as_the_commands_do(data_of, shapes, tmp_path):
    data = data_of(transform=A.Compose([A.HorizontalFlip(), A.RandomBrightnessContrast()]))
    module = SegmentationModule("mobilenet_segnet", data.labels)
    best = ModelCheckpoint(monitor="val_miou", mode="max")
    stock = LearningRateMonitor(), EarlyStopping("val_loss")
    Trainer(max_epochs=2, logger=CSVLogger("logs"), callbacks=[best, *stock]).fit(module, data)
    log = pandas.read_csv("logs/lightning_logs/version_0/metrics.csv")
    assert (log[["train_loss", "val_loss", "val_miou", "val_iou_disc"]].count() == 2).all()

    stored = torch.load(best.best_model_path, weights_only=True)["hyper_parameters"]
    assert (stored["lr"], stored["labels"]) == (0.004, list(data.labels.names))
    succeed("evaluate", f"checkpoint={best.best_model_path}", "output=scores")
    metrics = json_of(tmp_path / "scores/metrics.json")
    loaded = SegmentationModule.load_from_checkpoint(best.best_model_path)
    other_data = data_of(size="auto", zoom="auto")
    [scores], [tested] = trainer().validate(loaded, other_data), trainer().test(loaded, other_data)
    for name in ("miou", "pixel_accuracy", "mean_class_accuracy", "mean_dice", "fwiou"):
        assert (
            scores[f"val_{name}"]
            == tested[f"test_{name}"]
            == pytest.approx(metrics[name], abs=5e-4)
        )
    assert scores["val_miou"] == pytest.approx(float(best.best_model_score))

    predictor, predictions = segment.load(best.best_model_path), trainer().predict(loaded, data)
    assert len(predictions) == 5
    for batch in predictions:
        mask = predictor(shapes / "images" / f"{batch['name'][0]}.jpg").mask
        assert (mask == batch["mask"][0].numpy()).mean() > 0.999


def test_each_epoch_is_new_and_validation_sees_every_whole_mask(data):
    trainer(watch := Watch(), max_epochs=2, num_sanity_val_steps=0).fit(small(data), data)
    assert len(set(watch.training)) == len(watch.training) == 8
    assert len({batch["name"][0] for batch in watch.validation[:5]}) == 5
    assert {batch["mask"].shape for batch in watch.validation} == {(1, 48, 56)}
    trainer(again := Watch(), max_epochs=2).fit(small(data), data)
    assert again.training == watch.training


def test_batches_are_as_documented_also_with_no_trainer(data):
    data.setup("fit")
    loader = data.train_dataloader()
    first, second = list(loader), list(loader)
    assert {key: (value.shape, value.dtype) for key, value in first[0].items()} == {
        "image": ((4, 32, 32, 3), torch.uint8),
        "mask": ((4, 32, 32), torch.uint8),
    }
    assert not torch.equal(first[0]["image"], second[0]["image"])


@pytest.mark.parametrize("images", [torch.rand(1, 32, 32, 3), torch.ones(1, 3, 32, 32).byte()])
def test_a_batch_in_another_form_is_refused(images, data):
    batches = DataLoader([{"image": images[0], "mask": torch.zeros(32, 32)}])
    with pytest.raises(UserError, match="uint8 of"):
        small(data)(images)
    with pytest.raises(UserError, match="uint8 of"):
        trainer().fit(small(data), batches)


def test_loaders_of_ones_own_give_a_checkpoint_that_predicts():
    samples = [{"image": torch.ones(32, 64, 3).byte(), "mask": torch.ones(32, 64).long()}] * 4
    fitting, loader = trainer(), DataLoader(samples, 2)
    fitting.fit(SegmentationModule(Small(2), ["soil", "crop"]), loader, loader)
    fitting.save_checkpoint("own.ckpt")
    predictor = segment.load("own.ckpt", trust=True)
    assert predictor.card.preprocessing.size == (32, 64)
    assert predictor(np.zeros((9, 7, 3), np.uint8)).mask.shape == (9, 7)


def test_a_compose_sets_the_size_and_leaves_normalising_to_the_model(data_of):
    from albumentations.pytorch import ToTensorV2

    either = A.OneOf([A.InvertImg(), A.GaussNoise()], p=1)
    transform = A.Compose([A.RandomCrop(40, 56), either, A.Normalize(), ToTensorV2()])
    data = data_of(size="auto", transform=transform)
    data.setup("fit")
    windows = [data.train_set[epoch, 0, 0]["image"] for epoch in (0, 1, 0)]
    assert (windows[0].shape, windows[0].dtype) == ((64, 64, 3), np.uint8)
    assert np.array_equal(windows[0], windows[2]) and not np.array_equal(*windows[:2])
    assert len(transform.transforms) == 4

    data = data_of(transform=lambda image, mask: {"image": image / 255, "mask": mask})
    with pytest.raises(UserError, match="must give uint8"):
        trainer().fit(small(data), data)


def test_a_stock_torchvision_network_trains_its_auxiliary_head(data, shapes):
    from torchvision.models.segmentation import deeplabv3_mobilenet_v3_large

    network = deeplabv3_mobilenet_v3_large(weights_backbone=None, num_classes=5, aux_loss=True)
    before = network.aux_classifier[-1].bias.clone()
    module = SegmentationModule(network, data.labels, optimizer="sgd", scheduler="constant")
    path = saved(module, data, limit_train_batches=1, limit_val_batches=1, num_sanity_val_steps=0)
    assert not torch.equal(network.aux_classifier[-1].bias, before)
    assert segment.load(path, trust=True)(shapes / "images/0000.jpg").mask.shape == (48, 56)


def test_a_network_of_ones_own_opens_in_every_command_with_trust(data, shapes):
    class Local(Small):
        pass

    module = SegmentationModule(Local(5, width=3), data.labels)
    checkpoint = f"checkpoint={saved(module, data)}"
    assert "trust=true" in refuse("predict", checkpoint, f"input={shapes}/images")
    succeed("predict", checkpoint, "trust=true", f"input={shapes}/images")
    succeed("export", checkpoint, "trust=true")
    assert same(SegmentationModule.load_from_checkpoint("saved.ckpt", trust=True), module)
    assert same(SegmentationModule.load_from_checkpoint("saved.ckpt", model=Local(5, 3)), module)


def test_a_pickled_network_needs_trust_whatever_the_card_calls_it(data):
    content = torch.load(saved(small(data), data))
    own = f"{Small.__module__}.Small"
    content["segment_card"] = content["segment_card"].replace(own, "segment.models.fpn.TimmFPN")
    torch.save(content, "renamed.ckpt")
    for load in (segment.load, SegmentationModule.load_from_checkpoint):
        with pytest.raises(UserError, match="trust=true"):
            load("renamed.ckpt")


def test_a_stored_optimizer_from_outside_runs_only_with_trust(data):
    module = SegmentationModule(
        "mobilenet_segnet", data.labels, optimizer={"_target_": "torch.optim.RMSprop"}
    )
    path = saved(module, data, limit_train_batches=1)
    with pytest.raises(UserError, match="optimizer="):
        trainer().fit(SegmentationModule.load_from_checkpoint(path), data)
    fitting = trainer(limit_train_batches=1)
    fitting.fit(SegmentationModule.load_from_checkpoint(path, trust=True), data)
    assert isinstance(fitting.optimizers[0], torch.optim.RMSprop)


def test_a_commands_checkpoint_fits_on_grown_data_without_a_leak(trained_run, shapes, tmp_path):
    module = SegmentationModule.load_from_checkpoint(trained_run, lr=0.001)
    assert not module.training
    root = shutil.copytree(shapes, tmp_path / "data")
    data = SegmentationDataModule(root, val_ratio=0.25, split_seed=5)
    trained = set((trained_run / "train.txt").read_text().split())
    assert trained & {item.name for item in data.dataset.splits["val"]}
    trainer(watch := Watch(), limit_train_batches=2).fit(module, data)
    assert watch.validation and not trained & {batch["name"][0] for batch in watch.validation}
    assert all(layer.training for layer in module.modules())
    assert module.card.preprocessing == read_checkpoint(trained_run)[1].preprocessing


def test_other_classes_and_unknown_keys_are_refused(data, data_of):
    with pytest.raises(UserError, match=r"data\.labels"):
        trainer().fit(SegmentationModule(Small(2), ["a", "b"]), data)
    with pytest.raises(UserError, match="Did you mean val_ratio"):
        data_of(val_ration=0.2)


class Weighted(SegmentationModule):
    def __init__(self, model, labels, factor=1.0, loss="ce"):
        super().__init__(model, labels, loss=loss)
        self.save_hyperparameters(ignore="model")
        self.scale = nn.Parameter(torch.ones(()))

    def compute_loss(self, logits, mask, stride):
        return self.hparams.factor * super().compute_loss(self.scale * logits, mask, stride)


def test_a_subclass_saves_and_loads(data):
    module = Weighted(Small(5), data.labels, factor=3.0)
    loaded = Weighted.load_from_checkpoint(saved(module, data), trust=True)
    assert loaded.hparams.factor == 3 and loaded.scale == module.scale != 1
    assert segment.load("saved.ckpt", trust=True).labels == data.labels


def test_a_loss_of_torchs_serves(data):
    own = nn.CrossEntropyLoss(torch.ones(5), ignore_index=255)
    scores = [trainer().validate(small(data, loss=loss), data)[0] for loss in (own, "ce")]
    assert scores[0]["val_loss"] == pytest.approx(scores[1]["val_loss"])


def test_the_tuner_finds_a_rate_and_a_batch_size(data):
    module, fitting = small(data, scheduler="constant"), trainer(watch := Watch(), max_epochs=5)
    rate = Tuner(fitting).lr_find(module, datamodule=data, num_training=20).suggestion()
    size = Tuner(fitting).scale_batch_size(module, datamodule=data, max_trials=3)
    fitting.fit(module, data)
    assert watch.rates == [rate] * 10 and size == data.batch_size == 8


STEP_LR = {"_target_": "torch.optim.lr_scheduler.StepLR", "step_size": 1}


@pytest.mark.parametrize(
    ("scheduler", "length", "factors"),
    [
        ("cosine", {"max_epochs": 1}, [0.01, 0.8946, 0.5413, 0.1614]),
        ("step", {"max_epochs": 9, "max_steps": 4}, [0.01, 1, 1, 0.1]),
        (STEP_LR, {"max_epochs": 3, "limit_train_batches": 1}, [1, 0.1, 0.01]),
    ],
)
def test_the_rate_follows_the_scheduler(scheduler, length, factors, data):
    trainer(watch := Watch(), **length).fit(small(data, scheduler=scheduler, lr=0.1), data)
    assert watch.rates == pytest.approx([0.1 * factor for factor in factors], rel=1e-3)


def test_a_plateau_is_counted_in_validations(data):
    plateau = preset("scheduler", "plateau") | {"patience": 0, "factor": 0.5, "threshold": 1e9}
    length = {"max_epochs": 7, "limit_train_batches": 1, "check_val_every_n_epoch": 2}
    trainer(watch := Watch(), **length).fit(small(data, scheduler=plateau, lr=0.1), data)
    assert watch.rates == [0.1] * 4 + [0.05] * 2 + [0.025]


def test_a_time_budget_ends_the_run_and_spans_the_schedule(data, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("segment.training.time_budget.perf_counter", lambda: next(ticks))
    budget, module = segment.TimeBudget(minutes=0.25), small(data)
    trainer(budget, watch := Watch(), max_epochs=-1).fit(module, data)
    assert 15 <= budget.seconds < 17 and watch.rates[-1] < 0.2 * max(watch.rates)


def test_a_signal_saves_and_the_run_resumes_exactly(data):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    trainer(max_epochs=3).fit(unbroken := small(data), data)
    with pytest.raises(Interrupted):
        trainer(Signal(5), segment.SaveOnSignal("last.ckpt"), max_epochs=3).fit(small(data), data)
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    trainer(max_epochs=3).fit(resumed := small(data), data, ckpt_path="last.ckpt")
    assert same(resumed, unbroken)


def test_the_feature_cache_is_a_callback(data):
    keys = {"encoder": "test_vit", "weights": None, "taps": [-1]}
    module = SegmentationModule("dinov2", data.labels, **keys)
    trainer(segment.FeatureCache(views=1), watch := Watch()).fit(module, data)
    assert all("features" in batch for batch in watch.validation)
    cached = module.scores["val_loss"]
    [scores] = trainer(watch := Watch()).validate(module, data)
    assert "features" not in watch.validation[0]
    assert scores["val_loss"] == pytest.approx(cached, rel=1e-4)


def test_unvalidated_weights_are_saved_with_their_own_statistics(data):
    module = small(data, lr=0)
    state = read_checkpoint(saved(module, data, limit_val_batches=0))[0]["state_dict"]
    images = torch.cat([batch["image"] for _ in range(5) for batch in data.train_dataloader()])
    variance = module.model.network[0](module.model.normalise(images)).var((0, 2, 3))
    torch.testing.assert_close(state["model.network.1.running_var"], variance, rtol=0.4, atol=0)


def test_stored_state_is_placed_for_the_optimizer_that_takes_it(data):
    """A fused optimizer needs its step counts on the weights' device, here a stand-in one."""
    content = torch.load(saved(small(data), data, gradient_clip_val=1))  # which is not fused
    module = small(data).to("meta")
    module.trainer = trainer()
    optimizer = module.configure_optimizers()["optimizer"]
    optimizer.load_state_dict(content["optimizer_states"][0])
    assert optimizer.param_groups[0]["fused"]
    assert {state["step"].device.type for state in optimizer.state.values()} == {"meta"}


def test_fitting_changes_nothing_process_wide(data, monkeypatch):
    monkeypatch.delattr(forkserver, "set_forkserver_preload")
    module = small(data)
    before = list(warnings.filters), logging.getLogger("lightning.pytorch").level
    random_state = torch.get_rng_state()
    trainer(segment.TimeBudget(1), segment.FeatureCache()).fit(module, data)
    assert before == (warnings.filters, logging.getLogger("lightning.pytorch").level)
    assert torch.equal(random_state, torch.get_rng_state())


def test_importing_changes_nothing_process_wide():
    program = """
import gc, logging, os, signal, sys, warnings, segment
assert "torch" not in sys.modules
import lightning
def state():
    levels = [logging.getLogger(n).level for n in ("lightning", "lightning.pytorch", "segment")]
    ours = [f for f in warnings.filters if "lightning" in str(f) or "Grad" in str(f)]
    variable = os.environ.get("NO_ALBUMENTATIONS_UPDATE")
    return levels, ours, variable, gc.get_threshold(), signal.getsignal(signal.SIGTERM)
before = state()
from segment import *
import segment.training.run
assert state() == before, (state(), before)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_library_reads_each_option_as_hydra_does():
    for group in ("model", "optimizer", "scheduler", "loss", "augment", "logger"):
        for name in (file.stem for file in (CONF / group).iterdir()):
            config = compose("train", [f"{group}={name}"]).config
            read = model_preset(name) if group == "model" else preset(group, name, **config)
            read = augment_config(read) if group == "augment" else read
            assert read == config[group], name
