"""Given lists, the automatic split and the `split` command."""

import numpy as np
import pytest
from commands import refuse, succeed
from data.miniature import card_of, check, names_in, opened, save, truth, write_set

from segment.core.errors import UserError

MANY = [f"p{number:02}" for number in range(30)]


def read_lists(folder):
    return [sorted((folder / f"{s}.txt").read_text("utf-8").splitlines()) for s in ("train", "val")]


def sides(dataset):
    return [names_in(dataset, split) for split in ("train", "val")]


@pytest.mark.parametrize(
    "content",
    [
        "a.1\nb 2\n图".encode("utf-8-sig"),
        "a.1\r\nb 2\r\n图\r\n".encode("utf-16"),
        "\n# made by hand\na.1 \n\n  b 2\n图\n图\n\n".encode(),
        "a.1.png\nb 2.JPG\n图.jpg\n".encode(),
        "images/a.1.png masks/a.1.png\n./images/b 2.png\tmasks/b 2.png\nx\\图.png,1\n".encode(),
        '"a.1","x"\n"b 2";y\n图 -1\n'.encode(),
        "Image_ID,site\na.1,x\nb\xa02,y\n图,z\n".encode(),
    ],
    ids=["BOM", "UTF-16", "blank lines", "extensions", "two columns", "quotes", "header"],
)
def test_lists_as_people_save_them(root, content):
    write_set(root, names=["a.1", "b 2", "图", "b", "a"])
    (root / "train.txt").write_bytes(content)
    (root / "val.txt").write_text("a\nb")
    assert sides(opened(root)) == [["a.1", "b 2", "图"], ["a", "b"]]


def test_a_missing_id_is_named_with_its_line(root):
    write_set(root)
    (root / "train.txt").write_text("a\n\nghost\nb\n")
    (root / "val.txt").write_text("c\n")
    checked = check(root)
    assert "train.txt, line 3: ghost" in checked["errors"]
    assert "in no split, and are not used.\n  d" in checked["warnings"]


def test_list_files_on_data_that_has_none(root, tmp_path, monkeypatch):
    write_set(root)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "first.txt").write_text("a\nb\n")
    (tmp_path / "last.txt").write_text("d\n")
    assert sides(opened(root, train_split="first.txt", val_split="last.txt")) == [["a", "b"], ["d"]]
    assert sides(opened(root, val_split="last.txt")) == [["a", "b", "c"], ["d"]]
    dataset = opened(root, train_split="first.txt")
    assert sorted(sides(dataset)) == [["a"], ["b"]]
    assert [item.name for item in dataset.items("last.txt")] == ["d"]
    with pytest.raises(UserError, match="neither a split nor a list file"):
        dataset.items("tset")


def test_lists_that_overlap_are_refused(root):
    write_set(root)
    (root / "train.txt").write_text("a\nb\nc\n")
    (root / "val.txt").write_text("c\nd\n")
    assert "in both train and val" in check(root)["errors"]
    assert "same images" in check(root, "data.train_split=val", "data.val_split=val")["warnings"]


def test_the_command_writes_the_automatic_split(root, tmp_path):
    write_set(root, names=MANY)
    succeed("split", f"data.root={root}", f"output={tmp_path / 'out'}")
    train, val = read_lists(tmp_path / "out")
    assert [train, val] == sides(opened(root))
    assert (len(val), sorted(train + val)) == (3, MANY)
    assert names_in(opened(root, split_seed=1), "val") != val
    assert len(opened(root, val_ratio=0.4).splits["val"]) == 12


def test_the_command_splits_anew_and_keeps_the_users_lists(root, tmp_path):
    write_set(root, names=MANY)
    for split, names in {"train": MANY[:19], "val": MANY[19:20], "test": MANY[20:]}.items():
        (root / f"{split}.txt").write_text("\n".join(names))
    succeed("split", f"data.root={root}", "data.val_ratio=0.5", f"output={tmp_path / 'out'}")
    train, val = read_lists(tmp_path / "out")
    assert (len(val), sorted(train + val)) == (10, MANY[:20])
    assert "did not write it" in refuse("split", f"data.root={root}", f"output={root}")


def test_folds_validate_on_each_pair_once(root, tmp_path):
    write_set(root, names=MANY)
    succeed("split", f"data.root={root}", "data.folds=4", f"output={tmp_path / 'out'}")
    folds = [read_lists(tmp_path / "out" / f"fold{fold}") for fold in range(4)]
    assert sorted(name for _, val in folds for name in val) == MANY
    assert all(sorted(train + val) == MANY and len(val) in (7, 8) for train, val in folds)
    assert folds[2] == sides(opened(root, folds=4, fold=2))


def test_rare_classes_land_on_both_sides(root):
    write_set(root, names=MANY)
    for index, names in {2: MANY[3:5], 3: MANY[10:12], 4: MANY[20:21]}.items():
        for name in names:
            save(root / "masks" / f"{name}.png", truth(0) * np.uint8(index))
    for seed in range(8):
        dataset = opened(root, split_seed=seed)
        assert dataset.pixels("train").all()
        assert dataset.pixels("val")[:4].all()


def test_an_earlier_models_validation_photos_stay_under_the_default_ratio(root):
    write_set(root, names=MANY[:20])
    teacher = opened(root, val_ratio=0.25)
    assert len(names_in(teacher, "val")) == 5
    assert sides(opened(root, earlier=card_of(teacher))) == sides(teacher)
