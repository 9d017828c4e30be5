"""A data set as the rest of the program sees it, whatever its layout on disk."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from functools import cached_property
from math import prod, sqrt
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segment.core.bands import Bands
from segment.core.errors import UserError, choices, require
from segment.core.files import write_text
from segment.core.geometry import Size, resize_mask, resize_photo, snap
from segment.core.images import open_image, upright
from segment.core.labels import VOID, Labels
from segment.data.decoding.classes import Decoder
from segment.data.decoding.survey import PairInfo, load_mask, load_photo
from segment.data.findings import Findings
from segment.data.layouts import Pair
from segment.data.layouts.split_lists import UNKNOWN_IDS, Catalogue, find_list
from segment.data.layouts.tree import SPLITS
from segment.data.likeness.copies import fingerprints, stacked
from segment.data.many_files import Map, map_for
from segment.data.record import PairDigest, Record
from segment.data.settings import Settings

LEFT_OUT = "left_out"
"""The split of the training photos that would give away one for validation or testing."""
UNLABELLED_SPLIT = "unlabelled"
MASKS_MEASURED, _MEASURED_SIDE = 24, 1200


class Sample(NamedTuple):
    image: np.ndarray
    """HxWxC uint8: RGB, or the bands in use."""
    mask: np.ndarray
    """HxW uint8 class indices, with VOID where nothing is labelled."""


@dataclass(frozen=True, slots=True)
class Item:
    """One audited photo and its mask."""

    name: str
    """Unique in the data set, and what a split list calls it."""
    size: Size
    photo_digest: str
    mask_digest: str
    """Changes with the file, and with the classes that it is read as."""

    def area(self) -> int:
        return prod(self.size)


@dataclass(frozen=True, slots=True)
class Entry(Item):
    """An item with all that the audit learnt of it, for this package's own use."""

    pair: Pair = field(compare=False, repr=False)
    info: PairInfo = field(compare=False, repr=False)
    classes: bytes = field(compare=False, repr=False)
    """The class index, or VOID, of each of the mask's shades."""
    filling: Path | None = field(default=None, compare=False, repr=False)
    """A teacher's class indices, for where the mask is void."""


type Splits = dict[str, list[Entry]]


def histogram_of(entries: Sequence[Entry]) -> np.ndarray:
    """How many of their pixels hold each of the 256 values of a mask."""
    classes = np.frombuffer(b"".join(entry.classes for entry in entries), np.uint8)
    counts = [count for entry in entries for count in entry.info.counts or [entry.area()]]
    return np.bincount(classes, counts, VOID + 1).astype(np.int64)


