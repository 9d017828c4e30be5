"""Objects, polygons and annotations, from a model that takes a photo's brightest colour."""

import json
import zlib
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import tifffile
from commands import refuse, succeed
from data.test_exports import listed
from inference.test_predictor import Formula
from inference.test_video import write_video
from PIL import Image
from skimage.measure import label, regionprops

import segment
from segment.core.bands import Bands
from segment.core.card import ModelCard
from segment.core.geometry import Preprocessing
from segment.core.labels import Labels
from segment.data.layouts.class_files import read_classes

LABELS = Labels.of(["background", "cell", "=crack"], [0, 3, 7])


@pytest.fixture(autouse=True)
def predict(tmp_path, monkeypatch):
    def model(file, options):
        labels = Labels.of(file.read_text().split()) if file.read_text() else LABELS
        card = ModelCard({}, labels, Preprocessing("native", (64, 64)))
        return Formula(lambda images: images[..., : len(labels)] / 100), card

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("segment.inference.loading._open", model)
    (tmp_path / "model").touch()
    (tmp_path / "in").mkdir()
    return lambda *keys, run=succeed: run(
        "predict", "checkpoint=model", "input=in", "output=out", *keys
    )


def photo_of(indices):
    return np.eye(3, dtype=np.uint8)[indices] * 200


def place(name, indices):
    Image.fromarray(photo_of(indices)).save(f"in/{name}")


def scene():
    """A ring, a box and two pixels that meet at a corner, all across tiles, and a bent crack."""
    indices = np.zeros((150, 200), np.uint8)
    cv2.circle(indices, (60, 60), 25, 1, -1)
    cv2.circle(indices, (60, 60), 8, 0, -1)
    indices[100:110, 20:50] = indices[3, 3] = indices[4, 4] = 1
    return cv2.polylines(
        indices, [np.array([[110, 10], [190, 40], [110, 70], [190, 100]])], 0, 2, 2
    )


def table(name="objects"):
    return pd.read_csv(f"out/{name}.csv")


def features(name="a"):
    found = json.loads(Path(f"out/polygons/{name}.geojson").read_bytes())["features"]
    return [(shapely.geometry.shape(one["geometry"]), one["properties"]) for one in found]


def test_objects_are_measured_as_scikit_image_does(predict):
    place("a.png", indices := scene())
    place("empty.png", indices * 0)
    predict("areas=true", "pixel_size=0.5")
    text = predict("objects=true", "polygons=true", "pixel_size=0.5")
    rows, expected = table(), regionprops(label(indices), spacing=0.5)
    assert len(rows) == len(expected) == 4 and features("empty") == []
    for row in rows.itertuples():
        [own] = [one for one in expected if one.bbox[:2] == (row.top, row.left)]
        assert (row.area, row.height) == (own.area, own.bbox[2] - own.bbox[0])
        assert row.centroid_x == pytest.approx(2 * own.centroid[1] + 0.5, abs=1e-3)
        assert row.perimeter == pytest.approx(own.perimeter, rel=0.03, abs=1.5)
        assert row.confidence == pytest.approx(np.e**2 / (np.e**2 + 2), abs=1e-4)
    assert rows.length[2] == 15 and rows["class"][3] == "'=crack"
    assert rows.length[3] == pytest.approx(3 * np.hypot(80, 30) / 2, rel=0.04)
    assert table("areas").area[1] == rows.area[:3].sum()
    assert list(table("areas").objects) == [0, 3, 1, 0, 0, 0]
    assert table("areas").length[1] == pytest.approx(rows.length[:3].sum())
    cells = rows.pixels[:3].sum()
    assert f"cell: pixels {cells:,}, area {cells / 4:.4g}, objects 3, " in text
    for (shape, properties), row in zip(features(), rows.itertuples(), strict=True):
        assert shape.is_valid and shape.area == row.pixels and shape.bounds[0] == row.left
        assert properties["classification"]["name"] == row._4.lstrip("'")
    in_python = segment.load("model", pixel_size=0.5)(photo_of(indices)).objects
    assert list(in_python.area) == list(rows.area)


def test_confidence_is_the_mean_probability_with_two_classes_too(tmp_path):
    (tmp_path / "two").write_text("background cell")
    photo = np.zeros((9, 9, 3), np.uint8)
    photo[2, 2:4, 1] = 50, 250
    prediction = segment.load("two")(photo)
    assert prediction.objects.confidence[0] == pytest.approx((0.6225 + 0.9241) / 2, abs=1e-4)


