"""Two CPU ranks, on five validation images, which they do not divide."""

import socket

import pytest
from commands import finish, start, succeed
from faults import fault
from tiny import TINY_DINO, json_of, log_of

from segment.models.checkpoint import read_checkpoint

TWO_RANKS = ("trainer.accelerator=cpu", "precision=fp32", "data.val_ratio=0.25")


def assert_scored_as_on_one_device(run):
    metrics = json_of(run / "metrics.json")
    assert metrics["images"] == 5
    assert log_of(run).val_miou.max() == pytest.approx(metrics["miou"], abs=1e-4)


def test_a_sweep_on_two_devices_runs_each_trial_once(quick, tmp_path):
    keys = ("trainer.devices=2", "minutes=0.02", "seed=0,1", f"output={tmp_path}")
    status, text = finish(start("segment.train", "-m", *quick, *TWO_RANKS, *keys))
    assert status == 0 and text.count("Training on") == 2, text
    for record in tmp_path.glob("*/run.json"):
        assert_scored_as_on_one_device(record.parent)
    assert len(list(tmp_path.rglob("run.json"))) == 2


def test_two_devices_with_workers_save_on_sigterm(quick, tmp_path):
    keys = ("trainer.devices=2", "epochs=4", "data.workers=1", f"output={tmp_path}")
    keys += (fault("SignalEveryProcess", 2),)
    status, text = finish(start("segment.train", *quick, *TWO_RANKS, *keys))
    assert status == 130 and "resume=" in text and "Traceback" not in text, text
    assert read_checkpoint(tmp_path / "checkpoints/last.ckpt")[0]["global_step"] > 2
    succeed("train", f"resume={tmp_path}", "trust=true", "trainer.devices=1", "data.workers=0")
    assert log_of(tmp_path).epoch.iloc[-1] == 4


def test_two_torchrun_nodes_share_one_folder_and_one_cache(quick, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        meeting = (
            "--nnodes=2",
            "--master-addr=127.0.0.1",
            f"--master-port={probe.getsockname()[1]}",
        )
    command = ("-m", "segment.train", *quick, *TINY_DINO, *TWO_RANKS, "epochs=3")
    nodes = [
        start("torch.distributed.run", *meeting, f"--node-rank={rank}", *command, cwd=tmp_path)
        for rank in (0, 1)
    ]
    results = [finish(node) for node in nodes]
    assert [result.status for result in results] == [0, 0], results
    assert [result.text.count("Cached the features") for result in results] == [1, 0]
    [run] = (tmp_path / "outputs").iterdir()
    assert_scored_as_on_one_device(run)
