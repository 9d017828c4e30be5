"""Other tools' exports, as they write them, against masks worked out by hand."""

import io
import json
import pickle
import zlib
from base64 import b64encode

import numpy as np
import pytest
from data.miniature import (
    SIZE,
    assert_masks,
    masks_of,
    names_in,
    opened,
    photo,
    save,
    settings,
    shape,
    write_labelme,
)
from data.test_annotations import boxes, square, write_coco, write_photos
from PIL import Image

from segment.core.errors import UserError
from segment.core.labels import VOID
from segment.data.findings import Findings
from segment.data.layouts.detection import list_data
from segment.data.opening import audit
from segment.data.settings import Settings

CAT, DOG = (1, 4, 20, 7, 28), (2, 8, 12, 14, 21)
BOTH = dict.fromkeys("ab", boxes(CAT, DOG))
PETS = "background", "cat", "dog"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")


def listed(root, **keys):
    return list_data(Settings(root, **keys), Findings())


def warnings(root, **keys):
    return "\n".join(found.text() for found in audit(settings(root, **keys)).findings.warnings)


def assert_read(root, expected, names=PETS, **keys):
    dataset = opened(root, **keys)
    assert dataset.labels.names == names
    assert_masks(dataset, expected)
    pickle.dumps(dataset)


def ring(box, across=1, down=1):
    _, top, bottom, left, right = box
    corners = (left, top), (right, top), (right, bottom), (left, bottom)
    return [[x * across, y * down] for x, y in corners]


def white(*regions):
    return 255 * boxes(*regions).clip(0, 1)


@pytest.fixture
def yolo(root):
    rows = [[box[0] - 1, *np.ravel(ring(box, 1 / 56, 1 / 40))] for box in (DOG, CAT)]
    for split, name in zip(("train", "val"), "ab", strict=True):
        save(root / "images" / split / f"{name}.jpg", photo(ord(name)))
        write(
            root / "labels" / split / f"{name}.txt", "\n".join(" ".join(map(str, r)) for r in rows)
        )
    return root


@pytest.mark.parametrize("names", ["[cat, dog]", "\n  1: dog\n  0: cat"])
def test_yolo(yolo, names):
    write(yolo / "data.yaml", f"nc: 2\nnames: {names}")
    write_photos(yolo / "images/train", "cde")
    write(yolo / "labels/train/c.txt", "")
    write(yolo / "labels/train/d.txt", "0 0.5 0.5 0.2 0.2")
    write(yolo / "labels/train/lost.txt", "0 0 0 1 0 1 1")
    assert_read(yolo, BOTH | {"c": boxes()})
    assert names_in(opened(yolo), "val") == ["b"]
    said = warnings(yolo)
    assert all(text in said for text in ("only a box", "e.png", "lost.txt"))
    assert "data.yaml" not in said


@pytest.mark.parametrize("classes", [["cat", "dog"], list(PETS)])
def test_yolo_with_typed_names(yolo, classes):
    assert_read(yolo, BOTH, classes=classes)


@pytest.mark.parametrize("line", ["0 1 1 30 1 30 20", "0 0 0 1 0 1", "cat 0 0 1 0 1 1"])
def test_broken_yolo_is_named(yolo, line):
    write(yolo / "labels/val/b.txt", line)
    with pytest.raises(UserError, match=r"b\.txt, line 1"):
        opened(yolo)


def test_ultralytics_masks(root):
    write_photos(root / "images", "ab")
    for name in "ab":
        save(root / "masks" / f"{name}.png", BOTH[name])
    write(root / "pets.yaml", "names: [background, no, '#1 grade']")
    assert_read(root, BOTH, ("background", "no", "#1 grade"))
    (root / "masks").rename(root / "drawn")
    write(root / "pets.yaml", "names: [x, y]\nmasks_dir: drawn\nlabel_mapping: {2: ignore_label}")
    assert_read(root, dict.fromkeys("ab", boxes(CAT, (VOID, *DOG[1:]))), ("x", "y"))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("classes.txt", "#fruit\nbackground\n#1 grade\n# no more\ndog"),
        ("labelmap.txt", "#label:color\nbackground:0,0,0::\n#1 grade:9,0,0::\ndog:0,9,0::"),
    ],
)
def test_a_name_may_start_with_a_hash(root, file, text):
    write_photos(root / "images", "ab")
    for name in "ab":
        save(root / "masks" / f"{name}.png", BOTH[name])
    write(root / file, text)
    assert_read(root, BOTH, ("background", "#1 grade", "dog"))


