import csv
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from commands import refuse, run, succeed
from PIL import Image
from tiny import tiny_checkpoint

import segment
from segment.inference.predictor import Predictor


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def keys(checkpoint, photos, out):
    return f"checkpoint={checkpoint}", f"input={photos}", f"output={out}"


def predicted(*arguments):
    return int(re.search(r"(\d+) images in [\d.]+ s", succeed("predict", *arguments))[1])


def files(folder):
    return {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()}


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
    (out / "areas.csv").unlink()
    assert predicted(*keys, "tta.flip=true") == 4
    other = tiny_checkpoint(tmp_path / "other.ckpt", size=(48, 48))
    assert predicted(*keys, "tta.flip=true", f"checkpoint={other}") == 4


def test_an_interrupted_run_continues(keys, out, monkeypatch):
    batch, calls = Predictor.batch, []

    def interrupted(self, images):
        calls.append(images)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return batch(self, images)

    monkeypatch.setattr(Predictor, "batch", interrupted)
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


def test_one_image(keys, photos, out):
    assert predicted(*keys, f"input={photos / '0002.jpg'}") == 1
    assert files(out / "masks") == {"0002.png"}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("input=nowhere", "does not exist"),
        ("threshold=50", "between 0 and 1"),
        ("threshold=0.5", "two classes"),
        ("tta.scales=2", "list of factors"),
        ("tile.size=[5]", "tile.size"),
        ("tile.overlap=64", "share of the tile"),
        ("batch_size=0", "batch_size"),
        ("precision=int8", "Valid choices"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(keys, out, mistake, message):
    assert message in refuse("predict", *keys, mistake)
    assert not out.exists()


def test_new_masks_never_stand_beside_another_models_areas(keys, out, tmp_path):
    succeed("predict", *keys, "areas=true")
    other = f"checkpoint={tiny_checkpoint(tmp_path / 'other.ckpt', classes=2)}"
    before = (out / "masks/0000.png").read_bytes()
    assert "areas=true" in refuse("predict", *keys, other)
    assert (out / "masks/0000.png").read_bytes() == before
    assert predicted(*keys, other, "areas=true") == 4
    assert f"Nothing new in {out}" in succeed("predict", *keys, other).splitlines()[-1]