def filled(mask: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """With a model's `guesses`, of any size, where it is void."""
    return np.where(mask == VOID, resize_mask(guesses, mask.shape[:2]), mask)


def digests_of(entries: Sequence[Entry]) -> tuple[PairDigest, ...]:
    prints = fingerprints(stacked([entry.info.thumbnail for entry in entries]))
    return tuple(
        PairDigest(entry.photo_digest, entry.info.mask_digest, bits.tobytes().hex())
        for entry, bits in zip(entries, prints, strict=True)
    )


@dataclass(frozen=True)
class Dataset:
    sides: Splits
    """Always `train` and `val`, and whatever other splits the data has."""
    bands: Bands
    entries: dict[str, Entry]
    """By name, and also those that are in no split."""
    decoder: Decoder
    settings: Settings
    config: dict[str, Any]
    """The `data` config, with the root that it came to."""
    ancestors: tuple[PairDigest, ...] = ()
    """The photos that earlier models in this line trained on."""
    sparse: bool = False
    """Whether the labels are clicks, scribbles or samples."""

    def __getstate__(self) -> dict[str, Any]:
        """Each loader worker gets a copy, and needs none of what is cached here."""
        return {key.name: getattr(self, key.name) for key in fields(self)}

    @property
    def labels(self) -> Labels:
        return self.decoder.classes.labels

    @cached_property
    def splits(self) -> dict[str, list[Item]]:
        return {split: list(entries) for split, entries in self.sides.items()}

    @property
    def is_scene(self) -> bool:
        return any(isinstance(entry.pair.part, tuple) for entry in self.sides["train"][:1])

    def in_use(self) -> list[Entry]:
        """Those that were given for training and validation, each once."""
        given = self.sides["train"] + self.sides["val"] + self.sides.get(LEFT_OUT, [])
        return list(dict.fromkeys(given))

    def mapping(self) -> AbstractContextManager[Map]:
        """A `map` for work that reads the items."""
        return map_for([entry.pair.photo for entry in self.entries.values()])

    def read(self, item: Item, size: Size | None = None) -> Sample:
        """At its own size, or resized to `size`, for which a large JPEG is decoded only in part."""
        entry, size = self.entries[item.name], size or item.size
        shrink = min(item.size[0] // size[0], item.size[1] // size[1])
        raster = upright(load_photo(entry.pair, shrink), entry.info.orientation)
        height, width = raster.pixels.shape[:2]
        step = item.size[0] // height
        _require_unchanged(entry, (step * height, step * width) == item.size)
        image = resize_photo(self.bands(raster, entry.pair.photo), size)
        mask = self._mask(entry, size, raster.nodata)
        if entry.filling:
            with open_image(entry.filling) as filling:
                mask = filled(mask, np.asarray(filling))
        return Sample(image, mask)

    def read_mask(self, item: Item, size: Size) -> np.ndarray:
        entry = self.entries[item.name]
        return (
            self.read(item, size).mask if entry.info.has_nodata else self._mask(entry, size, None)
        )

    def _mask(self, entry: Entry, size: Size, nodata: np.ndarray | None) -> np.ndarray:
        if entry.pair.mask is None:
            return np.full(size, entry.classes[0], np.uint8)
        mask = load_mask(entry.pair, self.settings.exif).void_where(nodata)
        _require_unchanged(entry, (*mask.shades, mask.size) == (*entry.info.shades, entry.size))
        return resize_mask(mask.paint(list(entry.classes)), size)

    @cached_property
    def measured_masks(self) -> dict[Item, np.ndarray]:
        """A few training masks, none of them large, from which automatic settings are chosen."""
        items = self.splits["train"]
        chosen = items[:: max(1, -(-len(items) // MASKS_MEASURED))]

        def read(item: Item) -> np.ndarray:
            scale = min(1, _MEASURED_SIDE / sqrt(item.area()))
            return self.read_mask(item, snap((item.size[0] * scale, item.size[1] * scale), 1))

        with self.mapping() as map_items:
            return dict(zip(chosen, map_items(read, chosen), strict=True))

    def pixels(self, split: str) -> np.ndarray:
        """How many pixels each class has in `split`."""
        return histogram_of(self.sides[split])[: len(self.labels)]

    def items(self, split: Path | str) -> list[Item]:
        """The items of a named split, of `all`, or of a list file."""
        source = str(split)
        named: dict[str, list[Item]] = {"all": list(self.entries.values()), **self.splits}
        items = named.get(SPLITS.get(source, source))
        if items is None:
            items = self._listed(source, valid=[name for name in named if named[name]])
        require(items, f"split={split} holds no images. With split=all, every image is used.")
        return items

    def write_lists(self, folder: Path) -> None:
        for split in ("train", "val"):
            write_text(folder / f"{split}.txt", "".join(f"{i.name}\n" for i in self.splits[split]))

    def record(self) -> dict[str, Any]:
        """What a model card keeps, to find this data again and to tell what has changed."""
        train, val, left_out = (
            digests_of(self.sides.get(s, [])) for s in ("train", "val", LEFT_OUT)
        )
        encoding = self.decoder.encoding
        seen = tuple(
            dict.fromkeys(self.ancestors + digests_of(self.sides.get(UNLABELLED_SPLIT, [])))
        )
        return Record(self.config, encoding, train, val, seen, left_out).to_json()

    def _listed(self, source: str, valid: list[str]) -> list[Item]:
        file = find_list(source, self.settings.root)
        if file is None:
            raise UserError(
                f"split={source} is neither a split nor a list file. {choices(source, valid)}"
            )
        names, unknown = Catalogue([e.pair for e in self.entries.values()]).read_list(file)
        findings = Findings()
        findings.error(UNKNOWN_IDS, unknown)
        findings.raise_errors()
        return [self.entries[name] for name in names]


def _require_unchanged(entry: Entry, unchanged: bool) -> None:
    require(
        unchanged,
        f"{entry.pair.photo} or its mask changed after the data was checked. Start again.",
    )
