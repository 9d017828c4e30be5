"""Reading photos: the one reader of every command."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from math import gcd
from os.path import splitext
from pathlib import Path
from threading import Lock

import cv2
import numpy as np
from PIL import ExifTags, Image

from segment.core.bands import Bands, Raster
from segment.core.errors import UserError, require
from segment.core.excerpts import some
from segment.core.scenes import Window, open_scene, raster_of, read_window
from segment.core.volumes import VOLUME_SUFFIXES, Volume, open_volume

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo")
PHOTO_SUFFIXES = frozenset(
    {*JPEG_SUFFIXES, ".png", ".apng", ".bmp", ".dib", ".tif", ".tiff", ".webp", ".gif", ".avif"}
    | {".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".ppm", ".pgm", ".pbm", ".pnm"}
    | {".tga", ".pcx", ".qoi", ".sgi"}
)
_IMAGE_SUFFIXES = (*PHOTO_SUFFIXES, *VOLUME_SUFFIXES)
MAX_PIXELS = 20_000 * 20_000
_BAND = 1024
UPRIGHT = 1
"""The EXIF orientation of a photo that is stored as it is shown."""
_one_stack_at_a_time = Lock()

type Part = int | Window | None
"""Of a file: a slice, a window, or all."""


def is_image(name: str) -> bool:
    return name.lower().endswith(_IMAGE_SUFFIXES)


def stem_of(name: str) -> str:
    return name[:-7] if name.lower().endswith(".nii.gz") else splitext(name)[0]  # noqa: PTH122


@contextmanager
def open_image(path: Path | str) -> Generator[Image.Image]:
    """Pillow's `open`, where a file that is damaged or too large raises a UserError."""
    with _reading(path), Image.open(path) as image:
        # Pillow goes by content, and would hand this one to Ghostscript.
        require(image.format != "EPS", f"{path} is PostScript. Convert it to PNG.")
        require_readable_size(path, image.height, image.width)
        yield image


@contextmanager
def _reading(path: object) -> Generator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise UserError(
            f"{path} is past Pillow's limit. To read it, set PIL.Image.MAX_IMAGE_PIXELS = None."
        ) from error
    except UserError, MemoryError:
        raise
    except Exception as error:  # each library has errors of its own
        cause = getattr(error, "strerror", None) or str(error).removesuffix(f" {str(path)!r}")
        raise UserError(f"Cannot read {path}: {cause}. Replace or remove it.") from error


def require_readable_size(source: Path | str, height: int, width: int) -> None:
    require(
        height * width <= MAX_PIXELS,
        f"{source} is {width}x{height}, past the limit of {MAX_PIXELS:,} pixels an image. "
        "Cut it into parts, or save it as a GeoTIFF, which is read in windows.",
    )


