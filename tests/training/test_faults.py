"""Each fault is caused for real. An epoch here is 5 steps."""

import json
import resource
import shutil

import pytest
from commands import finish, refuse, start, succeed
from faults import fault
from PIL import Image
from tiny import json_of, log_of, same_weights

import segment
from segment.core.outputs import claim
from segment.models.checkpoint import read_checkpoint


@pytest.fixture(scope="module")
def recipe(quick):
    return (*quick, "epochs=4")


@pytest.fixture(scope="module")
def unbroken(recipe, tmp_path_factory):
    return segment.fit(*recipe, f"output={tmp_path_factory.mktemp('unbroken')}")


def assert_resumes_exactly(run, unbroken, *keys):
    succeed("train", f"resume={run}", "trust=true", *keys)
    assert same_weights(run, unbroken)
    columns = ["epoch", "step", "lr", "val_miou"]
    assert log_of(run)[columns].equals(log_of(unbroken)[columns])
    assert json_of(run / "metrics.json")["miou"] == json_of(unbroken / "metrics.json")["miou"]


def test_kill_while_a_checkpoint_is_written(recipe, unbroken, tmp_path):
    keys = (fault("KillWhileSaving", 12), "data.workers=1", f"output={tmp_path}")
    process = start("segment.train", *recipe, *keys)
    assert finish(process).status == -9  # and so its worker has ended too
    assert list(tmp_path.glob("checkpoints/.*partial*"))
    assert [read_checkpoint(tmp_path / f"checkpoints/{n}.ckpt") for n in ("best", "last")]
    assert_resumes_exactly(tmp_path, unbroken, "data.workers=0")
    assert not list(tmp_path.glob("checkpoints/.*partial*"))


@pytest.mark.parametrize("kind", ["SignalGroup", "SignalEveryProcess"])
def test_ctrl_c_and_sigterm_save_and_leave_no_worker(kind, recipe, unbroken, tmp_path):
    keys = (fault(kind, 7), "data.workers=1", f"output={tmp_path}")
    status, text = finish(start("segment.train", *recipe, *keys))
    assert status == 130 and f"python -m segment.train resume={tmp_path}" in text, text
    assert read_checkpoint(tmp_path / "checkpoints/last.ckpt")[0]["global_step"] >= 7
    assert json_of(tmp_path / "run.json")["status"] == "interrupted"
    succeed("train", f"resume={tmp_path}", "trust=true", "data.workers=0")
    assert log_of(tmp_path).step.iloc[-1] == 20


@pytest.mark.parametrize(("step", "workers"), [(0, 0), (7, 0), (7, 2), (19, 0)])
def test_an_interrupted_run_resumes_exactly(step, workers, recipe, unbroken, tmp_path):
    refuse("train", *recipe, fault("Signal", step), f"output={tmp_path}")
    assert "trust=true" in refuse("train", f"resume={tmp_path}")
    assert "cannot change" in refuse("train", f"resume={tmp_path}", "trust=true", "seed=3")
    assert_resumes_exactly(tmp_path, unbroken, f"data.workers={workers}")


def test_a_long_epoch_is_saved_by_the_clock(recipe, unbroken, tmp_path, monkeypatch):
    minutes = iter(range(0, 10**6, 120))
    monkeypatch.setattr("segment.training.time_budget.perf_counter", lambda: next(minutes))
    text = refuse("train", *recipe, fault("ExhaustMemory", 4), f"output={tmp_path}")
    assert "Out of memory" in text and "data.batch_size" in text
    assert read_checkpoint(tmp_path / "checkpoints/last.ckpt")[0]["global_step"] == 3
    assert_resumes_exactly(tmp_path, unbroken)


def test_a_full_disk_keeps_the_earlier_checkpoint(recipe, unbroken, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        text = refuse("train", *recipe, fault("FillDisk", 7), f"output={tmp_path}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Cannot write" in text and ".ckpt" in text
    assert_resumes_exactly(tmp_path, unbroken)


def test_an_unwritable_output(recipe, tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot write" in refuse("train", *recipe, f"output={tmp_path}/file/run")


def test_a_nan_loss_stops_and_keeps_good_checkpoints(recipe, unbroken, tmp_path):
    assert "optimizer.lr" in refuse("train", *recipe, fault("Poison", 7), f"output={tmp_path}")
    assert json_of(tmp_path / "run.json")["status"] == "failed"
    assert_resumes_exactly(tmp_path, unbroken)


def test_a_second_command_on_a_folder_is_refused(unbroken, tmp_path):
    with claim(unbroken, "train", []):
        assert "Another command" in refuse("train", f"resume={unbroken}")
    assert "already finished" in succeed("train", f"resume={unbroken}")


def test_moved_and_changed_data(recipe, shapes, unbroken, tmp_path):
    data, run = shutil.copytree(shapes, tmp_path / "data"), tmp_path / "run"
    refuse("train", *recipe, f"data.root={data}", fault("Signal", 7), f"output={run}")
    data, run = data.rename(tmp_path / "moved data"), run.rename(tmp_path / "moved run")
    assert "data.root" in refuse("train", f"resume={run}", "trust=true")
    mask = sorted((data / "masks").iterdir())[0]
    original = mask.read_bytes()
    Image.open(mask).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(mask)
    text = refuse("train", f"resume={run}", "trust=true", f"data.root={data}")
    assert "has changed" in text and mask.stem in text
    mask.write_bytes(original)
    assert_resumes_exactly(run, unbroken, f"data.root={data}")


@pytest.mark.parametrize(("batch_size", "steps"), [(9, 18 + 1), (2, 18 + 3)])
def test_another_batch_size_finishes_the_epoch(batch_size, steps, recipe, tmp_path):
    refuse("train", *recipe, fault("Signal", 17), f"output={tmp_path}")
    succeed("train", f"resume={tmp_path}", "trust=true", f"data.batch_size={batch_size}")
    last = log_of(tmp_path).iloc[-1]
    assert (last.epoch, last.step) == (4, steps) and last.val_miou >= 0


def test_resume_runs_no_code_that_the_card_names(unbroken, tmp_path, monkeypatch):
    run = shutil.copytree(unbroken, tmp_path / "run")
    (tmp_path / "lurker.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    monkeypatch.syspath_prepend(tmp_path)
    card = json_of(run / "card.json")
    card["data"]["settings"]["layout"] = {"_target_": "lurker.layout"}
    (run / "card.json").write_text(json.dumps(card))
    succeed("train", f"resume={run}")
    assert not (tmp_path / "ran").exists()