@pytest.mark.parametrize(
    "labels", [{"background": 0, "cat": 1, "dog": 2}, {"0": "background", "1": "cat", "2": "dog"}]
)
def test_nnunet(root, labels):
    for name in "ab":
        save(root / "labelsTr" / f"{name}.png", BOTH[name])
        for channel in range(2):
            save(root / "imagesTr" / f"{name}_000{channel}.png", photo(ord(name))[..., channel])
    write(root / "dataset.json", {"labels": labels})
    assert_read(root, BOTH)
    assert listed(root).pairs[0].bands == ((root / "imagesTr/a_0001.png").as_posix(),)
    write(root / "dataset.json", {"labels": {"background": 0, "cat": 1, "ignore": 2}})
    assert_read(root, dict.fromkeys("ab", boxes(CAT, (VOID, *DOG[1:]))), PETS[:2])
    (root / "imagesTr/b_0000.png").unlink()
    with pytest.raises(UserError, match=r"missing for .*b_0001"):
        opened(root)


def test_cityscapes(root):
    for split, name in zip(("train", "val"), "ab", strict=True):
        save(root / f"leftImg8bit/{split}/x/{name}_leftImg8bit.png", photo(ord(name)))
        for kind, ids in {
            "labelIds": [7, 26, 4],
            "color": [1, 2, 3],
            "instanceIds": [3, 2, 1],
        }.items():
            save(root / f"gtFine/{split}/x/{name}_gtFine_{kind}.png", np.uint8(ids)[BOTH[name]])
        write(root / f"gtFine/{split}/x/{name}_gtFine_polygons.json", {"objects": []})
    assert_read(root, dict.fromkeys("ab", boxes(CAT, (VOID, *DOG[1:]))), ("road", "car"))
    assert (opened(root).labels.ids, names_in(opened(root), "val")) == ((7, 26), ["b"])
    assert opened(root, classes={4: "x", 7: "y", 26: "z"}).labels.ids == (4, 7, 26)


def brush(mask):
    """Label Studio's stream, with the first pixel spelt out and the rest in runs."""
    values = mask.repeat(4)
    bits = f"{values.size:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    bits += f"000{3:03b}" + "".join(f"{value:08b}" for value in values[:4])
    for run in np.split(values[4:], np.flatnonzero(np.diff(values[4:])) + 1):
        bits += f"111{len(run) - 1:016b}{run[0]:08b}"
    return np.packbits(np.array(list(bits), int)).tolist()


@pytest.mark.parametrize("brief", [False, True])
def test_label_studio(root, brief):
    x, y = 100 / 56, 100 / 40
    size = {"original_width": 56, "original_height": 40}
    turned = {"x": 21 * x, "y": 8 * y, "width": 4 * x, "height": 7 * y, "rotation": 90}
    oval = {"x": 50, "y": 50, "radiusX": 15 * x, "radiusY": 3 * y, "rotation": 90}
    drawn = {
        "/data/upload/1/0a1b2c3d-a.png": [
            {"rle": brush(white(CAT)), "brushlabels": ["cat"]},
            {"points": ring(DOG, x, y), "polygonlabels": ["dog"]},
        ],
        "/data/local-files/?d=my%20pets/b.png": [
            {"points": ring(CAT, x, y), "labels": ["cat"]},
            turned | {"rectanglelabels": ["dog"]},
        ],
        "s3://pets/c.png?key=1": [oval | {"ellipselabels": ["dog"]}],
    }
    tasks = [
        {"image": name, "annotation_id": 1, "tag": [value | size for value in values]}
        if brief
        else {
            "data": {"photo": name},
            "annotations": [
                {"result": [{"value": value} | size for value in values]},
                {"result": [], "was_cancelled": True},
            ],
        }
        for name, values in drawn.items()
    ]
    write_photos(root / "images", "abc")
    write(root / "project-1.json", tasks)
    masks = masks_of(opened(root))
    rows, columns = masks.pop("c").nonzero()
    assert (np.ptp(rows), np.ptp(columns)) == pytest.approx((29, 5), abs=1)
    np.testing.assert_equal(masks, BOTH)


