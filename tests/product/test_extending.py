"""docs/extending.md, run as it stands."""

import re
import shutil
from pathlib import Path

import numpy as np
from commands import refuse, succeed
from PIL import Image
from tiny import json_of

import segment

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()


def test_the_page(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.S):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    shutil.copytree(shapes / "images", "my_data")
    for mask in (shapes / "masks").iterdir():
        np.save(f"my_data/{mask.stem}.npy", np.array(Image.open(mask)) % 3)

    for line in re.findall(r"^python -m segment\.(.*)", PAGE, re.M):
        succeed(*line.split())
    assert list(json_of(Path("my_scores/metrics.json"))["iou"]) == ["soil", "crop", "weed"]
    assert "my_model.Tiny" in refuse("predict", "checkpoint=my_run", "input=my_data")
    keys = ("model=tiny", "data=npy", "data.root=my_data", "epochs=1")
    predictor = segment.load(segment.fit(*keys, config_dir="my_conf"), trust=True)
    assert predictor(np.zeros((9, 7, 3), np.uint8)).mask.shape == (9, 7)
