"""Where class names come from, and `map`, `keep` and `ignore_index`."""

import numpy as np
import pytest
from data.miniature import assert_masks, check, names_in, opened, photo, save, truth, write_set

from segment.core.errors import UserError
from segment.core.labels import VOID

ANIMALS = ["background", "cat", "dog", "cow"]


def relabelled(masks, *indices):
    return {name: np.array(indices, np.uint8)[mask] for name, mask in masks.items()}


@pytest.mark.parametrize("ids", [(0, 5, 9), (1, 2, 3), (0, 300, 1000)])
def test_ids_with_gaps_or_from_1_stay_the_users_own(root, ids):
    masks = write_set(root, np.array(ids, np.uint16).__getitem__, classes=3)
    for classes in (None, ["x", "y", "z"], dict(zip(ids, "xyz", strict=True))):
        dataset = opened(root, classes=classes)
        assert dataset.labels.ids == ids
        assert dataset.labels.names == (tuple("xyz") if classes else tuple(map(str, ids)))
        assert_masks(dataset, masks)


def test_an_id_with_no_name_is_an_error_until_it_is_void(root):
    masks = write_set(root, classes=4)
    (root / "classes.txt").write_text("sky\nroad\ncar\n")
    errors = check(root)["errors"]
    assert "data.ignore_index" in errors
    assert f"a.png: id 3 in {(masks['a'] == 3).sum()} pixels" in errors
    assert_masks(opened(root, ignore_index=3), relabelled(masks, 0, 1, 2, VOID))


@pytest.mark.parametrize(
    ("file", "text", "encoding"),
    [
        ("classes.txt", "soil\r\n\r\nsugar beet \r\n草\r\n", "utf-8-sig"),
        ("classes.txt", "# plants\nsoil\nsugar beet\n草", "utf-16"),
        ("classes.txt", "2 草\n0 soil\n1\tsugar beet\n", "utf-8"),
        ("classes.txt", "soil, sugar beet, 草\n", "utf-8"),
        ("classes.txt", "soil\nsugar\xa0beet\n草\n", "utf-8"),
        ("class_dict.csv", "name,r,g,b\nsoil,0,0,0\nsugar beet,9.0,0,0\n草,0,9,0", "utf-8"),
        ("labels.txt", "0: soil\n1: sugar beet\n2: 草\n", "utf-8"),
        ("classes.csv", 'Plants\nName;ID\nsoil;0\n"sugar beet";1.0\n;\n草;2\n', "utf-8"),
    ],
)
def test_class_files_as_people_save_them(root, file, text, encoding):
    write_set(root, classes=3)
    (root / file).write_bytes(text.encode(encoding))
    assert opened(root).labels.names == ("soil", "sugar beet", "草")


@pytest.mark.parametrize(
    ("file", "content", "hint"),
    [
        ("labelmap.txt", b"a:0,0,0::\nb:1,2::\n", "line 2"),
        ("classes.csv", b"id,name\n0,a\nx,b\n", "line 3"),
        ("classes.txt", b"a\nb\xe9\n", "UTF-8"),
        ("data.yaml", b"", "is empty"),
        ("classes.txt", b"", "names no class"),
        ("classes.txt", b"a\na\n", "Several ids are named a"),
    ],
)
def test_a_broken_class_file_is_explained(root, file, content, hint):
    write_set(root)
    (root / file).write_bytes(content)
    with pytest.raises(UserError, match=hint):
        opened(root)


@pytest.mark.parametrize(
    ("mapping", "names", "indices"),
    [
        ({2: 1, 3: "void"}, ("background", "cat"), (0, 1, 1, VOID)),
        ({"cat": "pet", "dog": "pet"}, ("background", "pet", "cow"), (0, 1, 1, 2)),
        ({"cat": "background", "cow": 255}, ("background", "dog"), (0, 0, 1, VOID)),
        ({1: 2, 2: 1}, tuple(ANIMALS), (0, 2, 1, 3)),
    ],
)
def test_a_map_merges_and_voids(root, mapping, names, indices):
    masks = write_set(root, classes=4)
    dataset = opened(root, classes=ANIMALS, map=mapping)
    assert dataset.labels.names == names
    assert_masks(dataset, relabelled(masks, *indices))


def test_keep_takes_the_images_that_show_its_classes(root):
    masks = write_set(root, classes=4)
    save(root / "masks" / "d.png", truth(3, classes=2))
    del masks["d"]
    dataset = opened(root, classes=ANIMALS, keep=["dog"])
    assert (dataset.labels.names, dataset.labels.ids) == (("background", "dog"), (0, 2))
    assert sorted(names_in(dataset, "train") + names_in(dataset, "val")) == [*masks]
    assert_masks(dataset, relabelled(masks, 0, 0, 1, 0))
    with pytest.raises(UserError, match="Did you mean dog"):
        opened(root, classes=ANIMALS, keep=["dogs"])


def test_keeping_the_class_at_id_0(root):
    masks = write_set(root, classes=3)
    dataset = opened(root, classes=["sky", "road", "car"], keep=["sky"])
    assert dataset.labels.names == ("background", "sky")
    assert_masks(dataset, relabelled(masks, 1, 0, 0))


@pytest.mark.parametrize("classes", [["polyp"], ["background", "polyp"]])
@pytest.mark.parametrize("binary", [False, True])
def test_the_foreground_can_be_named(root, classes, binary):
    masks = write_set(root, lambda mask: mask * 255)
    dataset = opened(root, classes=classes, binary=binary)
    assert dataset.labels.names == ("background", "polyp")
    assert_masks(dataset, masks)


def test_too_many_classes_are_refused_until_some_are_kept(root):
    ids = np.arange(300, dtype=np.uint16).reshape(15, 20).repeat(3, 0).repeat(3, 1)
    for seed in range(2):
        save(root / "images" / f"{seed}.png", photo(seed, ids.shape))
        save(root / "masks" / f"{seed}.png", ids)
    with pytest.raises(UserError, match="300 classes are past the limit of 255"):
        opened(root)
    assert opened(root, keep=[255, 299]).labels.ids == (0, 255, 299)
