"""labelme and COCO files, against masks worked out by hand."""

import io
import json
from base64 import b64encode

import numpy as np
import pytest
from data.miniature import (
    SIZE,
    assert_masks,
    card_of,
    check,
    masks_of,
    names_in,
    opened,
    photo,
    save,
    shape,
    write_labelme,
)
from PIL import Image
from pycocotools import mask as rle

from segment.core.errors import UserError
from segment.core.labels import VOID
from segment.data import text_files
from segment.data.opening import reopen_dataset


def encoded(picture):
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "PNG")
    return b64encode(file.getvalue()).decode()


def boxes(*regions):
    mask = np.zeros(SIZE, np.uint8)
    for value, top, bottom, left, right in regions:
        mask[top:bottom, left:right] = value
    return mask


def test_labelme_shapes(root):
    corners = [2, 2], [11, 2], [11, 9], [2, 9]
    write_labelme(
        root,
        "a",
        shape("dog", "polygon", *corners),
        shape("cat", "rectangle", [20, 20], [8, 6]),  # drawn backwards, and on top
        shape("__ignore__", "rectangle", [30, 0], [33, 3]),
        shape("_background_", "rectangle", [10, 10], [12, 12]),
        shape("bird", "line", [0, 30], [50, 30]),
    )
    write_labelme(root, "b", shape("dog", "oriented_rectangle", *corners))
    patch = encoded(np.eye(3, dtype=np.uint8))
    write_labelme(root, "c", shape("cat", "mask", [5, 7], [7, 9], mask=patch))
    write_labelme(root, "d", shape("cat", "circle", [20, 20], [26, 28]))
    dataset = opened(root)
    assert dataset.labels.names == ("background", "cat", "dog")
    masks = masks_of(dataset)
    disc, distance = masks.pop("d"), np.hypot(*(np.indices(SIZE) - 20))
    assert disc[distance <= 10].all()
    assert not disc[distance > 11].any()
    dog = 2, 2, 10, 2, 12
    expected = {
        "a": boxes(dog, (1, 6, 21, 8, 21), (VOID, 0, 4, 30, 34), (0, 10, 13, 10, 13)),
        "b": boxes(dog),
        "c": boxes(*((1, 7 + step, 8 + step, 5 + step, 6 + step) for step in range(3))),
    }
    np.testing.assert_equal(masks, expected)
    assert "no area" in check(root)["warnings"]


@pytest.fixture
def labelme(root):
    for name, label in zip("ab", ("cat", "dog"), strict=True):
        write_labelme(root, name, shape(label, "rectangle", [0, 0], [9, 9]))
    return root


def test_labelme_follows_the_class_list(labelme):
    (labelme / "labels.txt").write_text("__ignore__\n_background_\ndog\nbird\ncat\n")
    assert opened(labelme).labels.names == ("_background_", "dog", "bird", "cat")
    expected = {"a": boxes((2, 0, 10, 0, 10)), "b": boxes((1, 0, 10, 0, 10))}
    assert_masks(opened(labelme, classes=["dog", "cat"]), expected)
    with pytest.raises(UserError, match="class list lacks: cat"):
        opened(labelme, classes=["background", "dog"])


def test_photos_with_no_annotation_are_left_out_unless_negatives(labelme):
    write_labelme(labelme, "c")
    save(labelme / "d.png", photo(0))
    checked = check(labelme)
    assert checked["pairs"] == 2
    assert all(text in checked["warnings"] for text in ("c.png", "d.png", "data.negatives=true"))
    masks = masks_of(opened(labelme, negatives=True))
    assert {name: bool(mask.any()) for name, mask in masks.items()} == dict(
        zip("abcd", (True, True, False, False), strict=True)
    )


def test_labelme_finds_photos_that_moved_or_are_embedded(labelme):
    cat = shape("cat", "rectangle", [0, 0], [9, 9])
    write_labelme(labelme, "c", cat, imagePath="..\\old\\a.png")
    write_labelme(labelme, "d", cat, imageData=encoded(photo(ord("d"))), imageHeight=None)
    (labelme / "d.png").unlink()
    dataset = opened(labelme)
    photos = {item.name: dataset.read(item).image for item in dataset.items("all")}
    np.testing.assert_equal(photos, {name: photo(ord(name)) for name in "abcd"})


