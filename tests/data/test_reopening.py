"""A model meets its data again: moved, changed, or other data altogether."""

import json
import pickle
import shutil
from hashlib import shake_128

import numpy as np
import pytest
from data.miniature import assert_masks, card_of, names_in, opened, photo, save, truth, write_set

from segment.core.errors import UserError
from segment.core.labels import VOID, Labels
from segment.data.opening import reopen_dataset

NAMES = [f"patient{number:02}" for number in range(20)]


@pytest.fixture
def trained_on(root):
    write_set(root, classes=3, names=NAMES)
    (root / "classes.txt").write_text("background\ncat\ndog\n")
    return opened(root, val_ratio=0.2)


def reopen(dataset, **keys):
    card = card_of(dataset)
    return reopen_dataset(card, card.data["settings"] | keys)


def test_the_same_data_has_no_changes(trained_on):
    again, changes = reopen(trained_on)
    assert (again.splits, again.record(), changes) == (trained_on.splits, trained_on.record(), [])
    assert "patient" not in json.dumps(trained_on.record())
    item = again.splits["val"][0]
    np.testing.assert_equal(pickle.loads(pickle.dumps(again)).read(item), trained_on.read(item))


def test_a_stored_class_name_is_spelled_as_the_datas():
    stored = {"names": ["cafe\u0301\xa0table"], "ids": [0], "colours": [[0, 0, 0]]}
    assert Labels.from_json(stored).names == ("caf\xe9 table",)


def test_moved_and_renamed_data_is_the_same_data(trained_on, root, tmp_path):
    moved = root.rename(tmp_path / "moved")
    for file in moved.glob("*/*.png"):
        file.rename(file.with_name(f"x{file.name}"))
    with pytest.raises(UserError, match=r"does not exist.*data.root="):
        reopen(trained_on)
    again, changes = reopen(trained_on, root=str(moved))
    assert changes == []
    assert names_in(again, "val") == [f"x{name}" for name in names_in(trained_on, "val")]


def test_lists_move_with_the_data_or_may_be_lost(root, tmp_path):
    write_set(root)
    for file in (root / "held.txt", tmp_path / "held.txt"):
        file.write_text("b\n")
    inside, outside = (opened(root, val_split=str(p / "held.txt")) for p in (root, tmp_path))
    moved = root.rename(tmp_path / "moved")
    (tmp_path / "held.txt").unlink()
    for dataset in (inside, outside):
        again, changes = reopen(dataset, root=str(moved))
        assert (names_in(again, "val"), changes) == (["b"], [])


def test_changed_files_are_told_and_validation_stays(trained_on, root):
    edited, removed, *_ = names_in(trained_on, "train")
    write_set(root, classes=3, names=["added"], first=50)
    save(root / "masks" / f"{edited}.png", truth(0, 3)[::-1])
    (root / "images" / f"{removed}.png").unlink()
    again, changes = reopen(trained_on)
    assert names_in(again, "val") == names_in(trained_on, "val")
    assert changes == [
        "Photos that are new or changed (1): added.",
        f"Masks that changed (1): {edited}.",
        "Photos of the run that are gone, changed or in no split now: 1.",
    ]


def test_a_changed_split_is_told(root):
    write_set(root)
    (root / "val.txt").write_text("a\n")
    dataset = opened(root)
    (root / "val.txt").write_text("b\n")
    flattering, other = reopen(dataset)[1]
    assert "from training to validation" in flattering
    assert (flattering[-2:], other[-2:]) == ("b.", "a.")


def test_another_seed_is_a_changed_split(trained_on):
    assert "from training to validation" in reopen(trained_on, split_seed=3)[1][0]


def test_other_data_is_validated_on_whole_and_matched_by_name(trained_on, tmp_path):
    other = tmp_path / "other"
    masks = write_set(other, lambda mask: (3 - mask) % 3, classes=3, first=61)
    (other / "classes.txt").write_text("_background_\ndog\ncat\nunused\n")
    dataset, changes = reopen(trained_on, root=str(other))
    assert (dataset.labels, names_in(dataset, "val")) == (trained_on.labels, [*masks])
    assert_masks(dataset, masks)
    assert "cat from id 1 to 2" in changes[0]


def test_unnamed_data_is_matched_by_id_and_never_by_position(trained_on, tmp_path):
    masks = write_set(tmp_path / "dogs", lambda mask: mask * 2, first=60)
    dataset, _ = reopen(trained_on, root=str(tmp_path / "dogs"))
    assert_masks(dataset, {name: mask * 2 for name, mask in masks.items()})


@pytest.mark.parametrize(
    ("classes", "told"),
    [
        ("background\ncat\nwolf\n", "the data has wolf, which the model lacks.*model has dog"),
        ("background\ndog\ncat\n", "changed while the masks did not: dog from id 2 to 1"),
    ],
)
def test_changed_classes_are_refused(trained_on, root, classes, told):
    (root / "classes.txt").write_text(classes)
    with pytest.raises(UserError, match=told):
        reopen(trained_on)


def test_part_of_the_data_keeps_the_encoding_of_the_whole(root, tmp_path):
    write_set(root, np.array([0, 1, 255], np.uint8).__getitem__, classes=3)
    only_void = {name: truth(seed) * np.uint8(VOID) for seed, name in enumerate("ab")}
    for name, mask in only_void.items():
        save(root / "masks" / f"{name}.png", mask)
    part = shutil.copytree(root, tmp_path / "part", ignore=shutil.ignore_patterns("[cd].png"))
    assert_masks(reopen(opened(root), root=str(part))[0], only_void)


def test_other_data_may_have_another_encoding_but_the_same_white(root, tmp_path):
    write_set(root)
    save(root / "images" / "a.png", photo(0)[..., 0] * np.uint16(257))
    masks = write_set(tmp_path / "other", lambda mask: mask * 255, first=60)
    save(tmp_path / "other" / "images" / "a.png", photo(60)[..., 0] * np.uint16(2))
    dataset, changes = reopen(opened(root), root=str(tmp_path / "other"))
    assert_masks(dataset, masks)
    assert (dataset.bands == opened(root).bands, "now read as nonzero" in changes[0]) == (
        True,
        True,
    )


def test_a_run_from_earlier_weights_reopens_unchanged(trained_on, root):
    write_set(root, classes=3, names=["added"], first=50)
    (root / "val.txt").write_text(f"added\n{names_in(trained_on, 'train')[0]}\n")
    second = opened(root, card_of(trained_on))
    again, changes = reopen(second)
    assert (again.splits, again.record(), changes) == (second.splits, second.record(), [])


def test_digests_fingerprints_and_the_split_stay_what_stored_models_hold(root):
    rows = np.indices((64, 64))[0]
    for number in range(12):
        noise = np.frombuffer(shake_128(bytes([number])).digest(64 * 64), np.uint8).reshape(64, 64)
        save(root / "images" / f"{number}.png", noise)
        save(root / "masks" / f"{number}.png", (rows > 20 + number).astype(np.uint8))
    dataset = opened(root, val_ratio=0.25)
    assert names_in(dataset, "val") == ["1", "3", "6"]  # as release 0.2.0 has them
    assert dataset.record()["val"].startswith(
        "35fccf9cd961:988a4be3:f4874cd72108f48a85a136a15fb2cc70"
    )
