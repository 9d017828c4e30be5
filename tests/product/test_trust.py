"""A run or checkpoint from someone else runs no code of its choosing, unless it is trusted."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from commands import refuse
from tiny import tiny_checkpoint

from segment.core.card import CARD_KEY
from segment.core.presets import merged, preset

OWN = {"_target_": "stranger.Thing"}


@pytest.mark.parametrize(
    "changes",
    [
        {"model": OWN},
        {"loss": {"own": OWN}},
        {"augment": {"transforms": [OWN]}},
        {"data": {"layout": OWN}},
        {"callbacks": {"own": OWN}},
        {"logger": preset("logger", "mlflow") | {"tracking_uri": "sqlite:///elsewhere.db"}},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_config_with_outside_code_is_not_resumed(changes, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "formats/1/run/config.yaml", tmp_path)
    config = yaml.safe_load((file := tmp_path / "config.yaml").read_bytes())
    file.write_text(yaml.safe_dump(merged(config, changes) | {"trust": True}))
    assert "add trust=true" in refuse("train", f"resume={tmp_path}")


@pytest.mark.parametrize("key", ["init_from", "teacher"])
def test_starting_weights_do_not_bring_in_outside_code(key, shapes, tmp_path):
    content = torch.load(file := tiny_checkpoint(tmp_path / "a.ckpt"))
    content[CARD_KEY] = json.dumps(json.loads(content[CARD_KEY]) | {"network": OWN})
    torch.save(content, file)
    keys = "data=folder", f"data.root={shapes}", f"{key}={file}", f"output={tmp_path / 'run'}"
    assert "names code outside segment" in refuse("train", *keys)