def test_supervisely(root):
    patch, file = Image.new("P", (7, 4), 1), io.BytesIO()
    patch.putpalette([0, 0, 0, 255, 255, 255])
    patch.save(file, "PNG", transparency=0)
    rings = {"exterior": ring((1, 4, 19, 7, 27)), "interior": [ring((0, 15, 17, 9, 11))]}
    bitmap = {"data": b64encode(zlib.compress(file.getvalue())).decode(), "origin": [14, 8]}
    objects = [
        {"classTitle": "cat", "geometryType": "polygon", "points": rings},
        {"classTitle": "dog", "geometryType": "bitmap", "bitmap": bitmap},
        {"classTitle": "dog", "geometryType": "graph"},
    ]
    write_photos(root / "ds/img", "ab")
    for name in "ab":
        write(
            root / f"ds/ann/{name}.png.json",
            {"size": {"height": 40, "width": 56}, "objects": objects},
        )
    write(
        root / "meta.json", {"classes": [{"title": t} for t in ("cat", "dog", "ant")], "tags": []}
    )
    assert_read(root, dict.fromkeys("ab", boxes(CAT, DOG, (0, 15, 18, 9, 12))), (*PETS, "ant"))
    assert "not drawn (graph)" in warnings(root)


def write_cvat(root, *shapes):
    write_photos(root / "images", "ab")
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("cat", "dog"))
    images = "".join(
        f'<image name="{name}.png" subset="{subset}" width="56" height="40">{drawn}</image>'
        for name, subset, drawn in zip("ab", ("Train", "Validation"), shapes, strict=True)
    )
    meta = f"<meta><job><labels>{labels}</labels></job></meta>"
    write(root / "annotations.xml", f"<annotations>{meta}{images}</annotations>")


def test_cvat_xml(root):
    write_cvat(
        root,
        '<mask label="dog" rle="8, 7, 1, 7, 1, 7, 1, 7, 1" left="14" top="7" width="8" height="5" '
        'z_order="1"/><polygon label="cat" points="7,4;28,4;28,20;7,20"/><tag label="cat"/>',
        '<box label="cat" xtl="7" ytl="4" xbr="28" ybr="20"/>'
        '<box label="dog" xtl="15.5" ytl="6.5" xbr="19.5" ybr="13.5" rotation="90"/>',
    )
    assert_read(root, BOTH)
    assert names_in(opened(root), "val") == ["b"]
    write(root / "annotations.xml", "<annotations><track/></annotations>")
    with pytest.raises(UserError, match="CVAT for images"):
        opened(root)
    write(root / "annotations.xml", "<annotations><image>")
    with pytest.raises(UserError, match="not valid CVAT XML"):
        opened(root)


def test_cvat_camvid(root):
    write_photos(root / "default", "ab")
    for name in "ab":
        colours = np.uint8([(0, 0, 0), (250, 50, 83), (5, 9, 200)])
        save(root / "defaultannot" / f"{name}.png", colours[BOTH[name]])
    write(root / "label_colors.txt", "0 0 0 background\n250 50 83 cat\n5 9 200 hot dog\n")
    assert_read(root, BOTH, ("background", "cat", "hot dog"))


def run_lengths(box, order):
    edges = np.flatnonzero(np.diff(white(box).ravel(order), prepend=0, append=0)) + 1
    edges[1::2] -= edges[::2]
    return " ".join(map(str, edges))


@pytest.mark.parametrize(
    ("header", "row", "order", "names"),
    [
        ("ImageId,ClassId,EncodedPixels", "{}.png,{id},{}", "F", ("background", "1", "2")),
        ("Image_Label,EncodedPixels", "{}.png_{name},{}", "F", PETS),
        ("id;class;segmentation", "{};{name};{}", "C", PETS),
    ],
)
def test_kaggle(root, header, row, order, names):
    write_photos(root / "train_images", "abc")
    rows = [
        row.format(name, run_lengths(box, order) * (name != "c"), id=box[0], name=PETS[box[0]])
        for name in "abc"
        for box in (DOG, CAT)
    ]
    write(root / "train.csv", "\n".join([header, *rows]))
    write(root / "sample_submission.csv", "\n".join([header, rows[0]]))
    assert_read(root, BOTH | {"c": boxes()}, names)
    write(root / "train.csv", "\n".join([header, *rows, rows[0] + " 99999 1"]))
    with pytest.raises(UserError, match=r"train\.csv.*outside the image"):
        opened(root)


