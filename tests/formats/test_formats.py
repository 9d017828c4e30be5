"""Each numbered folder holds a run as that format stored it. Never write one anew: add another."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from commands import refuse, succeed
from PIL import Image
from tiny import json_of, log_of, weights_of

import segment
from segment.cli.overrides import overrides_for
from segment.compare import compare
from segment.core.card import CARD_KEY, FORMAT, ModelCard
from segment.core.errors import UserError
from segment.core.files import digest
from segment.evaluate import evaluate
from segment.export import export

PHOTO = "shapes/images/0004.jpg"


def working_copy(format, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(str(format)), tmp_path / "stored"))


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path, monkeypatch):
    working_copy(request.param, tmp_path, monkeypatch)


def same_run_today():
    """Its keys, with the recipe of its day. The run of format 1 is from 0.1.0, so its config is
    given the two keys that 0.2.0 added."""
    config = yaml.safe_load((file := Path("run/config.yaml")).read_bytes())
    recipe = {"detail": 0.75, "class_weights": None} | config["model"]["recipe"]
    config["model"]["recipe"], config["data"]["root"] = recipe, str(Path("shapes").absolute())
    file.write_text(yaml.safe_dump(config))
    command = shlex.split(json_of(Path("run/run.json"))["command"])
    keys = [word for word in command if "=" in word and not word.startswith("output=")]
    flip = config["augment"]["horizontal_flip"]
    return [*keys, *overrides_for(recipe, "model.recipe."), f"augment.horizontal_flip={flip}"]


def assert_predicts_as_stored(model):
    prediction, expected = segment.load(model, precision="fp32")(PHOTO), np.load("prediction.npz")
    np.testing.assert_allclose(prediction.logits, expected["logits"], atol=1e-3)
    assert np.array_equal(prediction.mask, expected["mask"])


def test_a_stored_checkpoint_predicts_and_exports_as_it_did(stored):
    assert_predicts_as_stored("run/checkpoints/best.ckpt")
    assert_predicts_as_stored(export("run", data={"root": "shapes"}))


def test_a_stored_export_predicts_as_it_did(stored):
    assert_predicts_as_stored("export")


def test_a_stored_checkpoint_loads_as_a_module(stored):
    module = segment.SegmentationModule.load_from_checkpoint("run/checkpoints/last.ckpt")
    torch.testing.assert_close(module.state_dict(), weights_of(Path("run")), rtol=0, atol=0)


@pytest.mark.parametrize("model", ["run", "export"])
def test_a_stored_model_knows_its_data_and_scores_as_it_did(model, stored):
    scores = evaluate(model, data={"root": "shapes"}, split="all", precision="fp32").content
    assert scores["images"] == len(Path("run/val.txt").read_text().split())
    [warning] = scores["warnings"]
    assert "8 of 12 images are not scored" in warning
    assert scores["miou"] == pytest.approx(log_of(Path("run")).val_miou.max(), abs=0.02)


def test_a_stored_interrupted_run_resumes_and_is_one_variant_with_a_new_seed(stored):
    run = Path("run")
    log, split = log_of(run), (run / "val.txt").read_text()
    succeed("train", "resume=run", "data.root=shapes")
    assert log_of(run)[: len(log)].equals(log) and log_of(run).epoch.iloc[-1] == 30
    assert (run / "val.txt").read_text() == split
    assert json_of(run / "metrics.json")["warnings"] == []
    assert log_of(run).seconds.is_monotonic_increasing and log_of(run).step.is_monotonic_increasing
    assert f"root: {Path('shapes').absolute()}" in (run / "config.yaml").read_text("utf-8")

    succeed("train", *same_run_today(), "seed=1", "output=new")
    assert list(segment.runs(".").status) == ["finished"] * 2
    [variant] = compare(".").content["leaderboard"]
    assert variant["runs"] == "2"


def test_a_sweep_of_version_0_2_is_continued(tmp_path, monkeypatch):
    working_copy(1, tmp_path, monkeypatch)
    keys, config = same_run_today(), yaml.safe_load(Path("run/config.yaml").read_bytes())
    Path("sweep").mkdir()
    trial = Path("run").rename(f"sweep/trial_{digest(config, [])[:8]}")  # as it named them
    log = log_of(trial)
    succeed("train", "-m", *keys, "output=sweep")
    assert [file.parent for file in Path("sweep").glob("*/run.json")] == [trial]
    assert log_of(trial)[: len(log)].equals(log) and log_of(trial).epoch.iloc[-1] == 30


@pytest.mark.parametrize("text", ["", "seed: 0", "seed: [", "a line"])
def test_a_damaged_config_is_named(text, tmp_path):
    (tmp_path / "config.yaml").write_text(text)
    assert "config.yaml is damaged" in refuse("train", f"resume={tmp_path}")


def card_of_format_1():
    return json_of(Path(__file__).with_name("1") / "run" / "card.json")


def test_a_deep_photo_is_scaled_by_the_one_white_of_format_1(tmp_path):
    checkpoint = torch.load(Path(__file__).with_name("1") / "run" / "checkpoints" / "best.ckpt")
    card = card_of_format_1()
    card["preprocessing"]["white"] = 2040
    torch.save(checkpoint | {CARD_KEY: json.dumps(card)}, tmp_path / "deep.ckpt")
    Image.fromarray(np.tile(np.uint16([0, 408, 816]), (8, 1))).save(tmp_path / "deep.png")
    prediction = segment.load(tmp_path / "deep.ckpt")(tmp_path / "deep.png")
    assert prediction.image[0, :, 0].tolist() == [0, 51, 102]


@pytest.mark.parametrize("damage", [{"labels": {}}, {"format": "1"}, {"preprocessing": None}])
def test_a_damaged_card_is_named(damage):
    with pytest.raises(UserError, match=r"a\.ckpt has a damaged model card"):
        ModelCard.from_json(json.dumps(card_of_format_1() | damage), "a.ckpt")


def test_a_damaged_record_is_named(tmp_path, monkeypatch):
    working_copy(1, tmp_path, monkeypatch)
    Path("run/run.json").write_text('{"status": ')
    assert "run.json is damaged" in refuse("train", "resume=run")