def test_the_length_of_a_wide_band_follows_its_bend():
    indices = cv2.ellipse(np.zeros((500, 900), np.uint8), (450, 30), (400, 400), 0, 0, 180, 1, 40)
    [length] = segment.load("model", tile=None)(photo_of(indices)).objects.length
    assert length == pytest.approx(400 * np.pi + 40, rel=0.04)


@pytest.mark.filterwarnings("ignore:Setting the shape::skimage")
def test_the_mask_is_cleaned_up_as_the_table_is(predict):
    indices = np.zeros((90, 130), np.uint8)
    for x in 20, 43, 66:
        cv2.circle(indices, (x, 20), 13, 1, -1)
    cv2.ellipse(indices, (105, 22), (20, 9), 30, 0, 360, 1, -1)
    indices[85, 3] = 1
    indices[20, 105] = 2
    place("a.png", indices)
    crack = cv2.line(indices * 0, (5, 50), (120, 85), 2, 2)
    crack[:, 60:65] = 0
    place("b.png", crack)

    def counts(*keys):
        predict("objects=true", *keys)
        found = [label(np.array(Image.open(f"out/masks/{name}.png"))).max() for name in "ab"]
        assert list(table().groupby("image").size()) == found
        return found

    assert counts() == [4, 2]
    assert counts("min_area=1", "pixel_size=0.5") == [2, 2]
    assert Image.open("out/masks/a.png").getpixel((105, 20)) == 3
    assert counts("close_gaps=6")[1] == 1
    indices[20, 105] = 1
    place("a.png", indices)
    assert counts("split_touching=true", "min_area=5")[0] == 4


@pytest.mark.parametrize(
    ("crs", "corner", "step", "square_metres"),
    [
        ("EPSG:32633", (500_000, 6_650_000), 10, 100),
        ("EPSG:2263", (1_000_000, 200_000), 10, 9.290),  # in feet
        ("EPSG:4326", (15, 60), 1e-4, 11.141 * 5.580),
        ("EPSG:3857", (1_669_792, 8_399_738), 10, 25.08),
    ],
)
def test_a_scene_is_measured_on_the_ground(predict, monkeypatch, crs, corner, step, square_metres):
    monkeypatch.setattr("segment.inference.predictor._SCENE_VALUES", 0)
    grid = {"crs": crs, "transform": rasterio.Affine(step, 0, corner[0], 0, -step, corner[1])}
    photo = photo_of(scene()) + 1
    photo[-10:] = 0
    with rasterio.open("in/a.tif", "w", "GTiff", 200, 150, 3, dtype="uint8", nodata=0, **grid) as f:
        f.write(np.moveaxis(photo, 2, 0))
    predict("objects=true", "areas=true", "polygons=true", f"min_area={5 * square_metres}")
    rows, areas = table(), table("areas")
    assert len(rows) == 3 and areas.pixels.sum() == 140 * 200
    np.testing.assert_allclose(rows.area, rows.pixels * square_metres, rtol=2e-3)
    np.testing.assert_allclose(areas.hectares, areas.pixels * square_metres / 1e4, rtol=2e-3)
    box, properties = features()[1]
    assert box.contains(shapely.Point(properties["longitude"], properties["latitude"]))
    assert abs(box.centroid.y - (40.7 if "2263" in crs else 60)) < 0.1
    with rasterio.open("out/masks/a.tif") as mask:
        assert mask.tags()["segment_prediction"] == f"{zlib.crc32(mask.read(1)):08x}"


def test_stacks_and_videos_are_measured_plane_by_plane(predict, tmp_path):
    tifffile.imwrite("in/a.tif", np.stack([photo_of(scene() * n) for n in (1, 0, 1)]))
    predict("objects=true", "polygons=true")
    assert list(table()["slice"]) == [0] * 4 + [2] * 4 and len(features()) == 8
    with tifffile.TiffFile("out/masks/a.tif") as mask:
        assert mask.shaped_metadata[0]["segment_prediction"] == f"{zlib.crc32(mask.asarray()):08x}"
    assert "is a stack" in predict("format=coco", run=refuse)
    predict(f"input={write_video(tmp_path / 'film.mp4', range(2))}")
    assert list(table().columns[:4]) == ["image", "slice", "frame", "object"]


def test_masks_are_marked_and_name_their_classes(predict, tmp_path):
    for name in "abc":
        place(f"{name}.png", np.roll(scene(), ord(name), 1))
    predict()
    with Image.open("out/masks/a.png") as mask:
        assert mask.text["segment_prediction"] == f"{zlib.crc32(np.array(mask)):08x}"
    classes = read_classes([tmp_path / "out/masks"])
    assert classes == (
        dict(zip(LABELS.ids, LABELS.names, strict=True)),
        dict(zip(LABELS.ids, LABELS.colours, strict=True)),
    )


