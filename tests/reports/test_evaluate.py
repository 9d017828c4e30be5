import shutil

import numpy as np
import pandas as pd
import pytest
from commands import refuse, succeed
from data.miniature import write_set
from PIL import Image
from reports.staged import Page
from tiny import tiny_checkpoint

import segment
from segment.core.files import read_json
from segment.core.labels import VOID
from segment.data.shapes import CLASSES, write_shapes
from segment.reports.evaluation import summary
from segment.scoring.scores import confusion, mean_iou


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data [1] a=数据")
    write_shapes(folder, 60, size=(48, 48))
    return folder


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    quick = (
        "model=mobilenet_segnet",
        "data.size=[32,32]",
        "epochs=12",
        "validate_every=6",
        "precision=fp32",
    )
    succeed("train", "data=folder", f"data.root={data}", *quick, f"output={folder}")
    return folder


@pytest.fixture
def copy(data, tmp_path):
    return shutil.copytree(data, tmp_path / "copy")


@pytest.fixture
def evaluate(run, tmp_path):
    def evaluate(*keys, checkpoint=run):
        text = succeed("evaluate", f"checkpoint={checkpoint}", f"output={tmp_path}/out", *keys)
        metrics = read_json(tmp_path / "out" / "metrics.json")
        assert all(warning in text for warning in metrics["warnings"])
        assert all(warning in Page(tmp_path / "out").text for warning in metrics["warnings"])
        return metrics

    return evaluate


def listed(run, split):
    return (run / f"{split}.txt").read_text().split()


def edit_mask(file, edit):
    with Image.open(file) as mask:
        edited = Image.fromarray(edit(np.array(mask)).astype(np.uint8))
        edited.putpalette(mask.getpalette())
    edited.save(file)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_training_evaluate_and_predict_agree(run, data, evaluate, tmp_path, batch_size):
    metrics = evaluate(f"batch_size={batch_size}", "precision=fp32")
    masks = tmp_path / "predicted" / "masks"
    photos = f"input={data / 'images'}", f"batch_size={batch_size}"
    succeed("predict", f"checkpoint={run}", *photos, f"output={masks.parent}")
    matrix = sum(
        confusion(*(np.array(Image.open(f / f"{name}.png")) for f in (data / "masks", masks)), 5)
        for name in listed(run, "val")
    )
    scores = [
        pd.read_csv(run / "logs" / "metrics.csv").val_miou.max(),
        read_json(run / "metrics.json")["miou"],
        metrics["miou"],
        mean_iou(matrix),
    ]
    assert min(scores) > 0.5
    assert np.ptp(scores) < 0.0005
    assert metrics["warnings"] == []
    assert list(pd.read_csv(tmp_path / "out/per_image.csv", dtype=str).image) == listed(run, "val")
    page = Page(tmp_path / "out")
    assert all(text in page.text for text in ("on split val", "epochs=12", "Learning rate"))


def test_a_lone_checkpoint_and_moved_data_give_the_same_scores(run, copy, evaluate, tmp_path):
    lone = shutil.copy(run / "checkpoints" / "best.ckpt", tmp_path)
    assert evaluate(f"data.root={copy}", checkpoint=lone) == read_json(run / "metrics.json")


def test_images_that_were_trained_on_are_scored_only_on_request(run, evaluate, tmp_path):
    (tmp_path / "list.txt").write_text("\n".join(listed(run, "train")[:2] + listed(run, "val")[:3]))
    metrics = evaluate(f"split={tmp_path / 'list.txt'}")
    assert (metrics["images"], metrics["warnings"][0][:28]) == (3, "2 of 5 images are not scored")
    assert evaluate("split=all")["miou"] == read_json(run / "metrics.json")["miou"]
    metrics = evaluate("split=train")
    assert (metrics["images"], "overstate" in metrics["warnings"][0]) == (54, True)
    assert "split=train" in refuse("evaluate", f"checkpoint={run}", f"split={run / 'train.txt'}")


def test_the_options_that_change_a_score_are_recorded(evaluate, tmp_path):
    assert evaluate("tta.flip=true")["options"]["flip"] is True
    keys = "data=binary", f"data.root={write_set(tmp_path / 'two') and tmp_path / 'two'}"
    model = tiny_checkpoint(tmp_path / "two.ckpt", classes=2)
    assert evaluate(*keys, "threshold=0.3", checkpoint=model)["threshold"] == 0.3


