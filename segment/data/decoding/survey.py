"""Decoding every pair once, for the few facts that the rest of the audit needs."""

import hashlib
import pickle
import threading
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from math import prod, sqrt
from pathlib import Path
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from segment.core.bands import Raster
from segment.core.errors import UserError, require
from segment.core.geometry import Size
from segment.core.images import UPRIGHT, read_bands, read_raster, size_of, upright
from segment.data.decoding.masks import Mask, MaskValue, mask_of_ids, read_mask
from segment.data.layouts import Pair
from segment.data.likeness.copies import thumbnail
from segment.data.many_files import cached_map, map_for, stamp
from segment.data.settings import Settings

NEAR_BLACK, NEAR_WHITE = 24, 231
"""Compression keeps a two-class mask's flat regions outside these levels."""

_RINGING = 64
_LARGE = 40_000_000
_MEASURED, _OUTLIERS = 2**18, 0.0005
_one_large_photo_at_a_time = threading.Lock()


class PairInfo(NamedTuple):
    size: Size
    photo_digest: str
    thumbnail: bytes
    bands: int
    alpha: bool
    ranges: list[list[float]]
    """In an image of more than 8 bits: each band's least and greatest value, but for outliers."""
    has_nodata: bool
    orientation: int
    """The EXIF turn that brings the photo onto its mask."""
    exif_doubt: str | None
    """`stored` if the mask fits only the unturned photo; `both` if it fits either way."""
    mask_digest: str = ""
    shades: tuple[MaskValue, ...] = ()
    counts: tuple[int, ...] = ()
    lossy: bool = False
    solid: bool = False
    """Whether the levels between black and white fill regions, and do not just line edges."""
    predicted: bool = False
    """Whether the labels are a model's, and nobody has changed them."""

    @classmethod
    def from_json(cls, stored: list[Any]) -> Self:
        raw = cls(*stored)
        shades = tuple(_shade(*colour, alpha, entry) for colour, alpha, entry in raw.shades)
        return raw._replace(
            size=(raw.size[0], raw.size[1]),
            thumbnail=b64decode(raw.thumbnail),
            shades=shades,
            counts=(*raw.counts,),
        )

    def to_json(self) -> list[Any]:
        return [b64encode(fact).decode() if isinstance(fact, bytes) else fact for fact in self]


def survey(pairs: Sequence[Pair], settings: Settings) -> Iterator[PairInfo | UserError]:
    def key(pair: Pair) -> object:
        reader = pair.read and hashlib.sha256(pickle.dumps(pair.read)).digest()
        return (
            *map(stamp, (pair.photo, pair.mask, *pair.bands)),
            pair.part,
            pair.predicted,
            reader,
            _code_stamp(pair.read),
            settings.exif,
        )

    def work(pair: Pair) -> list[Any]:
        is_alone = map_jobs is map
        large = not is_alone and pair.part is None and prod(size_of(pair.photo)) > _LARGE
        with _one_large_photo_at_a_time if large else nullcontext():
            return _examine(pair, settings.exif).to_json()

    with map_for([pair.photo for pair in pairs]) as map_jobs:
        title = "Checking the data"
        for result in cached_map(work, pairs, key, map_jobs, root=settings.root, title=title):
            yield result if isinstance(result, UserError) else PairInfo.from_json(result)


def load_photo(pair: Pair, shrink: int = 1) -> Raster:
    if pair.bands:
        return read_bands([pair.photo, *pair.bands], pair.part)
    return read_raster(pair.photo, pair.part, shrink)


def load_mask(pair: Pair, exif: bool) -> Mask:
    assert pair.mask is not None
    if pair.read is None:
        return read_mask(pair.mask, exif, pair.part if isinstance(pair.part, int) else None)
    ids = np.asarray(pair.read(Path(pair.mask)))
    require(
        ids.ndim == 2 and ids.size and ids.dtype.kind in "biu",
        f"{pair.mask} gives {ids.dtype} of shape {ids.shape}, not rows and columns of whole ids.",
    )
    return mask_of_ids(ids)