@pytest.mark.parametrize("tool", ["labelme", "coco", "cvat"])
def test_annotations_are_read_back_and_kept_once_corrected(predict, tmp_path, tool):
    (tmp_path / "in/day 2").mkdir()
    for name in "a.png", "a.bmp", "day 2/a.png":
        place(name, scene())
    predict(f"format={tool}")
    listing = listed(tmp_path / "out/annotations")
    assert len(listing.pairs) == 3 and all(pair.predicted for pair in listing.pairs)
    for pair in listing.pairs:
        names = np.vectorize(listing.names.get)(pair.read(Path(pair.mask)))
        assert np.mean(names == np.array(LABELS.names)[scene()]) > 0.985
    other = "coco" if tool == "cvat" else "cvat"
    assert f"in the format {tool}" in predict(f"format={other}", run=refuse)

    file = Path(pair.mask)
    file.write_bytes(corrected := file.read_bytes() + b"\n")
    for keys in [f"format={tool}"], []:
        assert "was changed" in predict("min_area=3", *keys, run=refuse)
        assert file.read_bytes() == corrected


def test_every_result_follows_its_mask(predict, tmp_path):
    def counts():
        coco = json.loads((tmp_path / "out/annotations/instances_default.json").read_bytes())
        drawn = [coco["images"][one["image_id"] - 1]["file_name"] for one in coco["annotations"]]
        return [Counter(names) for names in (table().image, drawn)]

    place("a.png", scene())
    place("b.png", scene())
    predict("objects=true", "polygons=true", "format=coco")
    assert "Nothing new" in predict("objects=true", "polygons=true", "format=coco")
    place("b.png", scene() * 0)
    (tmp_path / "other").write_text("bg leaf")
    assert "Removed 1" in predict("input=in/b.png", "checkpoint=other")
    assert counts() == [{"a.png": 4}, {"a.png": 3}]
    assert [file.name for file in tmp_path.glob("out/polygons/*")] == ["a.geojson"]
    place("b.png", scene() % 2)
    predict("input=in/b.png", "checkpoint=other")
    assert counts() == [{"a.png": 4, "b.png": 3}, {"a.png": 3, "b.png": 2}]
    assert (tmp_path / "out/annotations/b.png").read_bytes() == (tmp_path / "in/b.png").read_bytes()
    names = listed(tmp_path / "out/annotations").names
    assert set(names.values()) == {*LABELS.names, "leaf"}


def test_copies_among_the_annotations_are_not_predicted_again(predict):
    place("a.png", scene())
    for more in [], ["min_area=3"]:
        assert "1 images in" in predict("output=in", "format=labelme", *more)


def test_a_file_for_each_band_is_one_image_and_each_of_them_counts(predict, monkeypatch):
    setup = Preprocessing("native", (64, 64), bands=Bands(12, (1, 2, 12), separate=True))
    model = Formula(), ModelCard({}, LABELS, setup)
    monkeypatch.setattr("segment.inference.loading._open", lambda *_: model)
    for band in range(12):
        Image.new("L", (9, 9), 50 - band).save(f"in/a_{band:04}.png")
    assert "1 images in" in predict()
    assert Image.open("out/masks/a_0000.png").getpixel((0, 0)) == 0
    Image.new("L", (9, 9), 200).save("in/a_0011.png")
    predict()
    assert Image.open("out/masks/a_0000.png").getpixel((0, 0)) == 7
    Image.new("L", (9, 9)).save("in/lone_0001.png")
    assert "lone_0001.png" in predict(run=refuse)


def test_pixels_in_degrees_narrow_towards_the_pole(predict):
    grid = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.05, 0, 15, 0, -0.05, 70)}
    with rasterio.open("in/a.tif", "w", "GTiff", 20, 200, 3, dtype="uint8", **grid) as file:
        file.write(np.moveaxis(photo_of(np.repeat([1, 2], 2000).reshape(200, 20)), 2, 0))
    predict("objects=true")
    on_a_sphere = -(6.39e6**2) * np.radians(1) * np.diff(np.sin(np.radians([70, 65, 60])))
    np.testing.assert_allclose(table("areas").area[1:], on_a_sphere, rtol=0.005)
    np.testing.assert_allclose(table().area, on_a_sphere, rtol=0.005)


def test_a_scene_is_never_turned_off_its_grid(predict):
    tags = [(33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0, 0, 0, 9, 9, 0)), (274, "H", 1, 3)]
    tifffile.imwrite("in/a.tif", photo_of(scene()), extratags=tags)
    predict()
    assert np.array_equal(tifffile.imread("out/masks/a.tif") > 0, scene() > 0)
