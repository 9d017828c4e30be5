"""Photos of any mode, depth and orientation, and the files that cannot be used."""

import cv2
import numpy as np
import pytest
from data.miniature import NAMES, SIZE, assert_masks, check, opened, photo, save, truth, write_set
from PIL import ExifTags, Image, ImageOps

from segment.core import images
from segment.core.errors import UserError
from segment.core.geometry import resize_photo
from segment.core.images import PHOTO_SUFFIXES, read_photo
from segment.core.inputs import list_images
from segment.data.decoding.masks import read_mask


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


def photos_of(dataset):
    return {item.name: dataset.read(item).image for item in dataset.items("all")}


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("LA", "png"), ("RGBA", "png"), ("CMYK", "tif")]
)
def test_any_mode_is_rgb(tmp_path, mode, suffix):
    picture = Image.fromarray(photo(0))
    expected = picture.convert("L").convert("RGB") if mode.startswith("L") else picture
    file = save(tmp_path / f"a.{suffix}", picture.convert(mode))
    np.testing.assert_array_equal(read_photo(file), expected)


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_a_tall_photo_is_read_whole(tmp_path, mode):
    picture = Image.fromarray(photo(0, (2100, 9))).convert(mode)
    file = save(tmp_path / "a.png", picture)
    np.testing.assert_array_equal(read_photo(file), picture.convert("RGB"))


def test_a_cmyk_jpeg_is_not_inverted(tmp_path):
    file = save(tmp_path / "a.jpg", Image.fromarray(photo(0)).convert("CMYK"), quality=98)
    assert np.abs(read_photo(file).astype(int) - photo(0)).mean() < 2


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [0, [2, 1, 0]], ids=["grey", "colour"])
@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_photos_share_one_scale(root, white, channels, suffix):
    write_set(root)
    expected = {}
    for seed, name in enumerate(NAMES):
        picture = photo(seed) // (8 if name == "d" else 1)  # a dark one must stay dark
        (root / "images" / f"{name}.png").unlink()
        deep = (picture[..., channels] / 255 * white).round().astype(np.uint16)
        cv2.imwrite(str(root / "images" / f"{name}.{suffix}"), deep)
        expected[name] = picture[..., [0, 0, 0]] if channels == 0 else picture
    dataset = opened(root)
    assert min(dataset.bands.white) > 0.8 * white
    assert photos_of(dataset)["d"].mean() < photos_of(dataset)["a"].mean() / 5
    np.testing.assert_equal(photos_of(opened(root, white=white)), expected)
    np.testing.assert_equal(read_photo(root / "images" / f"a.{suffix}"), expected["a"])


def test_one_bright_photo_does_not_darken_the_rest(root):
    write_set(root)
    for seed, name in enumerate(NAMES):
        save(root / "images" / f"{name}.png", photo(seed)[..., 0] * np.uint16(16 if seed else 257))
    assert 3000 < opened(root).bands.white[0] <= 4095


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_photos_are_upright_as_viewers_show_them(tmp_path, orientation, suffix):
    shown = ImageOps.exif_transpose(
        Image.open(save(tmp_path / "shown.png", photo(0), exif=exif(orientation)))
    )
    file = save(tmp_path / f"a.{suffix}", photo(0), exif=exif(orientation))
    np.testing.assert_array_equal(read_photo(file), shown)


def test_a_rotated_photo_follows_its_mask(root):
    write_set(root)
    save(root / "images" / "a.png", np.rot90(photo(0)), exif=exif(6))  # its mask is upright
    save(root / "images" / "b.png", photo(1), exif=exif(6))  # its mask fits only as stored
    save(root / "images" / "c.png", np.rot90(photo(2), 2), exif=exif(3))  # either fits
    checked = check(root)
    stored, both = (text for text in checked["warnings"].split("These ") if "EXIF" in text)
    assert ("only the stored" in stored, "b.png" in stored, "c.png" in both) == (True,) * 3
    assert "a.png" not in checked["warnings"]
    overlays = checked["page"].partition("masks fit either way</h2>")[2].partition("<h2>")[0]
    assert overlays.count("<img") == 1
    np.testing.assert_equal(photos_of(opened(root)), {n: photo(s) for s, n in enumerate(NAMES)})


def test_exif_can_be_turned_off(root):
    write_set(root)
    save(root / "images" / "a.png", photo(0), exif=exif(3))
    np.testing.assert_equal(photos_of(opened(root))["a"], np.rot90(photo(0), 2))
    np.testing.assert_equal(photos_of(opened(root, exif=False))["a"], photo(0))


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])


