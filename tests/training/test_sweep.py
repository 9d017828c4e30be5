import os
import shutil

import pytest
from commands import finish, run, start, succeed
from faults import fault
from tiny import json_of, log_of, tiny_checkpoint

import segment
from segment.models.checkpoint import read_checkpoint


def test_failures_are_recorded_and_a_second_sweep_only_mends(quick, tmp_path):
    sweep = ("train", "-m", *quick, "epochs=2", f"output={tmp_path}", "optimizer=adam,sgd")
    status, text = run(*sweep, "optimizer.lr=-1,1e30,0.01")
    table = segment.runs(tmp_path)
    assert status == 1 and "These trials failed" in text
    assert table.groupby("optimizer.lr").status.agg(set).to_dict() == {
        -1: {"failed"},
        0.01: {"finished"},
        1e30: {"failed"},
    }
    assert table.error.dropna().str.contains("optimizer.lr").all()
    assert (tmp_path / "leaderboard.csv").exists()

    [finished], [broken] = (list(tmp_path.glob(f"*{name}_lr-0.01*")) for name in ("adam", "sgd"))
    written = (finished / "metrics.json").stat().st_mtime_ns
    (broken / "checkpoints" / "last.ckpt").unlink()
    (broken / "run.json").write_text('{"status": "running"}')
    succeed(*sweep, "optimizer.lr=0.01")
    assert (finished / "metrics.json").stat().st_mtime_ns == written
    assert json_of(broken / "run.json")["status"] == "finished"
    assert log_of(broken).epoch.iloc[-1] == 2 and len(segment.runs(tmp_path)) == 6


def test_a_trial_is_known_by_its_settings_and_the_content_of_its_starting_weights(quick, tmp_path):
    start, out = tiny_checkpoint(tmp_path / "start.ckpt", classes=2), tmp_path / "sweep"

    def trials(*keys):  # a refused rate spares the training, and still names the trial's folder
        run("train", "-m", *quick, "optimizer.lr=-1", f"init_from={start}", f"output={out}", *keys)
        return len(list(out.glob("*/run.json")))

    assert trials() == 1
    os.utime(start, (0, 0))  # as a copy to another disk may do
    assert trials() == 1
    tiny_checkpoint(start, classes=3)
    assert trials() == 2
    shutil.rmtree(out)
    assert trials("data.resize=auto,scale") == 2
    assert trials("model=auto") + 1 == trials("model=auto", "data.resize=scale")


def test_a_finished_trial_whose_data_has_changed_fails_and_is_kept(quick, shapes, tmp_path):
    data, out = shutil.copytree(shapes, tmp_path / "data"), tmp_path / "sweep"
    sweep = "train", "-m", *quick, f"data.root={data}", "epochs=1", f"output={out}"
    succeed(*sweep)
    shutil.copy(data / "masks" / "0001.png", data / "masks" / "0000.png")
    status, text = run(*sweep)
    assert status == 1 and "These trials failed" in text
    assert list(segment.runs(out).status) == ["finished"]


def test_a_trial_killed_from_outside_does_not_end_the_sweep(quick, tmp_path):
    killer = (
        "+trainer.callbacks.fault._target_=faults.Signal",
        "+trainer.callbacks.fault.name=SIGKILL",
    )
    steps = "+trainer.callbacks.fault.step=1,99"
    status, text = run("train", "-m", *quick, "epochs=1", *killer, steps, f"output={tmp_path}")
    assert status == 1 and "status -9" in text
    assert sorted(segment.runs(tmp_path).status) == ["failed", "finished"]


def test_sigterm_to_every_process_saves_the_trial_and_ends_the_sweep(quick, tmp_path):
    keys = (
        "epochs=4",
        "seed=0,1",
        fault("SignalEveryProcessInValidation", 5),
        f"output={tmp_path}",
    )
    status, text = finish(start("segment.train", "-m", *quick, *keys))
    assert status == 130 and "Traceback" not in text, text
    [record] = tmp_path.glob("*/run.json")
    assert json_of(record)["status"] == "interrupted"
    assert read_checkpoint(record.parent / "checkpoints/last.ckpt")[0]["global_step"] == 5


def test_optuna(quick, tmp_path):
    keys = ("sweep=optuna", "hydra.sweeper.n_trials=2", "epochs=1", f"output={tmp_path}")
    succeed("train", "-m", *quick, *keys)
    table = segment.runs(tmp_path)
    assert table["optimizer.lr"].nunique() == 2 and set(table.status) == {"finished"}
    assert f"best_value: {table.miou.max()}" in (tmp_path / "optimization_results.yaml").read_text()


def test_submitit_in_its_local_mode(quick, tmp_path):
    keys = ("sweep=slurm", "hydra/launcher=submitit_local", "hydra.launcher.gpus_per_node=0")
    succeed("train", "-m", *quick, *keys, "epochs=1", "seed=3", f"output={tmp_path}")
    assert list(segment.runs(tmp_path).status) == ["finished"]
    assert list(tmp_path.glob(".submitit/*/*_result.pkl"))


@pytest.mark.parametrize("flag", ["--multirun", "hydra.mode=MULTIRUN"])
def test_a_sweep_is_asked_for_in_any_of_hydras_ways(flag, quick, shapes, tmp_path):
    keys = ("epochs=1", "seed=0,1", f"data.root=choice({shapes})", f"output={tmp_path}")
    succeed("train", *quick, *keys, flag)
    assert list(segment.runs(tmp_path).status) == ["finished"] * 2
