"""Each numbered folder holds a run as that format stored it. Never write one anew: add another."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import succeed
from tiny import json_of, log_of

import segment
from segment.core.card import FORMAT


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(str(request.param)), tmp_path / "stored")


def test_a_stored_checkpoint_predicts_as_it_did(stored):
    predictor = segment.load(stored / "run" / "checkpoints" / "best.ckpt", precision="fp32")
    prediction = predictor(stored / "shapes" / "images" / "0004.jpg")
    expected = np.load(stored / "prediction.npz")
    np.testing.assert_allclose(prediction.logits, expected["logits"], atol=1e-3)
    assert np.array_equal(prediction.mask, expected["mask"])


def test_a_stored_interrupted_run_resumes_with_its_log_and_split(stored):
    run = stored / "run"
    log, split = log_of(run), (run / "val.txt").read_text()
    succeed("train", f"resume={run}", f"data.root={stored}/shapes")
    assert log_of(run)[: len(log)].equals(log) and log_of(run).epoch.iloc[-1] == 30
    assert (run / "val.txt").read_text() == split
    assert json_of(run / "metrics.json")["warnings"] == []
    assert list(segment.runs(stored).status) == ["finished"]