def test_broken_labelme_files_are_all_named(labelme):
    cat = shape("cat", "rectangle", [0, 0], [9, 9])
    write_labelme(labelme, "c", cat, imageWidth=57)
    write_labelme(labelme, "d", shape("cat", "blob", [0, 0]))
    write_labelme(labelme, "e", shape("cat", "circle", [0, 0], [1e12, 0]))
    write_labelme(labelme, "f", cat, imageWidth=10**6, imageHeight=10**6)
    write_labelme(labelme, "h", shape(None, "rectangle", [0, 0], [9, 9]))
    (labelme / "g.json").write_text('{"shapes": [')
    errors = check(labelme)["errors"]
    assert all(f"{name}.json" in errors for name in "cdefgh")


def test_an_annotation_file_past_the_limit_is_refused_unread(labelme):
    with (labelme / "huge.json").open("wb") as file:
        file.truncate(text_files.MAX_ANNOTATION_BYTES + 1)
    with pytest.raises(UserError, match=r"huge.json is past the limit"):
        opened(labelme)


def square(left, top, side):
    return [left, top, left + side, top, left + side, top + side, left, top + side]


def write_coco(file, categories, annotations, folder=""):
    """`annotations` hold, for each photo's name, (category, segmentation, iscrowd) in order."""
    content = {
        "images": [
            {"id": number, "file_name": f"{folder}{name}.png", "height": 40, "width": 56}
            for number, name in enumerate(annotations)
        ],
        "categories": [{"id": number, "name": name} for number, name in categories.items()],
        "annotations": [
            {"image_id": number, "category_id": category, "segmentation": drawn, "iscrowd": crowd}
            for number, own in enumerate(annotations.values())
            for category, drawn, crowd in own
        ],
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))


def write_photos(folder, names):
    for name in names:
        save(folder / f"{name}.png", photo(ord(name)))


def test_coco_polygons_run_lengths_and_crowds(root):
    write_photos(root / "images", "abcd")
    packed = rle.encode(np.asfortranarray(boxes((1, 5, 9, 20, 30))))
    packed["counts"] = packed["counts"].decode()
    first_column = {"size": SIZE, "counts": [0, 40, 55 * 40]}
    annotations = {
        "a": [(3, [square(2, 2, 10), square(30, 20, 5)], 0), (255, [square(8, 8, 10)], 0)],
        "b": [(255, packed, 0), (3, first_column, 1)],
        "c": [(3, [[1, 1, 9, 9], square(0, 0, 4)], 0), (3, [], 0)],
        "d": [],
    }
    write_coco(root / "annotations.json", {3: "cat", 255: "dog"}, annotations, "C:\\photos\\")
    dataset = opened(root)
    assert (dataset.labels.names, dataset.labels.ids) == (("background", "cat", "dog"), (0, 3, 255))
    expected = {
        "a": boxes((1, 2, 12, 2, 12), (1, 20, 25, 30, 35), (2, 8, 18, 8, 18)),
        "b": boxes((2, 5, 9, 20, 30), (VOID, 0, 40, 0, 1)),
        "c": boxes((1, 0, 4, 0, 4)),
    }
    assert_masks(dataset, expected)
    warnings = check(root)["warnings"]
    assert "d.png" in warnings
    assert "only a box" in warnings and "crowds" in warnings
    merged = {name: np.where(mask == 2, 1, mask) for name, mask in expected.items()}
    assert_masks(opened(root, binary=True, classes=["no", "pet"]), merged)


@pytest.mark.parametrize(
    ("file", "folder"),
    [
        ("annotations/instances_{}2017.json", "{}2017"),
        ("{}/_annotations.coco.json", "{}"),
        ("{}.json", "images"),
    ],
)
def test_coco_splits_share_classes_by_name(root, file, folder):
    drawn = [square(0, 0, 4)]
    for split, names, categories in (
        ("train", "ab", {0: "project", 1: "cat", 2: "dog"}),
        ("val", "c", {1: "dog", 2: "cat"}),
    ):
        write_photos(root / folder.format(split), names)
        write_coco(root / file.format(split), categories, {n: [(1, drawn, 0)] for n in names})
    dataset = opened(root)
    assert (dataset.labels.names, names_in(dataset, "val")) == (("background", "cat", "dog"), ["c"])
    assert {name: mask.max() for name, mask in masks_of(dataset).items()} == {
        "a": 1,
        "b": 1,
        "c": 2,
    }


