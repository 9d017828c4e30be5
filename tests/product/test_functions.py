"""Each command as a Python function."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import segment
from segment.augment import augment
from segment.check import check
from segment.compare import compare
from segment.core.errors import UserError
from segment.core.installation import DOCS
from segment.evaluate import evaluate
from segment.predict import predict
from segment.split import split
from segment.train import train


def test_the_functions_chain_and_give_their_results(shapes, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert check(shapes).content["pairs"] == 20
    lists = split({"root": shapes, "val_ratio": 0.25})
    assert len(lists.content["val"]) == 5
    assert augment(shapes, copies=1, augment="flip").content == {"train": 18, "val": 2}
    data = {"root": shapes, "size": [32, 32], "val_split": lists.folder / "val.txt"}
    run = train(data, model="mobilenet_segnet", optimizer={"lr": 0.01}, epochs=1)
    assert run.content["images"] == 5 and "mIoU" in repr(run)
    assert evaluate(run).content["miou"] == run.content["miou"]
    assert evaluate(run, flip=True).content["options"]["flip"]
    assert predict(run, shapes / "images", overlays=False).content["predicted"] == 20
    assert float(compare(run).content["leaderboard"][0]["miou"]) == run.content["miou"]
    assert len(segment.load(run).labels) == 5
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"overlay": False}, "Did you mean overlays"),
        ({"overlays": "no"}, "true or false"),
        ({"threshold": 1}, "above 0 and below 1"),
        ({"precision": "fp64"}, "Valid choices"),
        ({"tile": [64]}, "a list of 2"),
        ({"batch_size": np.int64(2)}, r"np.int64\(2\) is not valid"),
    ],
)
def test_a_mistaken_argument_is_refused_at_once(keys, told):
    with pytest.raises(UserError, match=told):
        predict("no model", "no photos", **keys)


def test_training_and_predicting_change_nothing_process_wide(quick, shapes, tmp_path):
    program = f"""
import gc, logging, os, sys, warnings, lightning, timm, segment, segment.training.run
from PIL import Image
def state():
    log = logging.getLogger("segment")
    logs = log.level, log.handlers[:], log.propagate
    spin = os.getenv("GOMP_SPINCOUNT")
    return logs, spin, gc.get_threshold(), Image.MAX_IMAGE_PIXELS, warnings.filters[:]
before = state()
run = segment.fit(*{(*quick, "epochs=1")})
segment.load(run)({str(shapes / "images/0000.jpg")!r})
assert state() == before and Image.MAX_IMAGE_PIXELS, (state(), before)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)


def test_the_librarys_page_runs_as_it_stands(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shapes, "my_data")
    for code in re.findall(r"```python\n(.*?)```", (DOCS / "library.md").read_text("utf-8"), re.S):
        exec(code, {})
    assert len(list(tmp_path.glob("results/masks/*.png"))) == 20