def test_mvtec(root):
    expected = {}
    for seed, folder in enumerate(("train/good", "test/good", "test/crack", "test/hole")):
        save(root / "nut" / folder / "000.png", photo(seed))
        kind = folder.removeprefix("test/")
        expected[f"nut/{kind}/000"] = boxes() if "good" in kind else boxes(CAT)
        if "good" not in kind:
            save(root / "nut/ground_truth" / kind / "000_mask.png", white(CAT))
    save(root / "nut/ground_truth/hole/001_mask.png", white(CAT))
    save(root / "nut/train/good/001.png", photo(9))
    assert_read(root, expected | {"nut/train/good/001": boxes()}, ("background", "defect"))
    assert "001_mask.png" in warnings(root)


def test_labelme_folders_are_joined_by_name(root):
    drawn = {"a": (["dog"], boxes((1, *DOG[1:]))), "b": (["cat", "dog"], boxes(CAT, DOG))}
    for name, (labels, mask) in drawn.items():
        for file, pixels in {"img": photo(ord(name)), "label": mask, "label_viz": mask}.items():
            save(root / f"{name}_json" / f"{file}.png", pixels)
        write(root / f"{name}_json/label_names.txt", "\n".join(["_background_", *labels]))
    assert_read(root, BOTH | {"a": boxes(DOG)}, ("_background_", "cat", "dog"))


@pytest.mark.parametrize(("images", "arrays"), [("PNG", ""), ("", "Npy")])
def test_labelme2voc(root, images, arrays):
    write_photos(root / "JPEGImages", "ab")
    write_photos(root / "SegmentationClassVisualization", "ab")
    (root / f"SegmentationClass{arrays}").mkdir()
    for name in "ab":
        save(root / f"SegmentationClass{images}" / f"{name}.png", BOTH[name])
        save(root / f"SegmentationObject{images}" / f"{name}.png", BOTH[name] * 2)
        np.save(root / f"SegmentationClass{arrays}" / name, BOTH[name])
    write(root / "class_names.txt", "\n".join(PETS))
    assert_read(root, BOTH)


def write_parts(root, photos, masks, *parts):
    for name in "abc":
        save(root / photos.format(name), photo(ord(name)))
        for number, part in enumerate(parts, start=1):
            fields = {
                "n": number,
                "pet": PETS[number],
                "hash": f"{zlib.crc32(f'{name}{number}'.encode()):x}z",
            }
            save(root / masks.format(name, **fields), white(part))


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        ("{}.png", "{}_mask_{n}.png"),
        ("images/{}.png", "masks/{}_{n}.png"),
        ("images/{}.png", "masks/{}/{n}.png"),
        ("images/{}.png", "masks/{}/cell{n}.png"),
        ("{0}/images/{0}.png", "{}/masks/{hash}.png"),
    ],
)
def test_a_mask_for_each_object(root, photos, masks):
    other = 1, 30, 35, 40, 50
    write_parts(root, photos, masks, CAT, other)
    assert_read(root, dict.fromkeys("abc", boxes(CAT, other)), ("background", "foreground"))


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        ("images/{}.png", "masks/{pet}/{}.png"),
        ("train/images/{}.png", "train/masks/{pet}/{}_mask.png"),
        ("images/{}.png", "masks/{}/{pet}.png"),
        ("images/{}.png", "masks/{}_{pet}_{n}.png"),
        ("{}.png", "{}_mask_{pet}.png"),
        ("{}.png", "{}_{pet}_mask.png"),
        ("{}.jpg", "{}_{pet}.png"),
    ],
)
def test_a_mask_for_each_class(root, photos, masks):
    write_parts(root, photos, masks, CAT, DOG)
    assert_read(root, dict.fromkeys("abc", boxes(CAT, DOG)))
    save(root / masks.format("a", pet="dog", n=2), white())
    assert_read(root, dict.fromkeys("bc", boxes(CAT, DOG)) | {"a": boxes(CAT)})


