"""Everything that a data folder holds, listed and decoded, on its way to being items."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from segment.core.errors import UserError, require
from segment.core.excerpts import some
from segment.core.installation import DOCS
from segment.core.labels import VOID
from segment.data.audit.stacks import sliced
from segment.data.dataset import Entry
from segment.data.decoding.classes import ClassMap, Decoder, map_classes
from segment.data.decoding.encoding import Encoding, choose_encoding
from segment.data.decoding.masks import MaskValue
from segment.data.decoding.survey import PairInfo, survey
from segment.data.findings import Findings
from segment.data.layouts import Listing, Pair
from segment.data.layouts.detection import list_data
from segment.data.layouts.split_lists import VOC_LISTS, Plan, plan_splits
from segment.data.settings import Settings


@dataclass(frozen=True)
class Contents:
    settings: Settings
    findings: Findings
    listing: Listing
    plan: Plan
    in_use: set[str]
    """The names for training and validation. A fault in another pair only leaves that one out."""
    surveyed: list[tuple[Pair, PairInfo]]

    @classmethod
    def read(cls, settings: Settings, findings: Findings) -> Self:
        listing = list_data(settings, findings)
        pairs = sliced(_annotated(listing, settings, findings), settings, findings)
        plan = plan_splits(pairs, settings, findings)
        contents = cls(settings, findings, listing, plan, {*plan.train, *(plan.val or ())}, [])
        faults = {}
        for pair, result in zip(pairs, survey(pairs, settings), strict=True):
            if isinstance(result, UserError):
                faults[pair.name] = str(result)
            else:
                contents.surveyed.append((pair, result))
        contents._report("These pairs cannot be used.", faults)
        require(contents.surveyed, f"{settings.root} holds no pair that can be read.")
        return contents

    @property
    def is_sparse(self) -> bool:
        return self.listing.sparse or self.settings.sparse

    def choose_encoding(self) -> Encoding:
        masks = {
            str(pair.photo if pair.read else pair.mask): info
            for pair, info in self._in_a_split()
            if pair.mask is not None
        }
        require(masks, "The splits hold no mask. Correct data.train_split and data.val_split.")
        return choose_encoding(masks, self.listing, self.settings, self.findings)

    def map_classes(self, encoding: Encoding) -> ClassMap:
        shades = {shade for _, info in self._in_a_split() for shade in info.shades}
        found = {number for number in map(encoding.id_of, shades) if number is not None}
        return map_classes(found, encoding, self.listing, self.settings, self.findings)

    def decoded(self, decoder: Decoder | None = None) -> Decoded:
        """By default the encoding and the classes are those that the data suggests."""
        if decoder is None:
            encoding = self.choose_encoding()
            decoder = Decoder(encoding, self.map_classes(encoding))
        return Decoded(self, decoder, self._entries(decoder))

    def _entries(self, decoder: Decoder) -> dict[str, Entry]:
        """Without those that hold an unknown colour or id, or show no class that is kept."""
        shades = {shade for _, info in self.surveyed for shade in info.shades}
        index = {shade: decoder.index_of(shade) for shade in shades}
        nothing = {decoder.classes.background, VOID}
        entries, faults = {}, {}
        for pair, info in self.surveyed:
            indices = [index[shade] for shade in info.shades] or [decoder.classes.background]
            if None in indices:
                faults[pair.name] = _unknown_shades(pair, info, decoder)
            elif isinstance(pair.part, tuple) and set(indices) == {VOID}:
                continue  # a block of a scene with nothing to learn from
            elif not (self.settings.keep and info.shades and nothing.issuperset(indices)):
                classes = bytes(indices)  # type: ignore[arg-type]
                digest = f"{info.mask_digest}{zlib.crc32(classes):08x}"
                entries[pair.name] = Entry(
                    pair.name, info.size, info.photo_digest, digest, pair, info, classes
                )
        self._report(_UNKNOWN[decoder.encoding.kind == "colours"], faults)
        return entries

    def _in_a_split(self) -> Iterator[tuple[Pair, PairInfo]]:
        names = self.in_use.union(*self.plan.others.values())
        return ((pair, info) for pair, info in self.surveyed if pair.name in names)

    def _report(self, message: str, faults: dict[str, str]) -> None:
        self.findings.error(message, (faults[name] for name in faults if name in self.in_use))
        self.findings.warn(
            f"{message} They are outside training and validation, and are left out.",
            (faults[name] for name in faults if name not in self.in_use),
        )


class Decoded(NamedTuple):
    contents: Contents
    decoder: Decoder
    entries: dict[str, Entry]


_UNKNOWN = {
    True: "These masks hold colours that the table lacks. Add them to data.colours and "
    "data.classes, or to the class file; if edges are blended, export without anti-aliasing.",
    False: "These masks hold ids that have no name. If one is void, give data.ignore_index=ID; "
    "otherwise name every id in data.classes, background too, or merge them with data.map.",
}


def _annotated(listing: Listing, settings: Settings, findings: Findings) -> list[Pair]:
    pairs = [pair for pair in listing.pairs if pair.mask is not None]
    # VOC keeps the photos of all its tasks in one folder, and its lists say which are meant.
    if not settings.negatives and not (settings.root / VOC_LISTS).is_dir():
        advice = "If they show only background, give data.negatives=true."
        if listing.sparse or settings.sparse:
            advice = "To learn from them too, give their folder as data.unlabelled."
        bare = (Path(pair.photo) for pair in listing.pairs if pair.mask is None)
        unlabelled = settings.unlabelled and settings.root / settings.unlabelled
        findings.warn(
            f"These photos have no mask or annotation, and are left out. {advice}",
            (str(photo) for photo in bare if not (unlabelled and photo.is_relative_to(unlabelled))),
        )
    require(
        pairs,
        f"No photo under {settings.root} has a mask of the same name, or an annotation. Name the "
        f"folders with data.images and data.masks; {DOCS / 'layouts.md'} shows each layout.",
    )
    return listing.pairs if settings.negatives else pairs


def _unknown_shades(pair: Pair, info: PairInfo, decoder: Decoder) -> str:
    def describe(shade: MaskValue) -> str:
        number = decoder.encoding.id_of(shade)
        return f"colour {shade.colour}" if number is None else f"id {number}"

    if pair.mask is None:
        return f"{pair.photo}: a negative, but no class is the background"
    unknown = (
        f"{describe(shade)} in {count} pixels"
        for count, shade in sorted(zip(info.counts, info.shades, strict=True), key=lambda c: -c[0])
        if decoder.index_of(shade) is None
    )
    return f"{pair.mask}: {some(unknown, 5)}"
