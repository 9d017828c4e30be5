"""Each form of mask reads as its clean twin, or is refused with the key that settles it."""

import cv2
import numpy as np
import pytest
from data.miniature import (
    SIZE,
    assert_masks,
    check,
    count,
    indexed,
    masks_of,
    opened,
    photo,
    pixels_of,
    save,
    truth,
    write_set,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from segment.core.errors import UserError
from segment.core.labels import VOID, voc_colour
from segment.data.dataset import filled

COLOURS = np.array([(0, 0, 0), (250, 50, 83), (51, 221, 255)], np.uint8)


def levels(*values, dtype=np.uint8):
    return lambda mask: np.array(values, dtype)[mask]


def with_alpha(colours, alpha):
    return np.dstack([np.broadcast_to(colours, (*SIZE, 3)), alpha]).astype(np.uint8)


TWO_CLASS_FORMS = {
    "0 and 1": lambda mask: mask,
    "0 and 255": levels(0, 255),
    "1-bit": lambda mask: mask > 0,
    "16-bit 0 and 1": levels(0, 1, dtype=np.uint16),
    "16-bit 0 and 65535": levels(0, 65535, dtype=np.uint16),
    "grey as RGB": levels((0, 0, 0), (255, 255, 255)),
    "ids as RGB": levels((0, 0, 0), (1, 1, 1)),
    "opaque RGBA": levels((0, 0, 0, 255), (255, 255, 255, 255)),
    "one colour on black": levels((0, 0, 0), (200, 30, 90)),
    "black shape in alpha": lambda mask: with_alpha(0, mask * 255),
    "white shape in alpha": lambda mask: with_alpha(255, mask * 255),
    "half-transparent colour": lambda mask: with_alpha((255, 0, 0), mask * 100),
    "grey with alpha": lambda mask: np.dstack([np.zeros_like(mask), mask * 255]),
    "photo cut out": lambda mask: with_alpha(photo(9), mask * 255),
    "alpha left at zero": levels((0, 0, 0, 0), (255, 255, 255, 0)),
}


@pytest.mark.parametrize("form", TWO_CLASS_FORMS)
@pytest.mark.parametrize("binary", [False, True])
def test_two_classes_in_any_form(root, form, binary):
    masks = write_set(root, TWO_CLASS_FORMS[form])
    masks["d"] = np.zeros(SIZE, np.uint8)  # an empty mask shows nothing of the set's form
    save(root / "masks" / "d.png", TWO_CLASS_FORMS[form](masks["d"]))
    dataset = opened(root, binary=binary)
    assert (dataset.labels.names, dataset.labels.ids) == (("background", "foreground"), (0, 1))
    assert_masks(dataset, masks)


def test_255_is_foreground_beside_0_alone(root):
    masks = write_set(root, levels(0, 255))
    checked = check(root)
    assert (pixels_of(checked), checked["void_pixels"]) == (count(masks), 0)
    assert "every non-zero value is foreground" in checked["text"]


@pytest.mark.parametrize("data", ["folder", "binary"])
def test_255_is_void_beside_0_and_1(root, data):
    masks = write_set(root, levels(0, 1, 255), classes=3)
    checked = check(root, f"data={data}")
    assert [*pixels_of(checked), checked["void_pixels"]] == count(masks, 3)


def test_taking_the_foreground_for_void_is_refused(root):
    write_set(root, levels(0, 255))
    with pytest.raises(UserError, match=r"only 1 class.*data.ignore_index"):
        opened(root, ignore_index=255)


@pytest.mark.parametrize(
    ("encode", "suffix"),
    [
        (levels(0, 255), ".jpg"),
        (levels((0, 0, 0), (255, 255, 255)), ".jpg"),
        (lambda mask: cv2.GaussianBlur(mask * 255, (0, 0), 0.7), ".png"),
    ],
)
def test_jpeg_and_soft_masks_are_cut_at_half(root, encode, suffix):
    masks = write_set(root, encode, suffix=suffix)
    checked = check(root)
    assert "cut at half" in checked["warnings"]
    assert pixels_of(checked) == count(masks)
    assert_masks(opened(root), masks)


def test_a_jpeg_mask_of_one_colour_is_cut_at_half(root):
    masks = write_set(root, levels((0, 0, 0), (255, 0, 0)), suffix=".jpg")
    for name, mask in masks_of(opened(root)).items():
        assert (mask == masks[name]).mean() > 0.98


@pytest.mark.parametrize(
    "encode",
    [levels(0, 128, 255), levels(0, 1, 2), levels((0, 0, 0), (255, 0, 0), (0, 255, 0))],
)
@pytest.mark.parametrize("binary", [False, True])
def test_multi_class_jpeg_masks_are_refused(root, encode, binary):
    write_set(root, encode, classes=3, suffix=".jpg")
    with pytest.raises(UserError, match=r"(?s)JPEG.*PNG.*a\.jpg"):
        opened(root, binary=binary)


def test_small_ids_beside_void_in_jpeg_masks_are_refused(root):
    mask = np.repeat(np.array([0, 2, 255], np.uint8), 48)[None].repeat(48, 0)
    for seed in range(2):
        save(root / "images" / f"{seed}.png", photo(seed, mask.shape))
        save(root / "masks" / f"{seed}.jpg", mask)
    with pytest.raises(UserError, match="JPEG"):
        opened(root)


def test_instance_ids_are_foreground_with_binary(root):
    masks = write_set(root, levels(0, 1, 2, 700, dtype=np.uint16), classes=4)
    checked = check(root, "data=binary")
    assert "every non-zero id is foreground" in checked["warnings"]
    assert pixels_of(checked) == count({name: mask > 0 for name, mask in masks.items()})


def test_many_tiny_instances_are_not_taken_for_soft_edges(root):
    cells = np.arange(256, dtype=np.uint8).reshape(16, 16).repeat(3, 0).repeat(3, 1)
    for seed in range(2):
        save(root / "images" / f"{seed}.png", photo(seed, cells.shape))
        save(root / "masks" / f"{seed}.png", cells)
    few = {name: mask > 0 for name, mask in write_set(root, classes=4, first=2).items()}
    assert_masks(opened(root, binary=True), {"0": cells > 0, "1": cells > 0} | few)


@pytest.mark.parametrize("data", ["folder", "binary"])
def test_solid_0_128_255_is_ambiguous(root, data):
    write_set(root, levels(0, 128, 255), classes=3)
    errors = check(root, f"data={data}")["errors"]
    assert "ambiguous" in errors
    assert "data.ignore_index=128" in errors


@pytest.mark.parametrize(
    ("keys", "meaning"),
    [
        ({"ignore_index": 128}, [0, VOID, 1]),
        ({"ignore_index": 255}, [0, 1, VOID]),
        ({"ignore_index": None}, [0, 1, 2]),
        ({"classes": ["x", "y", "z"]}, [0, 1, 2]),
        ({"encoding": "threshold"}, [0, 1, 1]),
        ({"map": {128: "void"}, "binary": True}, [0, VOID, 1]),
    ],
)
def test_keys_settle_0_128_255(root, keys, meaning):
    masks = write_set(root, levels(0, 128, 255), classes=3)
    assert_masks(opened(root, **keys), {n: levels(*meaning)(mask) for n, mask in masks.items()})


def test_a_trimap_is_ambiguous_with_binary_until_mapped(root):
    masks = write_set(root, levels(2, 1, 3), classes=3)
    assert "data.map={1:1,2:0,3:void}" in check(root, "data=binary")["errors"]
    checked = check(root, "data=binary", "data.map={1:1,2:0,3:void}")
    assert [*pixels_of(checked), checked["void_pixels"]] == count(masks, 3)


@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_a_palette_gives_its_indices(root, suffix):
    masks = write_set(root, lambda mask: indexed(mask, COLOURS[::-1]), classes=3, suffix=suffix)
    assert pixels_of(check(root)) == count(masks, 3)


def test_ids_saved_as_gif_are_not_renumbered(root):
    masks = write_set(root, levels(0, 1, 255), classes=3, suffix=".gif")
    assert_masks(opened(root), {name: levels(0, 1, VOID)(mask) for name, mask in masks.items()})


def test_palettes_that_disagree_are_reported(root):
    masks = write_set(root, lambda mask: indexed(mask, COLOURS), classes=3)
    swapped = levels(0, 2, 1)(masks["c"])
    save(root / "masks" / "c.png", indexed(swapped, COLOURS[[0, 2, 1]]))
    errors = check(root)["errors"]
    assert all(text in errors for text in ("palettes disagree", "c.png", "data.encoding=colours"))
    assert_masks(opened(root, encoding="ids"), masks | {"c": swapped})
    assert_masks(opened(root, colours=COLOURS.tolist()), masks)


def test_rgb_masks_follow_the_table_and_an_unknown_colour_is_named(root):
    masks = write_set(root, COLOURS.__getitem__, classes=3)
    keys = "data.classes=[ground,cat,dog]", f"data.colours={COLOURS.tolist()}".replace(" ", "")
    assert pixels_of(check(root, *keys)) == count(masks, 3)
    stained = COLOURS[masks["b"]]
    stained[0, :7] = (9, 8, 7)
    save(root / "masks" / "b.png", stained)
    assert "b.png: colour (9, 8, 7) in 7 pixels" in check(root, *keys)["errors"]


def test_voc_colours_need_no_table(root):
    masks = write_set(root, levels(*map(voc_colour, (0, 15, 7, VOID))), classes=4)
    dataset = opened(root)
    assert dataset.labels.ids == (0, 7, 15)
    assert_masks(dataset, {name: levels(0, 2, 1, VOID)(mask) for name, mask in masks.items()})


def test_other_colours_are_classes_but_names_need_a_table(root):
    write_set(root, COLOURS.__getitem__, classes=3)
    assert opened(root).labels.names == ("#000000", "#33ddff", "#fa3253")
    with pytest.raises(UserError, match=r"\[250, 50, 83\].*data.colours"):
        opened(root, classes=["ground", "cat", "dog"])


@pytest.mark.parametrize("data", ["folder", "binary"])
def test_some_masks_0_1_and_others_0_255_are_ambiguous(root, data):
    masks = write_set(root)
    save(root / "masks" / "c.png", masks["c"] * 255)
    errors = check(root, f"data={data}")["errors"]
    assert all(text in errors for text in ("ambiguous", "c.png", "data.encoding=nonzero"))
    assert_masks(opened(root, encoding="nonzero"), masks)
    assert_masks(opened(root, ignore_index=255), masks | {"c": masks["c"] * VOID})


def test_a_mask_of_0_1_among_jpeg_masks_is_not_read_as_empty(root):
    masks = write_set(root, levels(0, 255), suffix=".jpg")
    (root / "masks" / "c.jpg").unlink()
    save(root / "masks" / "c.png", masks["c"])
    with pytest.raises(UserError, match=r"c\.png"):
        opened(root)


def test_ids_in_16_bit_rgb_keep_their_low_byte(root):
    masks = write_set(root, classes=3)
    for name, mask in masks.items():
        cv2.imwrite(str(root / "masks" / f"{name}.png"), np.dstack([mask] * 3).astype(np.uint16))
    assert_masks(opened(root), masks)


def test_a_mask_that_changes_after_the_audit_is_refused(root):
    write_set(root)
    dataset = opened(root)
    save(root / "masks" / "a.png", truth(0) * 7)
    with pytest.raises(UserError, match="changed after"):
        masks_of(dataset)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    ids=st.lists(st.integers(0, 254), min_size=2, max_size=9, unique=True).map(sorted),
    form=st.sampled_from(["grey", "16-bit", "palette", "grey as RGB", "colours"]),
    seed=st.integers(0, 1000),
)
def test_any_ids_come_back_from_any_form(tmp_path_factory, ids, form, seed):
    root, random = tmp_path_factory.mktemp("round_trip"), np.random.default_rng(seed)
    palette = np.array([voc_colour(number) for number in range(256)], np.uint8)
    masks = {}
    for name in "ab":
        indices = random.integers(-1, len(ids), SIZE)
        masks[name], stored = indices.astype(np.uint8), np.array([*ids, VOID], np.uint8)[indices]
        picture = {
            "grey": stored,
            "16-bit": stored.astype(np.uint16),
            "palette": indexed(stored, palette),
            "grey as RGB": Image.fromarray(stored).convert("RGB"),
            "colours": palette[stored],
        }[form]
        save(root / "images" / f"{name}.png", photo(ord(name)))
        save(root / "masks" / f"{name}.png", picture)
    colours = palette[ids].tolist() if form == "colours" else None
    dataset = opened(root, classes={number: f"c{number}" for number in ids}, colours=colours)
    assert list(dataset.labels.ids) == ids
    assert_masks(dataset, masks)


@pytest.mark.parametrize("size", [(8, 8), (24, 24), (120, 168)])
def test_a_resized_mask_takes_the_pixel_under_each_centre(root, size):
    write_set(root, classes=3)
    speckled = np.random.default_rng(0).choice(np.array([0, 2, VOID], np.uint8), SIZE)
    save(root / "masks" / "a.png", speckled)
    dataset = opened(root)
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(SIZE, size, strict=True)
    )
    mask = dataset.read(dataset.entries["a"], size).mask
    np.testing.assert_equal(mask, speckled[np.ix_(rows, columns)])


def test_guesses_fill_only_what_is_void():
    mask = np.array([[0, VOID, VOID, 1], [VOID, 0, 1, VOID]], np.uint8)
    assert filled(mask, np.array([[2, 3]], np.uint8)).tolist() == [[0, 2, 3, 1], [2, 0, 1, 3]]
