"""Scribbles, unlabelled photos, a teacher, joined sets, and choosing what to label."""

import shutil

import numpy as np
import pytest
from commands import refuse, run, succeed
from data.miniature import card_of, names_in, opened, photo, save, shape, write_labelme, write_set
from faults import fault
from lightning.pytorch import Callback
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from tiny import TINY_DINO, log_of, same_weights

import segment
from segment.core.labels import VOID
from segment.data.opening import reopen_dataset
from segment.data.shapes import write_shapes
from segment.data.splits.unseen import to_score
from segment.data.unlabelled import with_unlabelled
from segment.inference.suggesting import cover

TINY_ENCODER = ("encoder=test_vit", "weights=null")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def more(tmp_path):
    write_shapes(tmp_path / "more", images=12, seed=7, size=(48, 56))
    return tmp_path / "more" / "images"


@pytest.mark.parametrize("colours", [None, [(0, 0, 0), (200, 0, 0), (0, 90, 250)]])
def test_what_a_scribbled_mask_leaves_blank_is_void(root, colours):
    masks = write_set(root, lambda m: np.uint8(colours)[m] if colours else m, classes=3)
    dataset = opened(root, sparse=True)
    mask = dataset.read(dataset.entries["a"]).mask
    assert len(dataset.labels) == 2 and np.array_equal(mask == VOID, masks["a"] == 0)


class Masks(Callback):
    seen = []  # noqa: RUF012

    def on_train_batch_start(self, trainer, module, batch, index):
        self.seen.extend(batch["mask"].numpy())


def test_clicks_are_filled_in_among_the_classes_clicked_and_the_scores_say_so(root, tmp_path):
    for name in "abcdef":
        second = "weed" if name < "d" else "crop"
        write_labelme(root, name, shape("soil", "point", [9, 9]), shape(second, "point", [40, 30]))
    keys = (*TINY_DINO, "data=folder", f"data.root={root}", "data.size=[64,96]", "data.zoom=1")
    watch = f"+callbacks.watch={{_target_:{__name__}.Masks}}"
    text = succeed("train", *keys, "epochs=2", watch, f"output={tmp_path}")
    assert "scores overstate" in text and segment.load(tmp_path).labels.names == (
        "crop",
        "soil",
        "weed",
    )
    assert {frozenset(np.unique(mask).tolist()) for mask in Masks.seen} == {
        frozenset({0, 1}),
        frozenset({1, 2}),
    }


def test_unlabelled_photos_are_guessed_by_a_frozen_encoder_and_said_to_be_unused_by_others(
    quick, more, tmp_path
):
    keys = (*quick, f"data.unlabelled={more}", "epochs=1")
    assert "go unused" in succeed("train", *keys, f"output={tmp_path / 'a'}")
    assert "go unused" not in succeed("train", *keys[1:], *TINY_DINO, f"output={tmp_path / 'b'}")
    assert [log_of(tmp_path / name).step.iloc[-1] for name in "ab"] == [5, 8]


def test_unlabelled_copies_of_validation_photos_are_left_out_and_none_is_scored_later(shapes, more):
    val = names_in(opened(shapes), "val")[0]
    Image.open(shapes / f"images/{val}.jpg").resize((112, 96)).save(more / "copy.png")
    dataset = with_unlabelled(opened(shapes, unlabelled=str(more)))
    assert len(dataset.sides["unlabelled"]) == 12
    card, labelled_since = card_of(dataset), opened(more.parent)
    with pytest.raises(Exception, match="trained on all"):
        to_score(labelled_since, labelled_since.items("all"), card)


def test_a_student_learns_its_teachers_masks_keeps_its_split_and_resumes(
    trained_run, quick, more, tmp_path
):
    keys = (
        *quick,
        f"teacher={trained_run}",
        f"data.unlabelled={more}",
        "epochs=2",
        "data.split_seed=9",
        "data.val_ratio=0.25",
    )
    assert "labelled 12 of 12" in succeed("train", *keys, f"output={tmp_path / 'a'}")
    assert (tmp_path / "a/val.txt").read_text() == (trained_run / "val.txt").read_text()
    assert run("train", *keys, fault("Signal", 9), f"output={tmp_path / 'b'}").status == 130
    succeed("train", f"resume={tmp_path / 'b'}", "trust=true")
    assert same_weights(tmp_path / "a", tmp_path / "b")

    from segment.training.teaching import taught

    teacher, dataset = (
        segment.load(trained_run),
        with_unlabelled(opened(quick[2][10:], unlabelled=str(more))),
    )
    dataset, _ = taught(dataset, teacher, trained_run, 1e9, None)
    entry = dataset.sides["unlabelled"][0]
    np.testing.assert_equal(dataset.read(entry).mask, teacher(entry.pair.photo).indices)
    assert "data.unlabelled" in refuse(
        "train", *quick, f"teacher={trained_run}", f"output={tmp_path / 'c'}"
    )


