"""Copies, clips and named groups never stand on both sides."""

import cv2
import numpy as np
import pytest
from data.miniature import SIZE, card_of, check, names_in, opened, photo, save, truth, write_set

from segment.core.errors import UserError
from segment.core.images import read_photo
from segment.data.opening import reopen_dataset
from segment.data.splits.unseen import to_score

MANY = [f"p{number:02}" for number in range(30)]


def sides(dataset):
    return [names_in(dataset, split) for split in ("train", "val")]


def add(root, name, picture, suffix=".png"):
    save(root / "images" / f"{name}{suffix}", np.ascontiguousarray(picture))
    save(root / "masks" / f"{name}.png", cv2.resize(truth(0), picture.shape[1::-1]))


def scene(seed, width):
    coarse = np.random.default_rng(seed).integers(0, 256, (14, width // 3, 3), np.uint8)
    return cv2.resize(coarse, (width, SIZE[0]))


def write_clips(root, clips, frames, step):
    """Under names that tell nothing. Gives each name's clip and frame."""
    names = iter(np.random.default_rng(0).permutation(clips * frames))
    places = {}
    for clip in range(clips):
        whole = scene(clip, SIZE[1] + frames * step)
        for frame in range(frames):
            places[name := str(next(names))] = clip, frame
            add(root, name, whole[:, frame * step :][:, : SIZE[1]])
    return places


def on_backdrop(seed, camera=0):
    picture, random = scene(camera, SIZE[1]), np.random.default_rng(seed)
    top, left = random.integers([30, 46])
    picture[top : top + 10, left : left + 10] = photo(seed, (10, 10))
    return picture


def list_as(root, **splits):
    for split, names in splits.items():
        (root / f"{split}.txt").write_text("\n".join(names))


def test_copies_and_groups_stay_together(root):
    families = [
        ["one_1", "one_2", "one_3"],
        [f"x_jpg.rf.{digit * 32}" for digit in "0a"],
        ["same", "twin"],
        ["sharp", "blurred"],
    ]
    write_set(root, names=[*MANY[:7], *(name for family in families for name in family)])
    save(root / "images" / "twin.png", photo(12))
    save(root / "images" / "blurred.png", cv2.blur(photo(14), (3, 3)))
    seen = set()
    for seed in range(10):
        val = set(names_in(opened(root, split_seed=seed, val_ratio=0.5, group=r"^(one)_"), "val"))
        assert all(val.issuperset(family) or val.isdisjoint(family) for family in families)
        seen |= val
    assert all(seen.issuperset(family) for family in families[1:])


def test_photos_from_a_fixed_camera_can_still_be_split(root):
    write_set(root, names=MANY)
    for seed, name in enumerate(MANY):
        picture = photo(0)
        picture[0, seed] ^= 1
        save(root / "images" / f"{name}.png", picture)
    assert len(opened(root).splits["val"]) == 3


def test_nothing_that_an_ancestor_trained_on_is_validated_on(root, tmp_path):
    write_set(root, names=MANY)
    first = opened(root)
    trained = names_in(first, "train")
    assert sides(opened(root, card_of(first))) == sides(first)

    write_set(tmp_path / "other", first=100)
    second = opened(tmp_path / "other", card_of(first))

    write_set(root, names=["n1", "n2", "n3", "n4", "n5"], first=200)
    for name in trained[:10]:  # the originals make way for copies under other names
        file = root / "images" / f"{name}.png"
        save(root / "images" / f"new_{name}.jpg", photo(MANY.index(name)), quality=90)
        (root / "masks" / file.name).rename(root / "masks" / f"new_{name}.png")
        file.unlink()
    allowed = {*names_in(first, "val"), "n1", "n2", "n3", "n4", "n5"}
    for keys in ({}, {"split_seed": 5, "val_ratio": 0.5}, {"folds": 2}):
        val = names_in(opened(root, card_of(second), **keys), "val")
        assert val
        assert allowed.issuperset(val)

    (root / "val.txt").write_text(f"n1\n{trained[-1]}\nnew_{trained[0]}")
    assert names_in(opened(root, card_of(second)), "val") == ["n1"]


def test_flipped_and_turned_copies_stay_together_under_any_name(root):
    write_set(root, names=MANY[:8])
    poses = [np.rot90(side, turns) for side in (photo(99), photo(99)[::-1]) for turns in range(4)]
    for number, pose in enumerate(poses):
        save(root / "images" / f"copy{number}.jpg", pose.copy())
        save(root / "masks" / f"copy{number}.png", (pose[..., 0] > 128).astype(np.uint8))
    for seed in range(6):
        val = names_in(opened(root, split_seed=seed, val_ratio=0.4), "val")
        assert sum(name.startswith("copy") for name in val) in (0, 8)


@pytest.mark.parametrize("step", [1, 5, 16])
def test_the_frames_of_a_clip_stay_together(root, step):
    places = write_clips(root, 6, 7, step)
    for keys in ({}, {"split_seed": 1, "val_ratio": 0.3}, {"folds": 3}):
        dataset = opened(root, **keys)
        train, val = ({places[name][0] for name in names} for names in sides(dataset))
        assert train.isdisjoint(val)
        assert sum(map(len, sides(dataset))) == len(places)
    groups = to_score(dataset, dataset.splits["val"], card_of(dataset))[1]
    assert sorted(np.bincount(groups)) == [7, 7]


def test_a_lone_clip_is_cut_with_a_gap(root):
    places = write_clips(root, 1, 50, 8)
    dataset = opened(root)
    train, val = (np.array([places[name][1] for name in names]) for names in sides(dataset))
    assert abs(train[:, None] - val).min() * 8 > SIZE[1] / 2
    assert (len(train) > 25, len(val) > 2) == (True, True)
    again, changes = reopen_dataset(card := card_of(dataset), card.data["settings"])
    assert (again.splits, changes) == (dataset.splits, [])


def test_clips_with_a_class_each_can_be_split(root):
    for name, (clip, _) in write_clips(root, 3, 4, 5).items():
        save(root / "masks" / f"{name}.png", np.full(SIZE, clip, np.uint8))
    assert [*map(len, sides(opened(root)))] == [8, 4]


@pytest.mark.parametrize("cameras", [1, 2])
def test_a_fixed_cameras_photos_are_no_copies_of_each_other(root, cameras):
    for seed, name in enumerate(MANY):
        add(root, name, on_backdrop(seed, seed % cameras))
    assert [*map(len, sides(opened(root)))] == [27, 3]
    list_as(root, train=MANY[:20], val=MANY[20:])
    dataset = opened(root)
    assert sides(dataset) == [MANY[:20], MANY[20:]]
    items, groups, notes = to_score(dataset, dataset.splits["val"], card_of(dataset))
    assert (len(items), len(set(groups)), notes) == (10, 10, [])


@pytest.mark.parametrize("shoot", [photo, on_backdrop])
@pytest.mark.parametrize("bits", [512, 128], ids=["fingerprints", "those of format 1"])
def test_a_set_that_was_saved_anew_is_recognised(root, tmp_path, shoot, bits):
    for seed, name in enumerate(MANY):
        add(root, name, shoot(seed))
    first = opened(root)
    card = card_of(first)
    card.data["train"] = " ".join(t[: 22 + bits // 4] for t in card.data["train"].split())
    for turns, name in enumerate(MANY):
        larger = cv2.resize(read_photo(root / "images" / f"{name}.png"), None, fx=3, fy=3)
        add(tmp_path / "anew", name, np.rot90(larger[:, :: (-1) ** (turns // 4)], turns), ".jpg")
    for seed in range(100, 110):
        add(tmp_path / "anew", f"new{seed}", shoot(seed))
    unseen = {*names_in(first, "val"), *(f"new{seed}" for seed in range(100, 110))}
    assert unseen.issuperset(names_in(opened(tmp_path / "anew", card, val_ratio=0.2), "val"))
    dataset, _ = reopen_dataset(card, card.data["settings"] | {"root": str(tmp_path / "anew")})
    for split in ("val", "all"):
        scored = {item.name for item in to_score(dataset, dataset.items(split), card).items}
        doubtful = len(unseen) // 2 if shoot is on_backdrop else 0  # they count as seen
        assert scored <= unseen and len(unseen - scored) <= doubtful


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("patient{0}/scan{1}", r"patient\d+"),
        ("patient{0}/scan{1}", "^[^/]+"),
        ("patient{0}/scan{1}", "images/([^/]+)"),
        ("{0}_left/IMG_{1}", "^[^_]+"),
        ("day{2}/patient{0}_{1}", "^[^_]+"),
    ],
)
def test_a_group_is_found_in_names_and_in_folders(root, name, pattern):
    write_set(root, names=[name.format(number // 5, number, number % 2) for number in range(20)])
    for seed in range(3):
        val = names_in(opened(root, group=pattern, split_seed=seed, val_ratio=0.25), "val")
        patients = {int(name.replace("scan", "_").split("_")[-1]) // 5 for name in val}
        assert (len(val), len(patients)) == (5, 1)
    assert "found in no path" in check(root, "data.group=nothing")["errors"]


def test_copies_of_given_validation_photos_are_left_out_of_training(root):
    write_set(root, names=["a", "b", "c", "d", "e_1", "kept", "e_2"])
    add(root, "same", photo(0))
    add(root, "resaved", cv2.resize(photo(1), (112, 80)), ".jpg")
    add(root, "flipped", photo(2)[:, ::-1])
    add(root, "tested", photo(3))
    list_as(root, train=["a", "b", "c", "d", "e_1", "kept"], test=["tested"])
    list_as(root, val=["same", "resaved", "flipped", "e_2"])
    dataset = opened(root, group="^e_")
    assert names_in(dataset, "train") == ["kept"]
    assert names_in(dataset, "left_out") == ["a", "b", "c", "d", "e_1"]
    again, changes = reopen_dataset(card := card_of(dataset), card.data["settings"])
    assert (again.splits, again.record(), changes) == (dataset.splits, dataset.record(), [])
    checked = check(root)
    assert (checked["pairs"], checked["splits"]["left_out"]["pairs"]) == (10, 4)
    list_as(root, train=["a", "b"])
    with pytest.raises(UserError, match="Every training photo is a copy"):
        opened(root)


def test_frames_that_overlap_a_given_validation_frame_are_left_out(root):
    places = write_clips(root, 4, 4, 7)
    held = next(name for name, place in places.items() if place == (2, 0))
    list_as(root, val=[held])
    assert {places[name] for name in names_in(opened(root), "left_out")} == {(2, 1), (2, 2), (2, 3)}
