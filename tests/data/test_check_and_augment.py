"""What `check` reports and remembers, and what `augment` writes."""

import re

import numpy as np
import pytest
from commands import refuse, succeed
from data.miniature import SIZE, check, masks_of, names_in, opened, photo, save, truth, write_set
from hypothesis import given, settings
from hypothesis import strategies as st

from segment.core.errors import UserError
from segment.core.labels import VOID
from segment.data.dataset import Sample
from segment.data.decoding import survey
from segment.data.loading.transforms import Augmentation


def snapshot(folder):
    return {file: file.is_file() and file.read_bytes() for file in folder.rglob("*")}


def test_doubtful_data_is_warned_of(root):
    write_set(root)
    (root / "val.txt").write_text("d")
    speck = truth(0)
    speck[-1, -1] = 2
    save(root / "masks" / "a.png", speck)
    save(root / "masks" / "b.png", 0 * speck)
    warnings = check(root, "data.classes=[ground,cat,flea]")["warnings"]
    assert re.search(r"empty.*\n.*b\.png\n", warnings)
    assert "missing from val: flea." in warnings
    assert re.search("Heavy imbalance.*flea", warnings)


def test_the_report_stands_alone_and_names_stay_text(root):
    write_set(root, names=["<i>a", "b", "c"])
    (root / "classes.txt").write_text("<script>\n猫\n", encoding="utf-8")
    page = check(root)["page"]
    assert all(text in page for text in ("&lt;script&gt;", "&lt;i&gt;a", "猫"))
    assert not re.search("<script|<i>a", page)
    assert {link[:5] for link in re.findall(r'src="(.*?)"', page)} == {"data:"}


def test_only_changed_pairs_are_decoded_again_and_the_data_is_not_written_to(root, monkeypatch):
    write_set(root)
    before = snapshot(root)
    pixels = opened(root).pixels("train")
    assert snapshot(root) == before

    decoded, facts = [], survey._examine
    monkeypatch.setattr(
        survey, "_examine", lambda pair, exif: decoded.append(pair.name) or facts(pair, exif)
    )
    assert (opened(root).pixels("train") == pixels).all()
    assert decoded == []
    save(root / "masks" / "b.png", truth(0, 3))
    assert (len(opened(root).labels), decoded) == (3, ["b"])


def test_a_cache_that_cannot_be_written_does_not_stop_the_audit(root, monkeypatch):
    write_set(root)
    monkeypatch.setenv("SEGMENT_CACHE", str(root / "images" / "a.png"))
    assert len(opened(root).items("all")) == 4


@pytest.mark.parametrize("command", ["check", "split", "augment"])
def test_odd_paths(tmp_path, command):
    root, output = tmp_path / "数据 [v=2] (new)", tmp_path / "结果 a=b [1]"
    write_set(root, names=["甲 [1]", "b=c", "d, e"])
    (root / "images").rename(root / "照片 [x]")
    (root / "列表 = 1.txt").write_text("甲 [1]\n", encoding="utf-8")
    keys = "data.images=照片 [x]", f"data.val_split={root / '列表 = 1.txt'}"
    printed = succeed(command, f"data.root={root}", *keys, f"output={output}")
    assert "2 train, 1 val" in printed
    assert list(output.glob("[!.]*"))


@pytest.mark.parametrize("ids", [(0, 4, 9), (0, 255, 1000)])
def test_augment_writes_a_data_set_in_the_users_ids(root, tmp_path, ids):
    write_set(root, np.array(ids, np.uint16).__getitem__, classes=3)
    (root / "val.txt").write_text("d")
    classes = "data.classes=[ground,'a, b',猫]"
    keys = f"data.root={root}", classes, "augment.rotate=30", f"output={tmp_path / 'out'}"
    succeed("augment", *keys, "copies=3")
    succeed("augment", *keys, "copies=2")
    original, written = opened(root, classes=["ground", "a, b", "猫"]), opened(tmp_path / "out")
    assert written.labels == original.labels
    assert len(written.items("all")) == 7
    assert names_in(written, "train") == [f"{n}__copy{copy}" for n in "abc" for copy in (1, 2)]
    masks = masks_of(written)
    assert np.unique(list(masks.values())).tolist() == [0, 1, 2, VOID]
    assert (masks["a__copy1"] != masks["a__copy2"]).any()
    assert (masks["d"] == masks_of(original)["d"]).all()
    assert (tmp_path / "out/images/val/d.png").read_bytes() == (root / "images/d.png").read_bytes()


def test_augmented_photos_and_masks_move_together(root, tmp_path):
    for name, mask in write_set(root).items():
        save(root / "images" / f"{name}.png", np.dstack([mask * 255, *photo(ord(name)).T[:2].mT]))
    keys = "augment.rotate=30", "augment.colour=0", f"output={tmp_path / 'out'}"
    succeed("augment", f"data.root={root}", *keys)
    written = opened(tmp_path / "out")
    for image, mask in map(written.read, written.splits["train"]):
        assert ((image[..., 0] > 127) == mask)[mask != VOID].mean() > 0.98


def test_augment_spares_its_source_and_a_broken_off_result_is_refused(root, tmp_path):
    write_set(root)
    output = tmp_path / "out"
    succeed("augment", f"data.root={root}", f"output={output}")
    for folder in (root, output):
        before = snapshot(folder / "images")
        assert "Choose another output=" in refuse(
            "augment", f"data.root={folder}", f"output={folder}"
        )
        assert snapshot(folder / "images") == before
    for file in (*output.glob("images/train/*"), *output.glob("masks/train/*")):
        link = tmp_path / "links" / file.parts[-3] / file.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    assert "another output=" in refuse("augment", f"data.root={tmp_path}/links", f"output={output}")
    next(output.glob("masks/train/*")).unlink()
    with pytest.raises(UserError, match=r"train.txt, line"):
        opened(output)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**31), ids=st.sets(st.integers(0, 254), min_size=2, max_size=5))
def test_augmentation_invents_no_id_pads_with_void_and_follows_its_seed(seed, ids):
    augment = Augmentation(scale=(0.5, 0.7), aspect=1.2, rotate=40, shear=15, horizontal_flip=0.5)
    mask = np.random.default_rng(seed).choice(sorted(ids), SIZE).astype(np.uint8)
    sample = Sample(np.full((*SIZE, 3), 255, np.uint8), mask)
    image, result = augment(sample, (seed, 0, 0))
    assert VOID in result
    assert set(np.unique(result)) <= ids | {VOID}
    assert (result[image[..., 0] < 130] == VOID).mean() > 0.99
    np.testing.assert_equal(augment(sample, (seed, 0, 0)).mask, result)
    assert (augment(sample, (seed, 1, 0)).mask != result).any()
    assert (augment(sample, (seed, 0, 1)).mask != result).any()
