import csv
import json
import re
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest
from commands import refuse, run, succeed
from inference.test_video import write_video
from PIL import Image
from tiny import tiny_checkpoint

import segment
from segment.core.ledger import Ledger
from segment.inference.predictor import Predictor
from segment.inference.results.journal import Journal


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def keys(checkpoint, photos, out):
    return f"checkpoint={checkpoint}", f"input={photos}", f"output={out}"


def predicted(*arguments):
    return int(re.search(r"(\d+) images in [\d.]+ s", succeed("predict", *arguments))[1])


def files(folder):
    found = {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()}
    return found - {"classes.csv"}


def test_a_folder_tree_gives_masks_overlays_probabilities_and_areas(keys, checkpoint, photos, out):
    (photos / "深 [1]").mkdir()
    photo = (photos / "0003.jpg").rename(photos / "深 [1]" / "=a.b.JPG")

    assert predicted(*keys, "probabilities=true", "areas=true") == 4

    expected = segment.load(checkpoint)(photo)
    assert (np.array(Image.open(out / "masks/深 [1]/=a.b.png")) == expected.mask).all()
    overlay = np.array(Image.open(out / "overlays/深 [1]/=a.b.jpg"), int)
    assert np.abs(overlay - expected.overlay).mean() < np.abs(overlay - expected.image).mean() / 2
    second = np.array(Image.open(out / "probabilities/1/深 [1]/=a.b.png")) / 255
    np.testing.assert_allclose(second, expected.probabilities[..., 1], atol=0.5 / 255 + 1e-6)
    rows = list(csv.DictReader((out / "areas.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 4 * 3
    assert {row["class"]: int(row["pixels"]) for row in rows[-3:]} == expected.areas


def test_names_that_would_clash_keep_their_suffix(keys, photos, out):
    for name in ("0000.png", "0000.jpg.png"):
        Image.open(photos / "0001.jpg").save(photos / name)
    succeed("predict", *keys, "overlays=false")
    assert {name for name in files(out / "masks") if name.startswith("0000")} == {
        "0000.jpg.png",
        "0000.png.png",
        "0000.jpg.png.png",
    }
    assert not (out / "overlays").exists()


def test_an_unreadable_file_is_named_and_stops_no_other(keys, photos, out):
    (photos / "0001.jpg").write_bytes((photos / "0001.jpg").read_bytes()[:700])
    (photos / "gone.jpg").symlink_to(photos / "nowhere")
    text = refuse("predict", *keys, "batch_size=3")
    assert "0001.jpg" in text and "gone.jpg" in text and "2 of 5 failed" in text
    assert files(out / "masks") == {"0000.png", "0002.png", "0003.png"}


def test_only_the_same_work_is_skipped(keys, photos, out, tmp_path):
    assert predicted(*keys, "areas=true") == 4
    table = (out / "areas.csv").read_bytes()
    assert predicted(*keys, "areas=true", "batch_size=2") == 0
    assert (out / "areas.csv").read_bytes() == table
    shutil.copy(photos / "0000.jpg", photos / "0001.jpg")
    (out / "overlays" / "0002.jpg").unlink()
    assert predicted(*keys) == 2
    assert predicted(*keys, "tta.flip=true") == 4
    other = tiny_checkpoint(tmp_path / "other.ckpt", size=(48, 48))
    assert predicted(*keys, "tta.flip=true", f"checkpoint={other}") == 4


def test_an_interrupted_run_continues(keys, out, monkeypatch):
    batch, calls = Predictor.finish, []

    def interrupted(self, images):
        calls.append(images)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return batch(self, images)

    monkeypatch.setattr(Predictor, "finish", interrupted)
    result = run("predict", *keys, "areas=true")
    assert result.status == 130 and f"output={out}" in result.text
    assert not (out / "areas.csv").exists()
    assert predicted(*keys, "areas=true") == 2
    assert len((out / "areas.csv").read_text().splitlines()) == 1 + 4 * 3


KILLED_WHILE_WRITING = """
import os, pathlib, runpy, sys
def die_halfway(path, content, write=pathlib.Path.write_bytes):
    if path.name.endswith("0002.jpg"):
        write(path, content[:100])
        print("lightning" in sys.modules, flush=True)
        os._exit(9)
    write(path, content)
pathlib.Path.write_bytes = die_halfway
runpy.run_module("segment.predict", run_name="__main__")
"""


def test_a_killed_run_leaves_no_half_written_result_and_never_imported_lightning(keys, out):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_WRITING, *keys], capture_output=True
    )
    assert (killed.returncode, killed.stdout.strip()) == (9, b"False"), killed.stderr
    assert not (out / "overlays" / "0002.jpg").exists()
    (out / "a run").mkdir()
    (out / "a run" / ".1.partial.last.ckpt").touch()
    assert predicted(*keys) == 2
    assert files(out / "overlays") == {f"000{index}.jpg" for index in range(4)}
    assert files(out / "a run") == {".1.partial.last.ckpt"}


def test_files_that_are_not_ours_are_kept(keys, out):
    succeed("predict", *keys)
    (corrected := out / "masks" / "0001.png").write_bytes(b"corrected by the user")
    assert str(corrected) in refuse("predict", *keys, "tta.flip=true")
    assert corrected.read_bytes() == b"corrected by the user"


def test_inputs_are_never_overwritten(keys, photos, out):
    assert "did not write" in refuse("predict", *keys, f"output={photos.parent}")
    succeed("predict", *keys)
    assert "where the results" in refuse("predict", *keys, f"input={out / 'overlays'}")


def test_results_inside_the_input_are_not_read_again(keys, photos):
    assert predicted(*keys, f"output={photos / 'first'}") == 4
    assert predicted(*keys, f"output={photos}") == 4
    assert predicted(*keys, f"output={photos}", "tta.flip=true") == 4


def test_a_list_names_the_images(keys, photos, out):
    (photos / "深").mkdir()
    (photos / "0003.jpg").rename(photos / "深/a b.jpg")
    lines = f'{photos / "0001.jpg"}\r\n\r\n"images/深/a b.jpg"\r\nimages/0001.jpg'
    (listed := photos.parent / "next.txt").write_text(lines, "utf-8-sig")
    assert predicted(*keys, f"input={listed}") == 2
    assert files(out / "masks") == {"0001.png", "深/a b.png"}
    assert predicted(*keys) == 2


def test_a_list_that_grows_counts_each_photo_once(keys, photos, out):
    (photos / "later").mkdir()
    (photos / "0003.jpg").rename(photos / "later/a.jpg")
    (listed := photos.parent / "next.txt").write_text("images/later/a.jpg\n")
    assert predicted(*keys, f"input={listed}") == 1
    listed.write_text("images/later/a.jpg\nimages/0001.jpg\n")
    assert predicted(*keys, f"input={listed}") == 1
    assert files(out / "masks") == {"a.png", "0001.png"}
    listed.write_text(str(out / "masks/a.png"))
    assert "lies where the results would go" in refuse("predict", *keys, f"input={listed}")


def test_one_image(keys, photos, out):
    assert predicted(*keys, f"input={photos / '0002.jpg'}") == 1
    assert files(out / "masks") == {"0002.png"}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("input=nowhere", "does not exist"),
        ("threshold=50", "above 0 and below 1"),
        ("threshold=0.5", "two classes"),
        ("tta.scales=2", "give a list"),
        ("tile.size=[5]", "tile.size"),
        ("tile.overlap=64", "share of a tile"),
        ("batch_size=0", "batch_size"),
        ("precision=int8", "Valid choices"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(keys, out, mistake, message):
    assert message in refuse("predict", *keys, mistake)
    assert not out.exists()


def areas(out):
    rows = csv.DictReader((out / "areas.csv").read_text("utf-8-sig").splitlines())
    return [(row["image"], int(row["pixels"])) for row in rows]


def assert_areas_match_masks(out, masks):
    """`masks` has the mask's name for each image of the table."""
    counts = {
        image: np.bincount(np.ravel(Image.open(out / "masks" / mask)))
        for image, mask in masks.items()
    }
    expected = [(image, n) for image, own in counts.items() for n in own if n]
    assert sorted(row for row in areas(out) if row[1]) == sorted(expected)


def test_nothing_stale_stands_beside_a_new_mask(keys, photos, out, tmp_path):
    succeed("predict", *keys, "areas=true", "probabilities=true")
    Image.open(photos / "0000.jpg").resize((30, 30)).save(photos / "0001.jpg")
    assert "Removed 4" in succeed("predict", *keys, "overlays=false")
    assert [name for name in files(out) if "0001" in name] == ["masks/0001.png"]
    assert len(files(out / "probabilities")) == 3 * 3
    assert_areas_match_masks(out, {f"000{n}.jpg": f"000{n}.png" for n in range(4)})

    other = f"checkpoint={tiny_checkpoint(tmp_path / 'other.ckpt', classes=2)}"
    assert predicted(*keys, other, "probabilities=true") == 4
    assert {name[0] for name in files(out / "probabilities")} == {"0", "1"}
    assert len(areas(out)) == 4 * 2
    assert f"Nothing new in {out}" in succeed("predict", *keys, other).splitlines()[-1]


def test_an_interrupted_renewal_leaves_no_stale_row(keys, photos, out, tmp_path, monkeypatch):
    lone = (photos / "0003.jpg").rename(tmp_path / "lone.jpg")
    succeed("predict", *keys, f"input={lone}", "areas=true")
    succeed("predict", *keys)
    monkeypatch.setattr(Journal, "keep_parts", Mock(side_effect=KeyboardInterrupt))
    assert run("predict", *keys, "tta.flip=true").status == 130
    assert_areas_match_masks(out, {"lone.jpg": "lone.png"})


@pytest.mark.parametrize("as_folder", [False, True])
@pytest.mark.parametrize(
    ("second", "label", "mask"),
    [
        ("day2/=a.jpg", "day2/=a.jpg", "day2/=a.png"),
        ("day2/=A.jpg", "day2/=A.jpg", "day2/=A.png"),
        ("day2/=a.png", "=a.png", "=a.png.png"),
    ],
)
def test_an_input_renews_its_own_results_and_no_others(
    keys, photos, out, tmp_path, as_folder, second, label, mask
):
    def predict(photo, *more):
        return predicted(*keys, f"input={photo.parent if as_folder else photo}", *more)

    def place(photo, side):
        photo.parent.mkdir(exist_ok=True)
        Image.open(photos / "0000.jpg").resize((side, side)).save(photo)
        return photo

    first, second = place(tmp_path / "day1/=a.jpg", 30), place(tmp_path / second, 40)
    assert predict(first, "areas=true") == 1
    kept = {name: (out / name).read_bytes() for name in ("masks/=a.png", "overlays/=a.jpg")}
    assert (predict(second), predict(first), predict(second)) == (1, 0, 0)
    assert predict(second, "tta.flip=true") == 1
    moved = second.parent.rename(tmp_path / "moved") / second.name
    assert predict(moved, "tta.flip=true") == 0
    assert predict(place(moved, 50)) == 1

    assert kept == {name: (out / name).read_bytes() for name in kept}
    assert files(out / "masks") == {"=a.png", mask}
    assert Image.open(out / "masks" / mask).copy().size == (50, 50)
    escaped = f"'{label}" if label.startswith("=") else label
    assert_areas_match_masks(out, {"'=a.jpg": "=a.png", escaped: mask})


def test_a_retouched_copy_does_not_replace_the_results_of_its_original(keys, photos, out, tmp_path):
    succeed("predict", *keys)
    copy, kept = shutil.copytree(photos, tmp_path / "copy"), (out / "masks/0001.png").read_bytes()
    assert predicted(*keys, f"input={copy}") == 0
    shutil.copy(copy / "0000.jpg", copy / "0001.jpg")
    assert "masks/copy/0001.png" in succeed("predict", *keys, f"input={copy}")
    assert (out / "masks/0001.png").read_bytes() == kept


def test_two_videos_of_one_name_keep_their_overlays_and_rows(keys, photos, out, tmp_path):
    for day, frames in (("day1", 2), ("day2", 3)):
        (tmp_path / day).mkdir()
        film = write_video(tmp_path / day / "film.mp4", range(frames))
        assert predicted(*keys, f"input={film}", "areas=true") == frames
    succeed("predict", *keys)
    assert predicted(*keys, f"input={film}", "tta.flip=true") == 3
    assert {"film.mp4", "day2/film.mp4"} < files(out / "overlays")
    rows = Counter(image for image, _ in areas(out))
    assert (rows["film.mp4"], rows["day2/film.mp4"], len(rows)) == (2 * 3, 3 * 3, 6)


def test_results_of_version_0_2_are_continued_and_not_replaced(keys, photos, out, tmp_path):
    succeed("predict", *keys, "areas=true")
    ledger, state = Ledger(out), out / ".segment"
    names = [name for name in files(out) if not name.startswith(".")]
    rows = [(name.encode(), *ledger.version(name)[1::2]) for name in names]
    with closing(sqlite3.connect(state / "predictions.db")) as database, database:
        database.executescript(
            "DROP TABLE origins; DROP TABLE parts; CREATE TABLE files (name, content, source)"
        )
        database.executemany("INSERT INTO files VALUES (?,?,?)", rows)
    ledger.file.unlink()
    owners = dict.fromkeys(("masks", "overlays", "areas.csv"), "predict")
    (state / "owners.json").write_text(json.dumps(owners))

    other = shutil.copy(photos / "0001.jpg", tmp_path / "0000.jpg")
    assert predicted(*keys, f"input={other}") == 1
    assert predicted(*keys) == 0
    assert len(files(out / "masks")) == 5 and len(areas(out)) == 5 * 3


def test_every_file_is_predicted_or_listed(keys, photos, out):
    for name in ("a.jfif", "b.avif", "c.jp2", "d.ppm", "e.tga"):
        Image.open(photos / "0000.jpg").save(photos / name)
    for name in ("f.psd", "g.mov", "notes.txt"):
        (photos / name).touch()
    text = succeed("predict", *keys)
    assert len(files(out / "masks")) == 9
    for pattern in ("Convert.*f.psd", "videos.*g.mov", "not images: notes.txt"):
        assert re.search(pattern, text)
