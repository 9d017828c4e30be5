"""The loggers, callbacks, schedulers and networks that the command can be given."""

import pandas
import pytest
import torch
from commands import finish, start, succeed
from tiny import json_of, log_of, weights_of

from segment.core.labels import Labels
from segment.training.module import score_names
from segment.training.schedules import mode_of


def test_csv_a_callback_a_transform_and_a_monitor_of_ones_own(quick, tmp_path):
    succeed(
        *("train", *quick, "epochs=3", "logger=csv", "scheduler=plateau", "monitor=iou_disc"),
        "augment.transforms=[{_target_:albumentations.ElasticTransform,p:0.5}]",
        "+callbacks.each={_target_:lightning.pytorch.callbacks.ModelCheckpoint,save_top_k:-1}",
        f"output={tmp_path}",
    )
    [file] = tmp_path.glob("logs/csv/*/metrics.csv")
    scores = pandas.read_csv(file).val_iou_disc.dropna()
    best = torch.load(tmp_path / "checkpoints/best.ckpt")["segment_scores"]["val_iou_disc"]
    assert len(scores) == 3 and best == pytest.approx(scores.max())
    assert len(list(tmp_path.glob("checkpoints/each/*.ckpt"))) == 3


def test_torchs_own_scheduler(quick, tmp_path):
    keys = ("scheduler=torch", "+scheduler.step_size=1", "optimizer.lr=0.1", "epochs=2")
    succeed("train", *quick, *keys, f"output={tmp_path}")
    assert list(log_of(tmp_path).lr) == pytest.approx([0.1, 0.01])


def logged_apart(*keys, cwd):
    status, text = finish(start("segment.train", *keys, "epochs=2", "output=run", cwd=cwd))
    assert status == 0, text
    return json_of(cwd / "run/metrics.json")["miou"]


@pytest.mark.filterwarnings("ignore::Warning")  # MLflow's own, of its libraries
def test_mlflow_keeps_the_scores_and_the_config_in_a_local_store(quick, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    miou = logged_apart(*quick, "logger=mlflow", cwd=tmp_path)
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    [run] = client.search_runs([client.get_experiment_by_name("segment").experiment_id])
    scores = [score.value for score in client.get_metric_history(run.info.run_id, "val_miou")]
    assert run.data.params["epochs"] == "2" and max(scores) == pytest.approx(miou, abs=1e-3)


def test_wandb_keeps_an_offline_run(quick, tmp_path, monkeypatch):
    for name in ("CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    logged_apart(*quick, "logger=wandb", "logger.offline=true", cwd=tmp_path)
    [file] = tmp_path.glob("run/logs/wandb/offline-run-*/*.wandb")
    assert b"val_miou" in file.read_bytes()


def test_fcn_resnet50_trains_both_heads(quick, tmp_path):
    keys = ("model=fcn_resnet50", "model.weights=null", "model.aux_weight=0.4", "epochs=2")
    succeed("train", *quick, *keys, "trainer.limit_train_batches=1", f"output={tmp_path}")
    state = torch.load(tmp_path / "checkpoints/last.ckpt")["optimizer_states"][0]["state"]
    weights = [key for key in weights_of(tmp_path) if key.endswith(("weight", "bias"))]
    assert len(state) == len(weights) and any("aux_classifier" in key for key in weights)
    assert all(moments["exp_avg_sq"].any() for moments in state.values())


def test_a_compiled_run_ends_on_the_same_loss(quick, tmp_path, monkeypatch):
    graphs = []

    def backend(graph, inputs):  # the default one needs a C++ compiler, and a minute
        graphs.append(graph)
        return graph

    compile = torch.compile
    monkeypatch.setattr(torch, "compile", lambda function: compile(function, backend=backend))
    for flag in ("true", "false"):
        succeed("train", *quick, "epochs=1", f"compile={flag}", f"output={tmp_path / flag}")
    losses = [log_of(tmp_path / flag).val_loss.iloc[-1] for flag in ("true", "false")]
    assert graphs and losses[0] == pytest.approx(losses[1], rel=0.02)


def test_a_class_name_neither_turns_its_score_into_a_loss_nor_hides_another():
    names = score_names(Labels.of(["blossom", "C++", "C#"]))
    assert len(set(names)) == len(names)
    assert [name for name in names if mode_of(name) == "min"] == ["val_loss"]