def test_a_coco_class_at_id_0_is_not_the_background(root):
    write_photos(root, "ab")
    write_coco(root / "x.json", {0: "cat"}, {name: [(0, [square(0, 0, 4)], 0)] for name in "ab"})
    assert_masks(opened(root, masks="x.json"), dict.fromkeys("ab", boxes((1, 0, 4, 0, 4))))


@pytest.mark.parametrize(
    ("category", "drawn"),
    [
        (7, [square(0, 0, 4)]),
        (1, [square(0, 0, 1e11)]),
        (1, [[0, 0, 5, 5, 9]]),
        (1, {"size": SIZE, "counts": [0, 10**7]}),
        (1, {"size": [3, 3], "counts": "09"}),
    ],
)
def test_broken_coco_is_named(root, category, drawn):
    write_photos(root, "ab")
    write_coco(root / "x.json", {1: "cat"}, {name: [(category, drawn, 0)] for name in "ab"})
    with pytest.raises(UserError, match=r"x\.json.* is not valid COCO"):
        opened(root)


@pytest.mark.parametrize("tool", ["CVAT", "run lengths only"])
def test_masks_that_a_tool_flags_as_crowds_keep_their_class(root, tool):
    write_photos(root / "images", "ab")
    first_column = {"size": SIZE, "counts": [0, 40, 55 * 40]}
    other = (1, [square(2, 2, 10)], 0) if tool == "CVAT" else (1, first_column, 1)
    write_coco(file := root / "all.json", {1: "cat"}, {"a": [(1, first_column, 1)], "b": [other]})
    if tool == "CVAT":
        content = json.loads(file.read_text())
        for annotation in content["annotations"]:
            annotation["attributes"] = {"occluded": False}
        file.write_text(json.dumps(content))
    np.testing.assert_equal(masks_of(opened(root))["a"], boxes((1, 0, 40, 0, 1)))


def test_names_that_look_the_same_are_the_same(root):
    composed, apart = "caf\xe9", "cafe\u0301"
    square = [2, 2], [11, 9]
    for name, label in zip("abc", (composed, apart, "CAF\xc9."), strict=True):
        write_labelme(root, name, shape(label, "rectangle", *square), imagePath=f"{composed}.png")
    (root / "c.png").rename(root / f"{apart}.png")
    checked = check(root)
    assert checked["pairs"] == 3
    assert [row["images"] for row in checked["classes"]] == [3, 1, 2]
    assert f"merge them with data.map.\n  CAF\xc9., {composed}" in checked["warnings"]


def test_what_is_not_drawn_is_no_new_class_beside_clicks(root):
    clicks, drawn = root / "clicks", root / "drawn"
    for name in "ab":
        write_labelme(clicks, name, shape("soil", "point", [5, 5]), shape("crop", "point", [20, 9]))
    crop = shape("crop", "rectangle", [2, 2], [11, 9])
    write_labelme(drawn, "c", shape("soil", "rectangle", [0, 0], [54, 39]), crop)
    roots = [str(clicks), str(drawn)]
    dataset = opened(roots, sparse=True)
    assert dataset.labels.names == ("crop", "soil")
    expected = boxes((1, 0, 40, 0, 56), (0, 2, 10, 2, 12), (VOID, 0, 40, 55, 56))
    np.testing.assert_equal(masks_of(dataset)["c"], expected)

    write_labelme(drawn, "c", crop)
    with pytest.raises(UserError, match=r"data.map=\{background:CLASS"):
        opened(roots, sparse=True)
    dataset = opened(roots, sparse=True, map={"background": "soil"})
    assert dataset.labels.names == ("crop", "soil")
    np.testing.assert_equal(masks_of(dataset)["c"], boxes((1, 0, 40, 0, 56), (0, 2, 10, 2, 12)))
    card = card_of(dataset)
    alone, _ = reopen_dataset(card, card.data["settings"] | {"root": str(clicks)})
    assert alone.labels == dataset.labels
    with pytest.raises(UserError, match="names sand, which is no class"):
        opened(roots, sparse=True, map={"sand": "soil"})


def test_photos_that_are_given_as_unlabelled_are_not_called_left_out(root):
    for name in "ab":
        write_labelme(root, name, shape("soil", "point", [5, 5]), shape("crop", "point", [20, 9]))
    save(root / "c.png", photo(3))
    assert "as data.unlabelled.\n" in check(root)["warnings"]
    assert "c.png" not in check(root, f"data.unlabelled={root}")["warnings"]
