"""Where photos and masks may lie, and how they find each other."""

import re

import numpy as np
import pytest
from commands import refuse
from data.miniature import (
    assert_masks,
    card_of,
    check,
    count,
    names_in,
    opened,
    photo,
    pixels_of,
    save,
    settings,
    truth,
    write_set,
)

from segment.core.errors import UserError
from segment.data.opening import open_dataset, reopen_dataset

SIDES = {"a": "train", "b": "train", "c": "val", "d": "test"}


def lay_out(root, photos, masks, words=None):
    expected = {}
    for seed, (name, side) in enumerate(SIDES.items()):
        fields = {"name": name, "split": (words or {}).get(side, side)}
        save(root / photos.format(**fields), photo(seed))
        expected[name] = truth(seed, 3)
        save(root / masks.format(**fields), expected[name])
    return expected


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        ("images/{name}.jpg", "masks/{name}.png"),
        ("image/{name}.png", "label/{name}.png"),
        ("jpg/{name}.jpg", "png/{name}.png"),
        ("Images/png/{name}.png", "Ground Truth/{name}.tif"),
        ("export/site_{name}/imgs/{name}.jpg", "export/site_{name}/gt/{name}.png"),
        ("images/site_{name}/{name}.jpg", "masks/site_{name}/{name}.png"),
        ("images/site_{name}/{name}.jpg", "masks/{name}.png"),
        ("images/{name}.JPG", "masks/{name}_mask.png"),
        ("images/{name}.jpg", "masks/{name}.jpg.png"),
        ("images/{name}.jpg", "masks/mask_{name}.png"),
        ("{name}.jpg", "masks/{name}.png"),
        ("{name}.jpg", "{name}_mask.png"),
        ("{name}.jpg", "{name}.png"),
    ],
)
def test_layouts_without_splits(root, photos, masks):
    expected = lay_out(root, photos, masks)
    assert_masks(opened(root), expected)


@pytest.mark.parametrize(
    ("photos", "masks", "words"),
    [
        ("images/{split}/{name}.jpg", "masks/{split}/{name}.png", {}),
        ("{split}/images/{name}.jpg", "{split}/masks/{name}.png", {"val": "valid"}),
        ("images/{split}/{name}.jpg", "annotations/{split}/{name}.png", {"val": "validation"}),
        ("{split}_images/{name}.jpg", "{split}_masks/{name}.png", {"train": "Training"}),
        ("{split}/{name}.png", "{split}annot/{name}.png", {}),
        ("img_dir/{split}/{name}.jpg", "ann_dir/{split}/{name}.png", {}),
        ("images/{split}/{name}.jpg", "masks/{name}.png", {}),
        ("{split}/{name}.jpg", "{split}/{name}_mask.png", {"val": "valid"}),
    ],
)
def test_layouts_with_split_folders(root, photos, masks, words):
    expected = lay_out(root, photos, masks, words)
    dataset = opened(root)
    assert_masks(dataset, expected)
    assert {name: split for split in dataset.splits for name in names_in(dataset, split)} == SIDES


@pytest.mark.parametrize(
    "keys",
    [
        lambda root: {"root": root, "images": "shots", "masks": "shots/drawn"},
        lambda root: {"root": None, "images": root / "shots", "masks": root / "shots/drawn"},
        lambda root: {"root": root, "masks": "shots/drawn"},
    ],
)
def test_folders_can_be_named(root, keys):
    expected = lay_out(root, "shots/{split}/{name}.jpg", "shots/drawn/{split}/{name}.png")
    with pytest.raises(UserError, match=r"data.images and data.masks"):
        opened(root)
    given = {key: value and str(value) for key, value in keys(root).items()}
    dataset = open_dataset(settings(root) | given)
    assert_masks(dataset, expected)
    assert names_in(dataset, "val") == ["c"]


def test_one_name_in_several_folders_is_several_pairs(root):
    expected = {}
    for seed, name in enumerate(["train/x/1", "train/y/1", "val/x/1"]):
        expected[name] = truth(seed)
        save(root / "images" / f"{name}.jpg", photo(seed))
        save(root / "masks" / f"{name}.png", expected[name])
    assert_masks(opened(root), expected)


def test_pairs_go_by_name_and_orphans_are_listed(root):
    names = ["a.1", "a.10", "a.2", "face_mask", "face"]
    masks = write_set(root, names=names)
    (root / "images" / "a.1.png").rename(root / "images" / "a.1.PNG")
    (root / "masks" / "a.1.png").rename(root / "masks" / "a.1_mask.png")
    save(root / "images" / "0_lonely.jpg", photo(8))
    save(root / "masks" / "z_lonely.png", truth(8))
    checked = check(root)
    assert (checked["pairs"], checked["errors"]) == (5, "")
    assert "0_lonely.jpg" in checked["warnings"]
    assert "z_lonely.png" in checked["warnings"]
    assert_masks(opened(root), masks)
    assert_masks(opened(root, negatives=True), masks | {"0_lonely": 0 * truth(0)})


def test_double_matches_are_errors(root):
    write_set(root)
    save(root / "masks" / "a_mask.png", truth(5))
    save(root / "images" / "b.jpg", photo(5))
    errors = check(root)["errors"]
    assert all(name in errors for name in ("a_mask.png", "masks/a.png", "b.jpg", "images/b.png"))


