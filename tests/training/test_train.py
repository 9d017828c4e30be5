import shutil

import numpy as np
import pytest
import torch
import yaml
from commands import refuse, succeed
from PIL import Image
from tiny import json_of, log_of, same_weights, tiny_checkpoint, weights_of

import segment
from segment.data.shapes import write_shapes
from segment.models.checkpoint import read_checkpoint
from segment.scoring.scores import confusion, mean_iou


def test_a_run_learns_and_writes_its_files(trained_run):
    for name in ("report.html", "samples.png", "config.yaml", "val.txt", "logs/train.log"):
        assert (trained_run / name).stat().st_size
    assert list(trained_run.glob("logs/tensorboard/events*"))
    assert json_of(trained_run / "run.json")["status"] == "finished"
    log = log_of(trained_run)
    assert log.epoch[log.val_miou.notna()].tolist() == [4, 8, 12]
    assert log.train_loss.iloc[-1] < 0.8 * log.train_loss.iloc[0]


def test_train_evaluate_and_the_predicted_masks_agree(trained_run, shapes, tmp_path):
    checkpoint, reported = (
        f"checkpoint={trained_run}",
        json_of(trained_run / "metrics.json")["miou"],
    )
    succeed("evaluate", checkpoint, "batch_size=3", f"output={tmp_path}/scores")
    succeed("predict", checkpoint, f"input={shapes}/images", f"output={tmp_path}/out")
    matrix = sum(
        confusion(
            *(np.array(Image.open(f / f"masks/{name}.png")) for f in (shapes, tmp_path / "out")), 5
        )
        for name in (trained_run / "val.txt").read_text().split()
    )
    assert json_of(tmp_path / "scores/metrics.json")["miou"] == pytest.approx(reported, abs=5e-4)
    assert mean_iou(matrix) == pytest.approx(reported, abs=5e-4)


@pytest.mark.parametrize("resize", ["scale", "stretch", "native"])
def test_validation_in_training_scores_as_the_report_does(resize, quick, tmp_path):
    options = ("epochs=3", "precision=fp32", f"data.resize={resize}", f"output={tmp_path}")
    run = segment.fit(*quick, *options)
    assert log_of(run).val_miou.max() == pytest.approx(
        json_of(run / "metrics.json")["miou"], abs=5e-4
    )


def test_the_seed_alone_decides_the_weights(quick, tmp_path):
    options = {"a": "seed=1", "b": "data.cache_gb=0 seed=1", "c": "seed=2"}
    a, b, c = (
        segment.fit(*quick, "epochs=2", *keys.split(), f"output={tmp_path / name}")
        for name, keys in options.items()
    )
    assert same_weights(a, b) and not same_weights(a, c)
    assert (a / "val.txt").read_text() == (c / "val.txt").read_text()


def test_a_run_is_never_overwritten(trained_run, quick):
    before = (trained_run / "run.json").read_bytes()
    assert "resume=" in refuse("train", *quick, "epochs=1", f"output={trained_run}")
    assert "segment.train" in refuse(
        "evaluate", f"checkpoint={trained_run}", f"output={trained_run}"
    )
    assert (trained_run / "run.json").read_bytes() == before


def test_a_users_file_is_never_overwritten(quick, tmp_path):
    (tmp_path / "train.txt").write_text("mine")
    assert "train.txt" in refuse("train", *quick, f"output={tmp_path}")
    assert (tmp_path / "train.txt").read_text() == "mine"


def test_init_from_takes_other_classes(trained_run, quick, tmp_path):
    options = ("data.keep=[disc]", "optimizer.lr=0", "epochs=1", f"output={tmp_path}")
    succeed("train", *quick, f"init_from={trained_run}", *options)
    old, new, stem = (
        weights_of(trained_run, "best"),
        weights_of(tmp_path),
        "model.network.backbone.0.0.weight",
    )
    assert torch.equal(old[stem], new[stem]) and len(new["model.network.decoder.3.bias"]) == 2


def test_init_from_refuses_another_network(quick, tmp_path):
    earlier = tiny_checkpoint(tmp_path / "earlier.ckpt", "timm_fpn")
    keys = ("model=timm_fpn", "model.width=16", f"init_from={earlier}", f"output={tmp_path}/run")
    assert "another network" in refuse("train", *quick, *keys)