def test_it_says_what_changed_in_the_data(run, copy, evaluate):
    name = listed(run, "val")[0]
    edit_mask(copy / "masks" / f"{name}.png", np.flipud)
    metrics = evaluate(f"data.root={copy}")
    assert any("changed" in warning and name in warning for warning in metrics["warnings"])
    assert metrics["scored_on"]["masks"] != read_json(run / "metrics.json")["scored_on"]["masks"]


def test_renumbered_classes_are_matched_by_name(run, copy, evaluate):
    (copy / "classes.txt").write_text("\n".join([CLASSES[0], *CLASSES[:0:-1]]))
    for file in (copy / "masks").iterdir():
        edit_mask(file, lambda mask: np.where((mask == 0) | (mask == VOID), mask, 5 - mask))
    assert evaluate(f"data.root={copy}")["iou"] == read_json(run / "metrics.json")["iou"]


def test_a_trained_model_finds_planted_wrong_masks(evaluate, tmp_path):
    write_shapes(tmp_path / "new", 30, seed=1, size=(48, 48))
    mistakes = {
        "0003": np.zeros_like,
        "0011": lambda mask: np.where((mask == 0) | (mask == VOID), mask, mask % 4 + 1),
        "0024": lambda mask: np.roll(mask, 16, 1),
    }
    for name, mistake in mistakes.items():
        edit_mask(tmp_path / "new" / "masks" / f"{name}.png", mistake)
    assert evaluate("data=folder", f"data.root={tmp_path / 'new'}", "split=all")["images"] == 30
    assert set(Page(tmp_path / "out").bold["contradicted"][:3]) == set(mistakes)


def test_a_real_run_leads_from_the_table_to_its_model(run):
    table = segment.runs(run)
    assert table.miou[0] == read_json(run / "metrics.json")["miou"]
    assert segment.load(table.folder[0]).card.labels.names == CLASSES


def test_mistakes_are_refused(run, tmp_path):
    def refusal(*keys):
        return refuse("evaluate", f"output={tmp_path}/out", *keys)

    assert "Give checkpoint=" in refusal()
    assert "holds no checkpoint" in refusal(f"checkpoint={tmp_path}")
    assert "Valid choices" in refusal(f"checkpoint={run}", "split=tset")
    assert "data.root=" in refusal(f"checkpoint={run}", f"data.root={tmp_path}/gone")
    assert "Give data=" in refusal(f"checkpoint={tiny_checkpoint(tmp_path / 'bare.ckpt')}")
    assert not (tmp_path / "out").exists()
    assert "segment.train" in refuse("evaluate", f"checkpoint={run}", f"output={run}")


@pytest.mark.filterwarnings("ignore:Setting the shape::skimage")
def test_objects_are_scored_and_shown_on_request(evaluate, tmp_path):
    objects = evaluate("objects=true", "object_iou=0.8", "split_touching=true")["objects"]
    rows = pd.read_csv(tmp_path / "out/per_image_objects.csv")
    assert 0 < rows.found.sum() == objects["found"] < objects["true"]
    assert {"missed", "invented"} < Page(tmp_path / "out").bold.keys()
    assert evaluate("objects=true", "min_area=1e6")["objects"]["predicted"] == 0
    assert "objects" not in evaluate() and not (tmp_path / "out/per_image_objects.csv").exists()


def test_a_threshold_is_tuned_on_validation_images(run, copy, evaluate, tmp_path):
    keys = "data=folder", f"data.root={copy}", "data.binary=true", "data.size=[32,32]", "epochs=2"
    succeed("train", "model=mobilenet_segnet", *keys, f"output={(two := tmp_path / 'two')}")
    tuned = evaluate("threshold=auto", checkpoint=two)
    assert tuned["miou"] == pytest.approx(tuned["tuning"]["miou"], abs=1e-3)
    assert tuned["miou"] >= read_json(two / "metrics.json")["miou"]
    assert "tuned on the images" in tuned["warnings"][0]
    assert evaluate(f"threshold={tuned['threshold']}", checkpoint=two)["miou"] == tuned["miou"]
    keen = evaluate("threshold=auto", "recall=0.95", checkpoint=two)
    assert 0.95 <= keen["tuning"]["least_recall"] < keen["class_accuracy"]["foreground"] < 1
    assert f"recall {keen['tuning']['recall']:.3f}, precision" in summary(keen)
    others = evaluate("threshold=auto", "split=train", checkpoint=two)
    assert (others["threshold"], others["tuning"]["also_scored"]) == (tuned["threshold"], 0)
    assert "two classes" in refuse("evaluate", f"checkpoint={run}", "threshold=auto")
    assert "leave out" in refuse("evaluate", f"checkpoint={two}", "threshold=0.4", "recall=0.9")
