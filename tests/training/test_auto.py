"""`model=auto`."""

import numpy as np
import torch
import yaml
from commands import refuse, run, succeed
from data.miniature import opened, photo, save
from faults import fault
from tiny import same_weights

from segment.cli.command import compose
from segment.training import auto, pace

CPU = torch.device("cpu")


def bars(root, thickness, side=400):
    mask = np.zeros((side, side), np.uint8)
    mask[:, 20 : 20 + thickness] = 1
    for seed in range(4):
        save(root / f"images/{seed}.jpg", photo(seed, mask.shape))
        save(root / f"masks/{seed}.png", mask)
    return opened(root)


def settled(dataset, *keys):
    config = compose("train", ["data=folder", "precision=fp32", *keys]).config
    return auto.settled(config, auto.choose(dataset, config, CPU))


def test_thin_objects_get_fine_detail_at_their_own_scale(tmp_path):
    config = settled(bars(tmp_path, 3))
    recipe = config["model"]["recipe"]
    assert (
        config["model"]["fine"]
        and round(config["data"]["size"][0] * config["data"]["zoom"], -1) == 400
    )
    assert settled(bars(tmp_path, 3), "data.size=[200,200]")["data"]["zoom"] == 2
    assert config["optimizer"]["lr"] == recipe["lr"] == 0.008


def test_large_objects_get_dinov2_on_windows_that_fit_the_time_and_the_machine(
    tmp_path, monkeypatch
):
    dataset = bars(tmp_path, 120)

    def side(length, block_seconds):
        monkeypatch.setattr(pace, "_block_seconds", lambda _: block_seconds)
        model = settled(dataset, length)["model"]
        assert "dinov2" in model["_target_"] and not model["class_token"]
        return model["recipe"]["side"]

    usual = side("minutes=0.1", 0.02)
    assert side("minutes=0.1", 0.023) == usual < side("minutes=10", 0.02)
    assert side("minutes=0.1", 0.04) < usual < side("minutes=0.1", 0.01)
    assert side("epochs=1", 0.01) == side("epochs=1", 1)


def test_what_the_user_sets_stands(tmp_path):
    config = settled(bars(tmp_path, 3), "optimizer.lr=0.1", "model.recipe.batch_size=2")
    assert (config["optimizer"]["lr"], config["model"]["recipe"]["batch_size"]) == (0.1, 2)


def test_the_default_run_is_offline_records_its_choice_and_resumes(tmp_path):
    keys = ("data.count=12", "data.size=[32,32]", "epochs=3")
    assert "Chose mobilenet_segnet" in succeed("train", *keys, f"output={tmp_path / 'a'}")
    config = yaml.safe_load((tmp_path / "a/config.yaml").read_bytes())
    assert "SegNet" in config["model"]["_target_"] and "chosen" not in str(config)
    assert run("train", *keys, fault("Signal", 3), f"output={tmp_path / 'b'}").status == 130
    succeed("train", f"resume={tmp_path / 'b'}", "trust=true")
    assert same_weights(tmp_path / "a", tmp_path / "b")


def test_init_from_names_the_network(trained_run, quick, tmp_path):
    keys = (*quick[1:], f"init_from={trained_run}", "epochs=1", f"output={tmp_path}")
    assert "the network of init_from" in succeed("train", *keys)


def test_a_failed_download_names_the_model_that_needs_none(quick, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert "mobilenet_segnet needs no download" in refuse(
        "train", *quick[1:], f"output={tmp_path}/a"
    )


def test_only_full_masks_among_sparse_labels_tell_the_thickness(tmp_path):
    bars(tmp_path, 3)
    full = np.ones((400, 400), np.uint8)
    full[:, 20:23] = 2
    clicks = np.zeros_like(full)
    clicks[5:7, 20:26] = full[5:7, 20:26]
    for file in (tmp_path / "masks").iterdir():
        save(file, clicks)
    assert "dinov2" in settled(opened(tmp_path, sparse=True))["model"]["_target_"]
    for seed in range(2):
        save(tmp_path / f"masks/{seed}.png", full)
    assert settled(opened(tmp_path, sparse=True))["model"]["fine"]