def test_sets_join_by_class_name_and_a_photo_takes_its_last_labels(root, tmp_path):
    old = write_set(root, classes=3)
    (root / "classes.txt").write_text("background\ncat\ndog")
    new = write_set(other := tmp_path / "other", classes=3, names="dea", first=3)
    (other / "classes.txt").write_text("background\ndog\nbird")
    dataset = opened([str(root), str(other)])
    assert dataset.labels.names == ("background", "cat", "dog", "bird")
    for joined in (dataset, reopen_dataset(card_of(dataset), dataset.config)[0]):
        masks = {name: joined.read(entry).mask for name, entry in joined.entries.items()}
        assert sorted(masks) == ["a@1", "a@2", "b", "c", "d@2", "e"]
        np.testing.assert_equal(masks["b"], old["b"])
        np.testing.assert_equal(masks["d@2"], np.uint8([0, 2, 3])[new["d"]])
        assert names_in(joined, "val") == names_in(dataset, "val")


def test_a_prediction_that_nobody_changed_only_trains(trained_run, more, tmp_path):
    succeed("predict", f"checkpoint={trained_run}", f"input={more}", f"output={tmp_path / 'out'}")
    shutil.copytree(tmp_path / "out/masks", tmp_path / "fed/masks")
    shutil.copytree(more, tmp_path / "fed/images")
    keys = (
        f"checkpoint={trained_run}",
        "data=folder",
        f"data.root={tmp_path / 'fed'}",
        "split=all",
    )
    assert "unchanged predictions" in refuse("evaluate", *keys, f"output={tmp_path / 'scores'}")
    with Image.open(file := tmp_path / "fed/masks/0003.png") as mask:
        mask.putpixel((0, 0), int(not mask.getpixel((0, 0))))
        (kept := PngInfo()).add_text("segment_prediction", mask.info["segment_prediction"])
        mask.save(file, pnginfo=kept)
    assert names_in(opened(tmp_path / "fed", val_ratio=0.5), "val") == ["0003"]


def test_coverage_takes_the_largest_cluster_that_has_no_label_first():
    clusters = np.repeat(range(4), [9, 7, 5, 1])
    vectors = np.eye(4)[clusters] + np.random.default_rng(0).normal(0, 0.01, (22, 4))
    everyone = list(range(22))
    assert list(clusters[cover(vectors, [0], everyone, np.ones(22), np.arange(22), 2)]) == [1, 2]
    doubts = np.where(clusters == 2, 1, 0.1)
    assert clusters[cover(vectors, [], everyone, doubts, np.arange(22), 1)] == 2


def test_suggest_skips_what_is_labelled_and_copies(trained_run, shapes, more, tmp_path):
    for name in ("0000", "0001", "0002"):
        (more.parent / f"masks/{name}.png").unlink()
    shutil.copy(more / "0000.jpg", more / "again.jpg")
    Image.open(more / "0005.jpg").resize((84, 72)).save(more / "labelled-before.jpg")
    shutil.copy(shapes / "images/0004.jpg", more / "trained.jpg")
    keys = (f"input={more.parent}", *TINY_ENCODER, f"checkpoint={trained_run}", "count=9")
    succeed("suggest", *keys, f"output={tmp_path / 'next'}")
    chosen = (tmp_path / "next/suggested.txt").read_text().replace("again", "0000").splitlines()
    assert sorted(chosen) == [str(more / f"000{number}.jpg") for number in range(3)]
    assert (tmp_path / "next/report.html").read_text().count("<img src") == 3


def test_a_named_group_holds_across_joined_sets_and_unlabelled_photos(root, tmp_path):
    write_set(root, names=[f"patient{number}_{scan}" for number in range(4) for scan in "ab"])
    write_set(other := tmp_path / "other", names=[f"patient{n}_a" for n in range(4)], first=20)
    for number in range(4):
        save(tmp_path / f"more/patient{number}_z.png", photo(40 + number))
    keys = {"group": "^[^_]+", "unlabelled": str(tmp_path / "more")}
    dataset = with_unlabelled(opened([str(root), str(other)], **keys))
    val, train, more = (
        {n[:8] for n in names_in(dataset, s)} for s in ("val", "train", "unlabelled")
    )
    assert len(val) == 1 and train == more and not val & train