def draft(image: Image.Image, most: int) -> int:
    """Let a freshly opened JPEG decode up to `most` times smaller, and say by how much it will.

    The factor divides both sides, or the photo would shift against its mask.
    """
    width, height = image.size
    step = gcd(width, height, 8)
    while step > max(1, most):
        step //= 2
    image.draft(None, (width // step, height // step))
    return width // image.width


def is_lossy(image: Image.Image) -> bool:
    """Whether a freshly opened file's compression changes values, which spoils a mask's ids."""
    if image.format == "JPEG2000":
        with Path(image.filename).open("rb") as file:  # type: ignore[attr-defined]
            head = file.read(2**20)
        coding_style = head.find(b"\xff\x52", head.find(b"\xff\x4f\xff\x51"))
        return head[coding_style + 13 : coding_style + 14] == b"\0"  # the irreversible wavelet
    if image.format == "WEBP":
        with Path(image.filename).open("rb") as file:  # type: ignore[attr-defined]
            return b"VP8L" not in file.read(2**16)
    return image.format in ("JPEG", "MPO", "AVIF")


def stored_levels(image: Image.Image) -> np.ndarray:
    """The numbers in a freshly opened grey file. Pillow stretches a PGM to 8 or 16 bits."""
    is_stretched = image.format == "PPM" and image.tile[0].codec_name != "raw"  # type: ignore[attr-defined]
    if not is_stretched:
        return np.asarray(image)
    top = image.tile[0].args[-1]  # type: ignore[attr-defined]
    return np.rint(np.asarray(image) * (top / (255 if top < 256 else 65535))).astype(np.int32)


def deep_colour(image: Image.Image) -> np.ndarray | None:
    """The channels of a freshly opened 16-bit colour file, of which Pillow keeps only 8 bits."""
    tiles, file = getattr(image, "tile", None), getattr(image, "filename", None)
    if not (image.mode in ("RGB", "RGBA") and file and tiles):
        return None
    details = tiles[0].args
    is_deep = image.format == "PNG" and ";16" in str(details)
    if not (is_deep or (image.format == "PPM" and details[-1] == 65535)):
        return None
    image.load()  # OpenCV would not say what is wrong with a damaged file
    channels = cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_UNCHANGED)
    return cv2.cvtColor(channels, cv2.COLOR_BGR2RGB)  # type: ignore[arg-type]


def stored_pixels(image: Image.Image) -> np.ndarray:
    """The photo as it is stored: 8-bit RGB, or the grey or RGB levels of a deeper file."""
    if (deep := deep_colour(image)) is not None:
        return deep
    if image.mode == "F":
        return np.array(image)
    if image.mode.startswith("I"):
        return np.array(image).astype(np.int32 if image.mode == "I" else np.uint16, copy=False)
    if image.height <= _BAND:
        return np.array(_as_rgb(image))
    # Pillow makes several copies on the way to an array, so a large photo goes band by band.
    image.load()
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, _BAND):
        band = image.crop((0, top, image.width, min(top + _BAND, image.height)))
        pixels[top : top + _BAND] = np.asarray(_as_rgb(band))
    return pixels


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, once the pixels are read (Pillow turns a TIFF as it loads it)."""
    tag = image.getexif().get(ExifTags.Base.Orientation)
    return tag if isinstance(tag, int) and 1 <= tag <= 8 else UPRIGHT


def turn(pixels: np.ndarray, exif_orientation: int) -> np.ndarray:
    """Stored pixels as viewers show them."""
    if exif_orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    rows = -1 if exif_orientation in (3, 4, 7, 8) else 1
    columns = -1 if exif_orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(pixels[::rows, ::columns])


def header_of(path: Path | str) -> Volume | None:
    """Of a file that may have pages, bands or a georeference. None for an ordinary photo."""
    with _reading(path):
        return open_volume(path)


def pages_of(path: Path | str) -> int:
    return volume.shape[0] if (volume := header_of(path)) else 1


def size_of(path: Path | str, exif: bool = False) -> tuple[int, int]:
    """Without decoding: as stored, or with `exif` as viewers show it."""
    if volume := header_of(path):
        size, tag = (volume.shape[1], volume.shape[2]), volume.orientation if exif else UPRIGHT
    else:
        with open_image(path) as image:
            size = image.height, image.width  # of a TIFF, Pillow has turned them already
            tag = orientation(image) if exif and image.format != "TIFF" else UPRIGHT
    return size[::-1] if tag >= 5 else size


def read_plane(path: Path | str, volume: Volume, page: int | None) -> np.ndarray:
    """HxWxB stored values of one `page`, or with all the pages as bands."""
    require_readable_size(path, *volume.shape[1:3])
    with _reading(path):
        if page is None:
            return volume.load().transpose(1, 2, 0, 3).reshape(*volume.shape[1:3], -1)
        with _one_stack_at_a_time:
            return _stack(path, Path(path).stat().st_mtime_ns)[page]


def read_raster(path: Path | str, part: Part = None, shrink: int = 1) -> Raster:
    """As stored, and so not turned upright. A JPEG may come up to `shrink` times smaller."""
    if isinstance(part, tuple):
        with open_scene(path) as scene:
            return read_window(scene, part)
    if volume := header_of(path):
        pixels = read_plane(path, volume, part)
        raster = raster_of(pixels, volume.nodata, volume.alpha, mapped=volume.georeferenced)
        return raster._replace(orientation=volume.orientation)
    with open_image(path) as image:
        if shrink > 1:
            draft(image, shrink)
        return raster_of_picture(image)


def read_bands(files: Sequence[Path | str], part: Part = None) -> Raster:
    """One image from a file for each band."""
    planes = [read_raster(file, part).pixels[..., :1] for file in files]
    require(len({plane.shape for plane in planes}) == 1, f"{some(files)} differ in size.")
    return Raster(np.dstack(planes))


def raster_of_picture(image: Image.Image) -> Raster:
    pixels = stored_pixels(image)
    raster = Raster(pixels) if pixels.dtype == np.uint8 else raster_of(np.atleast_3d(pixels))
    return raster._replace(orientation=orientation(image))


def upright(raster: Raster, exif_orientation: int | None = None) -> Raster:
    tag = exif_orientation or raster.orientation
    nodata = None if raster.nodata is None else turn(raster.nodata, tag)
    return Raster(turn(raster.pixels, tag), nodata, raster.alpha)


def read_photo(path: Path | str, shrink: int = 1) -> np.ndarray:
    """Upright and of 8 bits. A deeper file is scaled by its own range."""
    raster = upright(read_raster(path, shrink=shrink))
    return Bands(raster.pixels.shape[2] - raster.alpha)(raster)


@lru_cache(3)
def _stack(path: Path | str, modified: int) -> np.ndarray:
    """Its slices are read one after another, and most formats decode only as a whole."""
    volume = open_volume(path)
    assert volume
    return volume.load()


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "P":
        image = image.convert("RGBA")  # straight to RGB, Pillow warns of lost transparency
    return image if image.mode == "RGB" else image.convert("RGB")
