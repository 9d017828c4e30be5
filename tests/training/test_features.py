"""Training a head on a frozen encoder's cached features."""

import shutil

import pytest
import timm
import torch
from commands import succeed
from tiny import TINY_DINO, json_of, log_of, same_weights, weights_of

import segment


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGMENT_CACHE", str(tmp_path / "cache"))
    return lambda: {file.name for file in (tmp_path / "cache" / "features").iterdir()}


@pytest.fixture
def fit(quick, tmp_path):
    torch.manual_seed(0)
    torch.save(timm.create_model("test_vit").state_dict(), tmp_path / "vit.pt")
    common = (
        *quick,
        *TINY_DINO,
        f"model.weights={tmp_path}/vit.pt",
        "features.views=2",
        "precision=fp32",
    )
    return lambda name, *keys: segment.fit(*common, *keys, f"output={tmp_path / name}")


def test_cached_training_scores_as_the_whole_network_and_trials_share_the_cache(fit, cache):
    first = fit("first", "epochs=2")
    files = cache()
    assert len(files) == 2 * 18 + 2
    assert log_of(first).val_miou.max() == pytest.approx(
        json_of(first / "metrics.json")["miou"], abs=5e-4
    )
    assert same_weights(first, fit("from disk", "epochs=2", "data.cache_gb=0"))
    fit("another seed and head", "epochs=1", "seed=1", "model.width=16")
    assert cache() == files
    fit("other weights", "epochs=1", "model.weights=null")
    assert len(cache()) == 2 * len(files)
    fit("a small disk", "epochs=1", "features.disk_gb=0")
    assert len(cache()) == 18 + 2


def test_a_trial_that_finds_the_cache_is_charged_its_time(fit, cache, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("segment.training.feature_cache.perf_counter", lambda: next(ticks))
    for name in ("computes", "finds"):
        assert log_of(fit(name, "epochs=1")).seconds.iloc[0] >= 2 * 36


def test_unfrozen_blocks_learn_and_the_others_do_not(fit, cache, tmp_path):
    learnt = weights_of(fit("run", "epochs=1", "model.unfrozen=1"))
    start = torch.load(tmp_path / "vit.pt")
    keys = [f"blocks.{index}.mlp.fc1.weight" for index in (4, 5)]
    assert [torch.equal(learnt[f"model.network.backbone.{k}"], start[k]) for k in keys] == [
        True,
        False,
    ]


def test_a_run_whose_cache_is_gone_resumes_to_the_same_weights(fit, cache, tmp_path):
    unbroken = fit("unbroken", "epochs=3")
    with pytest.raises(KeyboardInterrupt):
        fit("broken", "epochs=3", "+trainer.callbacks.fault={_target_:faults.Signal,step:7}")
    shutil.rmtree(tmp_path / "cache")
    succeed("train", f"resume={tmp_path}/broken", "trust=true")
    assert same_weights(unbroken, tmp_path / "broken")