def test_every_unusable_file_is_named_at_once(root):
    write_set(root, names="abcdefg")
    save(root / "masks" / "a.png", truth(0)[:-1])
    (root / "images" / "b.png").unlink()
    truncate(save(root / "images" / "b.jpg", photo(1), quality=100))
    truncate(root / "masks" / "c.png")
    (root / "images" / "d.png").write_bytes(b"")
    expected = ("a.png is 56x40", "56x39", "b.jpg", "masks/c.png", "d.png")
    checked = check(root)
    assert all(text in checked["errors"] and text in checked["text"] for text in expected)
    assert "Traceback" not in checked["text"]
    with pytest.raises(UserError) as refusal:
        opened(root)
    assert all(text in str(refusal.value) for text in expected)


def test_litter_is_skipped(root):
    write_set(root)
    for folder in (root, root / "images", root / "masks"):
        for name in (".DS_Store", "._a.png", "Thumbs.db", "__MACOSX/a.png", ".trash/b.png"):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(b"litter")
    (root / "images" / "loop").symlink_to(root)
    checked = check(root)
    assert (checked["pairs"], checked["errors"], checked["warnings"]) == (4, "", "")
    assert [file.stem for file in list_images(root / "images")] == [*NAMES]


def test_a_12000_pixel_square_is_within_the_limit(tmp_path):
    with images.open_image(save(tmp_path / "a.png", Image.new("1", (12_000, 12_000)))) as image:
        assert image.size == (12_000, 12_000)


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    file = save(tmp_path / "a.bmp", photo(0))
    header = bytearray(file.read_bytes())
    header[18:26] = (30_000).to_bytes(4, "little") * 2
    file.write_bytes(header)
    with pytest.raises(UserError, match="30000x30000, past the limit"):
        read_photo(file)


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("stored", [(320, 480), (322, 484), (321, 480)])
def test_a_jpeg_decoded_in_part_lies_where_the_whole_does(root, stored, orientation):
    write_set(root)
    save(root / "images" / "e.jpg", photo(9, stored), quality=98, exif=exif(orientation))
    upright = stored[::-1] if orientation == 6 else stored
    save(root / "masks" / "e.png", np.eye(*upright, dtype=np.uint8))
    dataset, size = opened(root), (upright[0] // 9, upright[1] // 9)
    whole, small = (dataset.read(dataset.entries["e"], wanted) for wanted in (None, size))
    assert small.mask.shape == size
    assert np.abs(small.image - resize_photo(whole.image, size).astype(int)).mean() < 2


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("suffix", sorted(PHOTO_SUFFIXES - {".gif", ".pbm"}))
def test_every_format_is_read_as_a_photo(tmp_path, suffix):
    picture = np.dstack([np.arange(SIZE[1]) * step + np.zeros(SIZE) for step in (1, 2, 4)])
    Image.fromarray(picture.astype(np.uint8)).save(tmp_path / f"a{suffix}")
    assert np.abs(read_photo(tmp_path / f"a{suffix}") - picture).mean() < 3
    (tmp_path / f"a{suffix}").write_bytes((tmp_path / f"a{suffix}").read_bytes()[:60])
    with pytest.raises(UserError, match="Cannot read"):
        read_photo(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("suffix", [".jp2", ".pgm", ".tga", ".pcx", ".sgi"])
def test_lossless_formats_are_read_as_masks(root, suffix):
    masks = write_set(root, classes=3)
    for name, mask in masks.items():
        (root / "masks" / f"{name}.png").unlink()
        Image.fromarray(mask).save(root / "masks" / f"{name}{suffix}")
    assert_masks(opened(root), masks)


@pytest.mark.parametrize("top", [2, 255, 1000, 65535])
def test_a_pgm_mask_keeps_its_ids_whatever_its_header_calls_white(tmp_path, top):
    ids = np.array([[0, 1, 2]], ">u2" if top > 255 else np.uint8)
    (tmp_path / "a.pgm").write_bytes(b"P5 3 1 %d\n" % top + ids.tobytes())
    assert [shade.id for shade in read_mask(tmp_path / "a.pgm").shades] == [0, 1, 2]


@pytest.mark.parametrize(("name", "options"), [("a.avif", {}), ("a.jp2", {"irreversible": True})])
def test_lossy_formats_are_not_trusted_with_ids(tmp_path, name, options):
    Image.fromarray(truth(0, 3)).save(tmp_path / name, **options)
    assert read_mask(tmp_path / name).lossy


def test_postscript_is_not_run_under_any_name(tmp_path):
    Image.fromarray(photo(0)).save(tmp_path / "a.jpg", "EPS")
    with pytest.raises(UserError, match="PostScript"):
        read_photo(tmp_path / "a.jpg")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_a_size_is_read_as_stored_or_as_shown(tmp_path, suffix):
    file = save(tmp_path / f"a{suffix}", photo(0), exif=exif(6))
    assert images.size_of(file) == SIZE
    assert images.size_of(file, exif=True) == read_photo(file).shape[:2] == SIZE[::-1]