def test_cvat_export(root):
    colours = np.array([(0, 0, 0), (250, 50, 83), (51, 221, 255)], np.uint8)
    masks = {f"frame {seed}": truth(seed, 3) for seed in range(4)}
    for seed, (name, mask) in enumerate(masks.items()):
        save(root / "JPEGImages" / f"{name}.PNG", photo(seed))
        save(root / "SegmentationClass" / f"{name}.png", colours[mask])
        save(root / "SegmentationObject" / f"{name}.png", colours[mask] // 2)
    (root / "ImageSets/Segmentation").mkdir(parents=True)
    (root / "ImageSets/Segmentation/default.txt").write_text("\n".join(masks))
    (root / "labelmap.txt").write_text(
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\nroad: wet:250,50,83::\n"
        "车:51,221,255::\n",
        encoding="utf-8",
    )
    for data in ("folder", "voc"):
        checked = check(root, f"data={data}")
        assert [row["name"] for row in checked["classes"]] == ["background", "road: wet", "车"]
        assert pixels_of(checked) == count(masks, 3)
    reordered = opened(root, classes=["background", "车", "road: wet"])
    assert_masks(reordered, {name: (3 - mask) % 3 for name, mask in masks.items()})


def test_roboflow_export(root):
    masks = lay_out(root, "{split}/{name}.jpg", "{split}/{name}_mask.png", {"val": "valid"})
    for split in ("train", "valid", "test"):
        (root / split / "_classes.csv").write_text("Pixel Value, Class\n0, background\n1, x\n2, y")
    checked = check(root)
    assert [row["name"] for row in checked["classes"]] == ["background", "x", "y"]
    assert (checked["pairs"], checked["splits"]["test"]["pairs"]) == (3, 1)
    assert pixels_of(checked) == count({name: masks[name] for name in "abc"}, 3)
    (root / "valid" / "_classes.csv").write_text("Pixel Value, Class\n0, background\n1, y\n2, x")
    with pytest.raises(UserError, match="name different classes"):
        opened(root)


def test_a_fault_outside_training_and_validation_is_only_a_warning(root):
    lay_out(root, "images/{split}/{name}.jpg", "masks/{split}/{name}.png")
    (root / "masks/test/d.png").write_bytes(b"broken")
    checked = check(root)
    assert (checked["errors"], "d.png" in checked["warnings"]) == ("", True)


def test_every_file_is_used_or_listed_with_the_reason(root):
    write_set(root)
    (root / "classes.txt").write_text("ground\ncat")
    (root / "val.txt").write_text("d")
    assert "left out" not in check(root)["warnings"]
    save(root / "scans" / "e.png", photo(9))
    for name in ("images/f.CR2", "images/g.psd", "film.mp4", "more.zip", "notes.json"):
        (root / name).write_text("{}")
    warnings = check(root)["warnings"]
    for pattern in (
        r"image format.*\n.*f\.CR2\n.*g\.psd",
        r"videos.*\n.*film\.mp4",
        r"Unpack.*\n.*more\.zip",
        r"outside the photo.*\n.*scans/e\.png",
        r"annotations in use.*\n.*notes\.json",
    ):
        assert re.search(pattern, warnings), warnings


def test_files_that_cannot_be_read_are_named_where_nothing_else_is_found(root):
    save(root / "masks" / "a.png", truth(0))
    (root / "a.psd").touch()
    assert re.search(r"Convert.*\n.*a\.psd", check(root)["text"])


def test_the_other_tasks_of_voc_are_no_noise(root):
    lay_out(root, "JPEGImages/{name}.jpg", "SegmentationClass/{name}.png")
    save(root / "SegmentationObject" / "a.png", truth(0))
    for name in ("Annotations/a.xml", "ImageSets/Main/cat_val.txt"):
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text("a")
    assert "left out" not in check(root)["warnings"]


@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ([], "Give data.root="),
        (["data.root=nowhere"], "does not exist"),
        (["data.root=.", "data.encoding=colour"], "Did you mean colours?"),
        (["data.root=.", "data.colours=[[1,2]]"], "data.colours=[[0,0,0],[255,0,0]]"),
        (["data.root=.", "data.fold=2"], "data.folds=3"),
    ],
)
def test_mistakes_in_the_keys_leave_no_output(tmp_path, keys, hint):
    assert hint in refuse("check", *keys, f"output={tmp_path / 'out'}")
    assert not (tmp_path / "out").exists()


def test_the_documented_outside_layout(root, tmp_path, monkeypatch, request):
    page = (request.config.rootpath / "docs" / "extending.md").read_text("utf-8")
    code, config = (page.split(f"```{kind}\n")[-1].split("```")[0] for kind in ("python", "yaml"))
    (tmp_path / "my_layout.py").write_text(code)
    (tmp_path / "conf" / "data").mkdir(parents=True)
    (tmp_path / "conf" / "data" / "npy.yaml").write_text(config)
    monkeypatch.syspath_prepend(tmp_path)
    masks = {str(seed): truth(seed, 3) for seed in range(4)}
    for name, mask in masks.items():
        save(root / f"{name}.jpg", photo(int(name)))
        np.save(root / f"{name}.npy", mask)
    checked = check(root, "data=npy", "--config-dir", tmp_path / "conf")
    assert pixels_of(checked) == count(masks, 3)
    assert [row["name"] for row in checked["classes"]] == ["soil", "crop", "weed"]

    card = card_of(opened(root, layout={"_target_": "my_layout.list_npy", "pattern": "*.jpg"}))
    with pytest.raises(UserError, match="trust=true"):
        reopen_dataset(card, card.data["settings"])
    assert_masks(reopen_dataset(card, card.data["settings"], trust=True)[0], masks)
