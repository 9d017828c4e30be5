"""Bands, deep values, stacks and scenes, from their files to a prediction."""

import json

import nibabel
import numpy as np
import pillow_heif
import pydicom
import pytest
import rasterio
import tifffile
from commands import refuse, succeed
from data.miniature import (
    NAMES,
    SIZE,
    assert_masks,
    check,
    indexed,
    names_in,
    opened,
    photo,
    save,
    truth,
    write_set,
)
from PIL import Image
from rasterio.warp import transform
from tiny import TINY_DINO, json_of

import segment
from segment.core.errors import UserError
from segment.core.images import read_raster
from segment.core.labels import VOID

GRID = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_300_000)}
SEGNET = ("model=mobilenet_segnet", "precision=fp32")


def bands_of(seed, count):
    return np.dstack([photo(seed + 100 * part) for part in range(-(-count // 3))])[..., :count]


def write_dicom(path, values):
    file = pydicom.Dataset()
    file.SOPClassUID, file.RescaleSlope, file.RescaleIntercept = (
        pydicom.uid.CTImageStorage,
        1,
        -1024,
    )
    file.set_pixel_data((values[..., 0] + 1024).astype(np.uint16), "MONOCHROME2", 16)
    file.save_as(path, enforce_file_format=True)


def first(values):
    return np.moveaxis(values, 2, 0)


GREY = {"photometric": "minisblack"}
WRITERS = {
    "contiguous.tif": (5, lambda p, v: tifffile.imwrite(p, v, **GREY, planarconfig="contig")),
    "planar.tif": (
        3,
        lambda p, v: tifffile.imwrite(p, first(v), photometric="rgb", planarconfig=2),
    ),
    "pages.tif": (5, lambda p, v: tifffile.imwrite(p, first(v), **GREY, compression="lzw")),
    "bare.tif": (5, tifffile.imwrite),
    "appended.tif": (2, lambda p, v: [tifffile.imwrite(p, one, append=True) for one in first(v)]),
    "imagej.tif": (2, lambda p, v: tifffile.imwrite(p, first(v), imagej=True)),
    "big-endian.tif": (1, lambda p, v: tifffile.imwrite(p, v[..., 0], byteorder=">")),
    "last.npy": (6, np.save),
    "first.npy": (6, lambda p, v: np.save(p, first(v))),
    "slice.nii.gz": (1, lambda p, v: nibabel.Nifti1Image(v[..., 0].T, np.eye(4)).to_filename(p)),
    "ct.dcm": (1, write_dicom),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_read_in_its_stored_values(name, tmp_path):
    count, write = WRITERS[name]
    values = bands_of(0, count).astype(np.int16) * 7 - 1000
    write(tmp_path / name, values)
    np.testing.assert_array_equal(read_raster(tmp_path / name).pixels, values)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:150])
    with pytest.raises(UserError, match=name):
        read_raster(tmp_path / name)


def test_heic_is_a_photo(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(photo(0))).save(tmp_path / "a.heic", quality=-1)
    assert np.abs(read_raster(tmp_path / "a.heic").pixels.astype(int) - photo(0)).mean() < 8


def write_images(root, make, **options):
    masks = write_set(root)
    for seed, name in enumerate(NAMES):
        (root / "images" / f"{name}.png").unlink()
        tifffile.imwrite(root / "images" / f"{name}.tif", make(seed), **options)
    return masks


def test_negative_values_keep_their_contrast_whatever_one_hot_pixel_holds(root):
    def radar(seed):
        values = photo(seed)[..., 0].astype(np.float32) / 10 - 30
        values[0, 0] = 1e6
        return values

    write_images(root, radar)
    dataset = opened(root)
    image = dataset.read(dataset.entries["a"]).image
    assert np.corrcoef(image[1:, :, 0].ravel(), photo(0)[1:, :, 0].ravel())[0, 1] > 0.99
    assert image.std() > 40
    assert opened(root, black=-20, white=0).bands.black == (-20,)


def test_a_fourth_band_is_infrared_unless_it_is_transparency(root, tmp_path):
    write_images(root, lambda seed: bands_of(seed, 4), photometric="rgb")
    dataset = opened(root, bands=[4, 1])
    np.testing.assert_equal(dataset.read(dataset.entries["a"]).image, bands_of(0, 4)[..., [3, 0]])
    assert opened(root).bands.channels == 4 and "band 4" in check(root)["page"]
    with pytest.raises(UserError, match="have 4 bands"):
        opened(root, bands=[5])
    write_images(
        other := tmp_path / "other",
        lambda s: np.dstack([photo(s), truth(0) * 0 + 255]),
        photometric="rgb",
    )
    assert opened(other).bands.channels == 3
    tifffile.imwrite(other / "images/a.tif", bands_of(0, 5))
    assert "a.tif: 5 bands" in check(other)["errors"]


def test_nodata_is_void(root):
    def with_gap(seed):
        values = photo(seed)[..., 0].astype(np.float32)
        values[:5], values[-2:] = -9999, np.nan
        return values

    masks = write_images(root, with_gap, extratags=[(42113, "s", 0, "-9999")])
    for mask in masks.values():
        mask[:5] = mask[-2:] = VOID
    assert_masks(dataset := opened(root), masks)
    assert dataset.bands.black[0] >= 0


INVERTED = np.arange(256)[::-1, None].repeat(3, 1)
MASKS = {
    "bool.tif": lambda path, mask: tifffile.imwrite(path, mask > 0),
    "int64.tif": lambda path, mask: tifffile.imwrite(path, mask.astype(np.int64)),
    "white-is-zero.tif": lambda path, mask: tifffile.imwrite(path, mask * 255, photometric=0),
    "inverting.png": lambda path, mask: save(path, indexed(mask * 255, INVERTED)),
    "ids.npy": np.save,
    "q75.jpg": lambda path, mask: save(path, mask * 255, quality=75),
    "lossy.webp": lambda path, mask: save(path, mask * 255, quality=75),
}


@pytest.mark.parametrize("form", MASKS)
def test_a_mask_means_its_stored_numbers(root, form):
    masks = write_set(root)
    for name, mask in masks.items():
        (root / "masks" / f"{name}.png").unlink()
        MASKS[form](root / "masks" / f"{name}.{form.partition('.')[2]}", mask)
    assert_masks(opened(root), masks)


def test_one_stray_pixel_changes_nothing_else(root):
    masks = write_set(root, lambda mask: mask * 255)
    stray = masks["a"] * 255
    stray[-1, -1] = 1
    save(root / "masks/a.png", stray)
    assert_masks(opened(root), masks)


def test_soft_edges_keep_the_classes_names(root):
    masks = write_set(root, lambda mask: np.where(mask, 255, 0).astype(np.uint8), suffix=".jpg")
    (root / "labelmap.txt").write_text("leaf:255,255,255::\nsoil:0,0,0::\n")
    assert_masks(dataset := opened(root), masks)
    assert dataset.labels.names == ("soil", "leaf")


@pytest.mark.parametrize("suffix", [".tif", ".nii.gz"])
def test_a_stack_stays_on_one_side_and_is_predicted_as_a_stack(root, suffix, tmp_path):
    def write(path, slices):
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".tif":
            tifffile.imwrite(path, np.stack(slices), **GREY)
        else:
            nibabel.Nifti1Image(np.stack(slices).T, np.diag([2, 2, 5, 1])).to_filename(path)

    for stack, name in enumerate("abc"):
        seeds = range(5 * stack, 5 * stack + 5)
        write(root / f"images/{name}{suffix}", [photo(s)[..., 0].astype(np.int16) for s in seeds])
        write(root / f"masks/{name}{suffix}", [truth(seed) for seed in seeds])
    val = names_in(opened(root), "val")
    assert [name[1:] for name in val] == [f"#{page}" for page in range(5)]
    (root / "val.txt").write_text(f"b{suffix}")
    assert {name[0] for name in names_in(opened(root), "val")} == {"b"}

    run, out = tmp_path / "run", tmp_path / "out"
    succeed("train", *SEGNET, "data=folder", f"data.root={root}", "epochs=1", f"output={run}")
    succeed("predict", f"checkpoint={run}", f"input={root}/images", "areas=true", f"output={out}")
    file, expected = out / f"masks/a{suffix}", segment.load(run)(root / f"images/a{suffix}").mask
    assert expected.shape == (5, *SIZE)
    if suffix == ".tif":
        np.testing.assert_array_equal(tifffile.imread(file), expected)
    else:
        np.testing.assert_array_equal(nibabel.load(file).get_fdata().T, expected)
        assert nibabel.load(file).affine[2, 2] == 5


@pytest.mark.parametrize("model", [SEGNET, TINY_DINO], ids=["trained", "frozen"])
def test_what_only_the_fifth_band_shows_is_learnt(root, model, tmp_path):
    (root / "images").mkdir(parents=True)
    for seed in range(10):
        mask = photo(seed + 50)[..., 0] > 128
        np.save(root / f"images/{seed}.npy", np.dstack([bands_of(seed, 4), mask * 900.0]))
        save(root / f"masks/{seed}.png", mask)
    keys = ("data=folder", f"data.root={root}", "data.size=[32,48]", "data.zoom=1", "epochs=12")
    succeed("train", *model, *keys, "data.batch_size=3", "optimizer.lr=0.01", f"output={tmp_path}")
    assert json_of(tmp_path / "metrics.json")["miou"] > 0.85
    array = np.load(root / "images/0.npy")
    assert np.mean(segment.load(tmp_path)(array).mask == (array[..., 4] > 0)) > 0.9
    with pytest.raises(UserError, match="has 3 bands"):
        segment.load(tmp_path)(photo(0))


@pytest.fixture
def scene(tmp_path):
    """Four bands of 160x200 with a strip of nodata, and ponds drawn in longitude and latitude."""
    values, classes = (
        bands_of(0, 4).repeat(4, 0)[:, :50].repeat(4, 1).astype(np.float32),
        np.zeros((160, 200), np.uint8),
    )
    features = []
    for top, left in np.ndindex(5, 6):
        top, left, name = top * 32 + 12, left * 32 + 9, ("pond", "wood")[(top + left) % 2]
        classes[top : top + 12, left : left + 14] = 1 + (name == "wood")
        corners = np.array([[0, 0], [14, 0], [14, 12], [0, 12], [0, 0]]) + np.array([left, top])
        ring = np.transpose(
            transform(GRID["crs"], "EPSG:4326", *(GRID["transform"] @ tuple(corners.T)))
        )
        geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
        features.append({"type": "Feature", "properties": {"class": name}, "geometry": geometry})
    (tmp_path / "labels.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    values[..., 3], values[:8] = classes * 100, -1
    with rasterio.open(
        tmp_path / "scene.tif", "w", "GTiff", 200, 160, 4, dtype="float32", nodata=-1, **GRID
    ) as file:
        file.write(first(values))
    coarse = GRID | {"transform": GRID["transform"] @ rasterio.Affine.scale(0.5)}
    with rasterio.open(
        tmp_path / "labels.tif", "w", "GTiff", 400, 320, 1, dtype="uint8", **coarse
    ) as file:
        file.write(classes.repeat(2, 0).repeat(2, 1), 1)
    classes[:8] = VOID
    return classes


def mosaic_of(dataset):
    whole = np.full((160, 200), VOID, np.uint8)
    for entry in dataset.entries.values():
        top, left, height, width = entry.pair.part
        whole[top : top + height, left : left + width] = dataset.read(entry).mask
    return whole


@pytest.mark.parametrize("labels", ["labels.geojson", "labels.tif"])
def test_labels_in_any_crs_or_grid_land_on_the_scene(scene, labels, tmp_path):
    np.testing.assert_equal(mosaic_of(opened(tmp_path, images="scene.tif", masks=labels)), scene)
    sparse = opened(tmp_path, images="scene.tif", masks=labels, sparse=True)
    np.testing.assert_equal(mosaic_of(sparse), np.where(scene % VOID, scene - 1, VOID))


def test_a_scenes_prediction_lies_on_its_grid_also_when_read_in_strips(
    scene, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    data = ("data=folder", "data.images=scene.tif", "data.masks=labels.geojson")
    assert "Valid choices: class" in refuse("check", *data, "data.field=kind")
    succeed("train", *SEGNET, *data, "epochs=12", "optimizer.lr=0.01", "output=run")
    succeed("predict", "checkpoint=run", "input=scene.tif", "output=whole")
    monkeypatch.setattr("segment.inference.predictor._SCENE_VALUES", 0)
    succeed("predict", "checkpoint=run", "input=scene.tif", "output=strips")
    with (
        rasterio.open("whole/masks/scene.tif") as one,
        rasterio.open("strips/masks/scene.tif") as two,
    ):
        assert (two.crs, two.transform, two.nodata) == (*GRID.values(), VOID)
        assert two.colormap(1)[1][:3] == segment.load("run").labels.colours[1]
        np.testing.assert_equal(mask := one.read(1), two.read(1))
    assert np.mean(mask == scene) > 0.97 and np.array_equal(mask == VOID, scene == VOID)
    fed_back = ("data.masks=whole/masks/scene.tif", "checkpoint=run", "split=all")
    assert "predictions" in refuse("evaluate", *fed_back)
    succeed("export", "checkpoint=run", "output=deploy")
    assert np.mean(segment.load("deploy")("scene.tif").mask == mask) > 0.999


def test_blank_slices_join_no_stacks_and_a_predicted_stack_is_known(root, trained_run, tmp_path):
    for place, folder in enumerate(("images", "masks")):
        (root / folder).mkdir(parents=True)
        for stack in range(4):
            slices = [(photo(5 * stack + page)[..., 0], truth(page))[place] for page in range(4)]
            tifffile.imwrite(root / folder / f"{stack}.tif", [0 * slices[0], *slices], **GREY)
    assert len(names_in(opened(root), "val")) == 5
    segment.load(trained_run)(root / "images/0.tif").save(root / "masks/0.tif")
    predicted = [name for name, e in opened(root).entries.items() if e.info.predicted]
    assert predicted == [f"0#{page}" for page in range(5)]


def test_a_model_of_a_file_for_each_band_predicts_from_such(root, tmp_path):
    for seed in range(4):
        save(root / f"labelsTr/case{seed}.png", truth(seed))
        for band in range(2):
            save(root / f"imagesTr/case{seed}_000{band}.png", photo(seed)[..., band])
    about = {"channel_names": {"0": "a", "1": "b"}, "labels": {"background": 0, "bar": 1}}
    (root / "dataset.json").write_text(json.dumps(about))
    succeed(
        "train", *SEGNET, "data=folder", f"data.root={root}", "epochs=1", f"output={tmp_path}/run"
    )
    keys = (f"checkpoint={tmp_path}/run", f"input={root}/imagesTr", f"output={tmp_path}/out")
    assert "4 images" in succeed("predict", *keys)
    expected = segment.load(tmp_path / "run")(photo(0)[..., :2]).mask
    np.testing.assert_equal(np.asarray(Image.open(tmp_path / "out/masks/case0_0000.png")), expected)


@pytest.mark.filterwarnings("ignore:Non closed ring")
def test_open_rings_are_closed_and_fractions_are_no_classes(scene, tmp_path):
    content = json.loads((file := tmp_path / "labels.geojson").read_text())
    for place, feature in enumerate(content["features"]):
        feature["geometry"]["coordinates"][0].pop()
        feature["properties"]["depth"] = place / 2
    file.write_text(json.dumps(content))
    keys = {"images": "scene.tif", "masks": file.name}
    np.testing.assert_equal(mosaic_of(opened(tmp_path, **keys)), scene)
    with pytest.raises(UserError, match="holds fractions"):
        opened(tmp_path, field="depth", **keys)


def test_unchanged_stacks_are_not_opened_again(root, monkeypatch):
    for seed in range(3):
        for kind, make in {"images": lambda n: photo(n)[..., 0], "masks": truth}.items():
            (root / kind).mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(root / kind / f"{seed}.tif", np.stack([make(seed), make(seed + 5)]))
    names = list(opened(root).entries)
    monkeypatch.delattr(tifffile, "TiffFile")
    assert list(opened(root).entries) == names
    assert len(names) == 6