def test_minutes_fit_the_whole_schedule(quick, tmp_path, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("segment.training.time_budget.perf_counter", lambda: next(ticks))
    log = log_of(segment.fit(*quick, "minutes=1", f"output={tmp_path}"))
    assert 60 <= log.seconds.iloc[-1] < 65 and log.lr.iloc[-1] < 0.1 * log.lr.max()
    assert 2 <= log.val_miou.count() < log.epoch.iloc[-1]


def test_too_few_minutes_are_said(quick, tmp_path, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("segment.training.time_budget.perf_counter", lambda: next(ticks))
    text = succeed("train", *quick, "data.batch_size=1", "minutes=0.1", f"output={tmp_path}")
    assert "will not cover one pass" in text and "minutes=0.4" in text


def test_a_collapsed_model_is_said(quick, trained_run, tmp_path):
    background_only = ("loss=ce", "loss.cross_entropy.class_weights=[1,0,0,0,0]")
    length = ("epochs=4", "validate_every=4", "optimizer.lr=0.1")
    text = succeed("train", *quick, *background_only, *length, f"output={tmp_path}")
    assert "finds only one class, background" in text
    assert "only one class" not in (trained_run / "logs" / "train.log").read_text()


def test_patience_accumulation_and_best_by_loss(quick, tmp_path):
    options = ("monitor=loss", "patience=1", "optimizer=sgd", "optimizer.lr=3", "loss=focal_dice")
    more = ("trainer.accumulate_grad_batches=2", "trainer.gradient_clip_val=1", "scheduler=cosine")
    run = segment.fit(*quick, "epochs=20", *options, *more, f"output={tmp_path}")
    log = log_of(run).dropna()
    assert log.epoch.iloc[-1] < 20 and log.val_loss.argmin() == len(log) - 2
    assert read_checkpoint(run)[0]["segment_scores"]["val_loss"] == pytest.approx(
        log.val_loss.min()
    )


def test_void_batches_a_lone_sample_and_tiny_images_train(tmp_path):
    write_shapes(data := tmp_path / "data", images=4, seed=0, size=(20, 24))
    for file in sorted((data / "masks").iterdir())[:2]:
        Image.new("L", (24, 20), 255).save(file)
    names = sorted(file.stem for file in (data / "masks").iterdir())
    (data / "train.txt").write_text("\n".join(names[:3]))
    (data / "val.txt").write_text(names[3])
    for batch in (1, 2, 16):
        options = (
            "data.resize=native",
            "data.size=[32,32]",
            f"data.batch_size={batch}",
            "epochs=2",
        )
        run = segment.fit(
            "data=folder", f"data.root={data}", *options, f"output={tmp_path}/{batch}"
        )
        assert np.isfinite(log_of(run)[["train_loss", "val_loss"]]).all(axis=None)


def test_the_segnet_preset_starts_and_minutes_replace_its_epochs(shapes, tmp_path):
    options = (f"data.root={shapes}", "data.size=[32,32]", "minutes=0.002", f"output={tmp_path}")
    succeed("train", "experiment=segnet_binary", *options)
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert (config["epochs"], config["optimizer"]["lr"], config["data"]["batch_size"]) == (
        None,
        1e-4,
        1,
    )


def test_awkward_paths_and_the_default_output(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shapes, "数据 [v=2], new")
    succeed("train", "data=folder", "data.root=数据 [v=2], new", "data.size=[16,16]", "epochs=1")
    [run] = (tmp_path / "outputs").iterdir()
    assert json_of(run / "metrics.json")["images"] == 2


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("modle=dinov2", "Did you mean model?"),
        ("model=dino", "Did you mean dinov2?"),
        ("data.batchsize=2", "data.batch_size"),
        ("precision=fp64", "auto, bf16, fp16, fp32"),
        ("precision=fp16 trainer.accelerator=cpu", "needs a GPU"),
        ("precision=16", "auto, bf16, fp16, fp32"),
        ("scheduler.warmup=100", "share of the run"),
        ("optimizer=sgd optimizer.momentum=-1", "momentum"),
        ("trainer.limit_val_batches=0.1", "limit_val_batches"),
        ("model=dinov2 model.encoder=test_vit model.taps=-1", "a list of blocks"),
        ("epochs=2 minutes=2", "alternatives"),
        ("epochs=two", "whole number"),
        ("data.size=64", "[height,width]"),
        ("monitor=dice", "Did you mean mean_dice?"),
        ("scheduler=torch", "step_size"),
        ("scheduler=plateau scheduler.factor=2", "scheduler.* is not valid"),
        ("scheduler=step scheduler.milestones=[30]", "shares of the run"),
        ("augment.transforms=[{_target_:albumentations.Blur,p:2}]", "albumentations.Blur"),
        ("augment.transforms=[Blur]", "give a _target_"),
        ("augment.transforms=[{_target_:albumentations.Resize,height:8,width:8}]", "give 8x8"),
        ("callbacks=[Timer]", "+callbacks.NAME"),
        ("augment.scale=[2,1]", "augment.scale"),
        ("+trainer.max_epochs=2", "Use epochs="),
        ("+model.depth=2", "It takes num_classes"),
        ("model=timm_fpn model.encoder=nothing", "not a timm model"),
        ("resume=nowhere", "holds no run"),
    ],
)
def test_mistakes_are_explained(mistake, said, quick, tmp_path):
    assert said in refuse("train", *quick, *mistake.split(), f"output={tmp_path}")


def test_large_photos_spilled_to_disk_train_as_from_memory(quick, tmp_path, monkeypatch):
    saved, save = [], np.save
    monkeypatch.setattr(np, "save", lambda file, array: saved.append(save(file, array)))
    monkeypatch.setattr("segment.data.loading.caches.DISK_RESERVE", 0)
    keys = (*quick, "data.resize=native", "epochs=1")
    runs = [segment.fit(*keys, f"data.cache_gb={gb}", f"output={tmp_path}/{gb}") for gb in (0, 1)]
    assert same_weights(*runs)
    assert len(saved) == 18 and not list(tmp_path.rglob("*.npy"))