def _examine(pair: Pair, exif: bool) -> PairInfo:
    raster = load_photo(pair)
    tag, stored = raster.orientation if exif else UPRIGHT, raster.pixels.shape[:2]
    mask = None if pair.mask is None else load_mask(pair, exif)
    tag, doubt = (tag, None) if mask is None else _fit(pair, stored, tag, mask.size)
    pixels, nodata, alpha, _ = raster = upright(raster, tag)
    size, bands = pixels.shape[:2], pixels.shape[2]
    shown = np.ascontiguousarray(pixels[..., : bands - alpha])
    small = thumbnail(shown if nodata is None else shown * ~nodata[..., None])
    measures = bands, alpha, _ranges(raster), nodata is not None
    # Blank slices are in many stacks, and must not make copies of them.
    is_blank = pair.part is not None and not any(small)
    header = (size, Path(pair.photo).name, pair.part) if is_blank else size
    photo = size, _digest(header, shown)[:12], small, *measures, tag, doubt
    if mask is None:
        return PairInfo(*photo)
    mask = mask.void_where(nodata)
    return PairInfo(
        *photo,
        mask_digest=_digest([*map(tuple, mask.shades)], mask.runs, mask.lengths)[:8],
        shades=tuple(mask.shades),
        counts=tuple(mask.counts()),
        lossy=mask.lossy,
        solid=_has_solid_greys(mask),
        predicted=pair.predicted or mask.predicted,
    )


def _ranges(raster: Raster) -> list[list[float]]:
    pixels, nodata = raster[:2]
    if pixels.dtype == np.uint8:
        return []
    step = max(1, round(sqrt(pixels[..., 0].size / _MEASURED)))
    sample = pixels[::step, ::step]
    sample = (
        sample.reshape(-1, pixels.shape[2]) if nodata is None else sample[~nodata[::step, ::step]]
    )
    ends = [_OUTLIERS, 1 - _OUTLIERS]
    return np.quantile(sample, ends, axis=0, method="nearest").T.tolist() if sample.size else [[]]


def _fit(pair: Pair, stored: Size, tag: int, mask: Size) -> tuple[int, str | None]:
    turned = stored[::-1] if tag >= 5 else stored
    require(
        mask in (turned, stored),
        f"{pair.photo} is {turned[1]}x{turned[0]}, but its mask in {pair.mask} is "
        f"{mask[1]}x{mask[0]}. Export both at one size.",
    )
    if tag == UPRIGHT or mask != stored:
        return tag, None
    return (tag, "both") if mask == turned else (UPRIGHT, "stored")


def _has_solid_greys(mask: Mask) -> bool:
    shift = 8 if max(shade.level for shade in mask.shades) > 255 else 0
    values = [min(max(shade.level >> shift, 0), 255) for shade in mask.shades]
    if not mask.lossy and not any(NEAR_BLACK <= value <= NEAR_WHITE for value in values):
        return False
    levels = mask.paint(values)
    margin = _RINGING if mask.lossy else NEAR_BLACK
    greys = (levels >= margin) & (levels <= 255 - margin)
    flat = _spread(levels, 5) <= NEAR_BLACK if mask.lossy else _spread(levels, 3) == 0
    if np.count_nonzero(greys & flat) > 0.1 * np.count_nonzero(greys):
        return True
    # Small ids look like noise, but noise is never level across several JPEG blocks.
    level = levels[_spread(levels, 11) == 0] if mask.lossy else levels[:0]
    ids = np.count_nonzero((level > 0) & (level <= NEAR_WHITE))
    return bool(ids > 0.02 * level.size or np.count_nonzero((level > 3) & (level <= NEAR_WHITE)))


def _spread(levels: np.ndarray, window: int) -> np.ndarray:
    return cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((window, window), np.uint8))


def _digest(header: object, *arrays: np.ndarray) -> str:
    hashed = hashlib.sha256(repr(header).encode())
    for array in arrays:
        hashed.update(array.data)
    return hashed.hexdigest()


def _code_stamp(reader: Any) -> object:
    """Editing a layout's reader must not leave its earlier results standing."""
    code = getattr(getattr(reader, "func", reader), "__code__", None)
    return code and stamp(code.co_filename)


@cache
def _shade(red: int, green: int, blue: int, alpha: int, entry: int | None) -> MaskValue:
    """One object for all the masks that hold this shade."""
    return MaskValue((red, green, blue), alpha, entry)
