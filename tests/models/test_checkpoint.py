import json
import os
import shutil

import pytest
import torch
from commands import refuse
from tiny import tiny_checkpoint

import segment
from segment.core.card import CARD_KEY
from segment.core.errors import UserError
from segment.training.module import SegmentationModule


def edit_card(path, **changes):
    content = torch.load(path)
    content[CARD_KEY] = json.dumps(json.loads(content[CARD_KEY]) | changes)
    torch.save(content, path)
    return path


def test_a_lone_copy_loads_as_a_predictor_and_as_a_module(trained_run, shapes, tmp_path):
    copy = shutil.copy(trained_run / "checkpoints" / "last.ckpt", tmp_path / "epoch=1.ckpt")
    assert segment.load(copy)(next((shapes / "images").iterdir())).mask.shape == (48, 56)
    module = SegmentationModule.load_from_checkpoint(copy)
    assert module(torch.zeros(1, 16, 24, 3, dtype=torch.uint8)).shape == (1, 5, 16, 24)


def test_truncated_foreign_and_newer_files_are_refused(tmp_path, shapes):
    whole = tiny_checkpoint(tmp_path / "whole.ckpt")
    (tmp_path / "cut.ckpt").write_bytes(whole.read_bytes()[:-999])
    (tmp_path / "empty.ckpt").touch()
    torch.save({"state_dict": {}}, tmp_path / "foreign.ckpt")
    edit_card(whole, format=99)
    causes = {"cut": "truncated", "empty": "truncated", "foreign": "not a", "whole": "Upgrade"}
    for name, cause in causes.items():
        text = refuse(
            "predict",
            f"checkpoint={tmp_path / name}.ckpt",
            f"input={shapes}/images",
            f"output={tmp_path}/out",
        )
        assert f"{name}.ckpt" in text and cause in text and len(text) < 400


@pytest.mark.parametrize("load", [segment.load, SegmentationModule.load_from_checkpoint])
def test_nothing_that_a_checkpoint_names_is_run(load, tmp_path, monkeypatch):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": MakesFolder()}, tmp_path / "pickle.ckpt")
    (tmp_path / "stranger.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    monkeypatch.syspath_prepend(tmp_path)
    named = edit_card(tiny_checkpoint(tmp_path / "a.ckpt"), network={"_target_": "stranger.Net"})
    with pytest.raises(UserError, match="not a checkpoint"):
        load(tmp_path / "pickle.ckpt")
    with pytest.raises(UserError, match="trust=true"):
        load(named)
    assert not (tmp_path / "ran").exists()