@pytest.mark.parametrize(
    ("photos", "right", "wrong", "key"),
    [
        (
            "images/{}_training.tif",
            "1st_manual/{}_manual1.gif",
            "mask/{}_training_mask.gif",
            "1st_manual",
        ),
        ("{1}/images/{0}.png", "{1}/labels/{0}.png", "{1}/masks/{0}.png", "labels"),
        ("images/{}.png", "masks/ann/{}.png", "masks/gt/{}.png", "masks/ann"),
        ("images/{}.png", "masks/kim/{}.png", "masks/lee/{}.png", "masks/kim"),
        ("{}.jpg", "{}_1stHO.png", "{}_2ndHO.png", "*1stHO*"),
    ],
)
def test_rival_labels_are_asked_about(root, photos, right, wrong, key):
    for name, split in zip("ab", ("train", "val"), strict=True):
        save(root / photos.format(name, split), photo(ord(name)))
        save(root / right.format(name, split), white(CAT))
        save(root / wrong.format(name, split), white((1, 3, 21, 7, 28)))
    with pytest.raises(UserError, match="could be the labels") as refusal:
        opened(root)
    keys = str(refusal.value).split()[-2:]
    assert f"data.masks={key}" in keys and len(set(keys)) == 2
    np.testing.assert_equal([*masks_of(opened(root, masks=key)).values()], [boxes(CAT)] * 2)


@pytest.mark.parametrize(
    ("photos", "masks", "stray"),
    [
        ("{}.jpg", "{}.png", "z.png"),
        ("{}.jpg", "{}_mask.png", "sub/z_mask.png"),
        ("images/{}.jpg", "masks/{}.png", "images/z_mask.png"),
        ("images/{}.jpg", "masks/{}.png", "masks/a_2.png"),
        ("images/train/{}.jpg", "masks/train/{}.png", "masks/test/z.png"),
    ],
)
def test_a_mask_with_no_photo_is_reported(root, photos, masks, stray):
    write_parts(root, photos, masks, CAT)
    save(root / stray, white(DOG))
    assert f"no photo, and are left out.\n  {(root / stray).as_posix()}" in warnings(root)
    assert_masks(opened(root, negatives=True), dict.fromkeys("abc", boxes(CAT)))


def test_a_small_coco_annotation_survives_under_a_large_one(root):
    write_photos(root, "ab")
    drawn = [(2, [square(5, 5, 3)], 0), (1, [square(0, 0, 20)], 0)]
    write_coco(root / "x.json", {1: "cat", 2: "dog"}, dict.fromkeys("ab", drawn))
    assert_read(root, dict.fromkeys("ab", boxes((1, 0, 20, 0, 20), (2, 5, 8, 5, 8))))


def test_clicks_and_lines_are_sparse_with_no_key(root):
    for name in "ab":
        write_labelme(
            root, name, shape("cat", "point", [9, 5]), shape("dog", "line", [5, 30], [45, 30])
        )
    dataset = opened(root, colours=[[1, 2, 3], [4, 5, 6]])
    assert (dataset.labels.names, listed(root).sparse) == (("cat", "dog"), True)
    mask = masks_of(dataset)["a"]
    assert mask[5, 9] == 0 and 5 <= np.sum(mask == 0) <= 9
    assert (mask[29:32, 5:46] == 1).all() and np.mean(mask == VOID) > 0.93
    assert "data.sparse=true" in warnings(root)


def test_sparse_shapes_leave_the_rest_void(root):
    box = '<box label="cat" xtl="7" ytl="4" xbr="28" ybr="20"/>'
    write_cvat(root, box, '<points label="dog" points="10,10;40,30"/>' + box)
    assert not listed(root).sparse
    assert_read(root, dict.fromkeys("ab", boxes(CAT)))
    assert listed(root, sparse=True).sparse
    masks = masks_of(opened(root, sparse=True))
    np.testing.assert_equal(masks["a"], np.where(boxes(CAT), 0, VOID))
    assert masks["b"][10, 10] == masks["b"][30, 40] == 1


def test_a_drawn_background_is_a_class_of_a_sparse_set(root):
    for name in "ab":
        write_labelme(root, name, shape("cat", "point", [9, 5]), shape("bg", "point", [5, 30]))
    assert opened(root).labels.names == ("background", "cat")
    assert masks_of(opened(root))["a"].shape == SIZE


def test_previews_beside_labelme_files_are_no_masks(root):
    for name in "ab":
        write_labelme(root, name, shape("cat", "rectangle", [7, 4], [27, 19]))
        (root / f"{name}.png").rename(root / f"{name}_overlay.png")
        save(root / f"{name}.jpg", photo(ord(name)))
    assert_read(root, dict.fromkeys("ab", boxes(CAT)), PETS[:2])
