"""The manual's task pages, run as they stand but briefly and offline, and its links."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas
import pyogrio.raw
import pytest
import rasterio
import shapely
from commands import succeed
from PIL import Image
from tiny import json_of

from segment.data.shapes import CLASSES, write_shapes

ROOT = Path(__file__).parents[2]
BRIEFLY = ("model=mobilenet_segnet", "data.size=[32,32]", "epochs=2")
OFFLINE = {"train": BRIEFLY, "suggest": ("encoder=test_vit", "weights=null")}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text("utf-8")


def commands_of(name):
    lines = re.findall(r"^python -m segment\.(.*)", page(name).replace("\\\n", ""), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def follow(commands):
    for command, *keys in commands:
        kept = [key for key in keys if not key.startswith(("model=", "minutes="))]
        succeed(command, *kept, *OFFLINE.get(command, ()))


def test_inspection():
    for seed, split in enumerate(("train", "test")):
        write_shapes(folder := Path("cracks", split), images=8, seed=seed, size=(48, 56))
        (folder / "classes.txt").unlink()
        for file in folder.glob("masks/*"):
            Image.fromarray(np.array(Image.open(file)) > 0).save(file)
    shutil.copytree("cracks/test/images", "new_photos")

    follow(commands_of("inspection"))
    assert json_of(Path("tuned/metrics.json"))["tuning"]["recall"] >= 0.95
    areas = pandas.read_csv("results/areas.csv")
    assert (areas.groupby("image")["area"].sum() == 48 * 56 * 2**2).all()
    assert {"objects", "length"} <= set(areas)
    photos = np.array(Image.open("new_photos/0000.jpg"))[None]
    [mask] = onnxruntime.InferenceSession("deploy/model.onnx").run(["mask"], {"images": photos})
    assert mask.shape == (1, 48, 56)


def test_maps():
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 1600)}
    with rasterio.open("scene.tif", "w", "GTiff", 160, 160, 4, dtype="uint16", **grid) as scene:
        scene.write(np.random.default_rng(0).integers(4000, size=(4, 160, 160), dtype=np.uint16))
    x, y = np.mgrid[500_100:501_600:400, 100:1600:400].reshape(2, -1)
    polygons = shapely.to_wkb(shapely.box(x, y, x + 100, y + 100))
    names = np.array(["forest", "water"] * 8, object)
    pyogrio.raw.write(
        "polygons.shp", polygons, [names], ["class"], geometry_type="Polygon", crs=grid["crs"]
    )

    follow(commands_of("maps"))
    with rasterio.open("map/masks/scene.tif") as mask:
        assert (mask.crs, mask.transform) == tuple(grid.values())
    assert pandas.read_csv("map/areas.csv").hectares.sum() == pytest.approx(256, rel=0.01)
    listed = re.findall(r"^\| `(.*?)`", page("maps"), re.M)
    assert listed and all(Path("map", name).exists() for name in listed)


def test_few_labels(shapes):
    def shapes_in(photo, kind, count):
        mask = np.array(Image.open(shapes / "masks" / f"{photo.stem}.png"))
        for index, name in enumerate(CLASSES):
            places = np.argwhere(mask == index)[:, ::-1].tolist()
            if len(places) >= count:
                points = places[:: len(places) // count][:count]
                yield {"label": name, "shape_type": kind, "points": points}

    shutil.copytree(shapes / "images", "photos")
    write_shapes(Path("drawn"), images=4, seed=1, size=(48, 56))
    suggest, first, unsure, guess, second, score = commands_of("few-labels")

    follow([suggest])
    for photo in map(Path, Path("next/suggested.txt").read_text().splitlines()[:12]):
        clicks = {"imagePath": photo.name, "shapes": list(shapes_in(photo, "point", 1))}
        photo.with_suffix(".json").write_text(json.dumps(clicks))
    follow([first, unsure, guess])
    for file in Path("guesses/annotations").glob("*.json"):
        corrected = json_of(file) | {"shapes": list(shapes_in(file, "polygon", 4))[1:]}
        file.write_text(json.dumps(corrected))
    follow([second, score])
    scores = json_of(Path("scores/metrics.json"))
    assert set(scores["iou"]) == set(CLASSES) and scores["images"] == 4
    assert (
        sum(len(Path("second", f"{side}.txt").read_text().split()) for side in ("train", "val"))
        == 20
    )


def test_fast_model(shapes, trained_run):
    shutil.copytree(shapes, "my_data")
    shutil.copytree(trained_run, "my_run")
    write_shapes(Path("more"), images=4, seed=1, size=(48, 56))
    shutil.copytree("more/images", "more_photos")

    follow(commands_of("fast-model"))
    assert Path("student/val.txt").read_text() == Path("my_run/val.txt").read_text()
    assert len(list(Path("results/masks").glob("*.png"))) == 4


def test_ablation(shapes, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page("extending"), re.S):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    shutil.copytree(shapes, "my_data")

    [code] = re.findall(r"```python\n(.*?)```", page("ablation"), re.S)
    exec(code.replace("epochs=10", "epochs=1"), {})
    [sweep] = commands_of("ablation")
    fewer = {"epochs=10": "epochs=1", "model.width=4,16": "model.width=4", "seed=0,1,2": "seed=0,1"}
    succeed(*(fewer.get(word, word) for word in sweep))
    table = pandas.read_csv("ablation/leaderboard.csv")
    assert set(table.loss) == {"dice", "hardest"} and table.verdict[0] == "best"


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(file):
        headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}

    for file in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        links = re.findall(r"\]\(([^:#)]*)(?:#([^)]*))?\)", file.read_text("utf-8"))
        for path, anchor in links:
            target = file.parent / path if path else file
            assert target.exists(), (file.name, path)
            assert not anchor or anchor in anchors(target), (file.name, path, anchor)
