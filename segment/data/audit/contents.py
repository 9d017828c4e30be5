"""Everything that a data folder holds, listed and decoded, on its way to being items."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import Self

from segment.core.errors import UserError, require
from segment.core.excerpts import some
from segment.core.images import white_level
from segment.core.installation import DOCS
from segment.core.labels import VOID
from segment.data.audit.survey import Facts, survey
from segment.data.dataset import Decoder, Entry
from segment.data.decoding.classes import ClassMap, map_classes
from segment.data.decoding.encoding import Encoding, choose_encoding
from segment.data.decoding.masks import Shade
from segment.data.findings import Findings
from segment.data.layouts import Listing, Pair
from segment.data.layouts.detection import list_data
from segment.data.settings import Settings
from segment.data.splits.split_lists import VOC_LISTS, Plan, plan_splits


@dataclass(frozen=True)
class Contents:
    settings: Settings
    findings: Findings
    listing: Listing
    plan: Plan
    in_use: set[str]
    """The names for training and validation. A fault in another pair only leaves that one out."""
    surveyed: list[tuple[Pair, Facts]]

    @classmethod
    def read(cls, settings: Settings, findings: Findings) -> Self:
        listing = list_data(settings, findings)
        pairs = _annotated(listing, settings, findings)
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

    def choose_encoding(self) -> Encoding:
        masks = {
            str(pair.photo if pair.read else pair.mask): facts
            for pair, facts in self._in_a_split()
            if pair.mask is not None
        }
        require(masks, "The splits hold no mask. Correct data.train_split and data.val_split.")
        return choose_encoding(masks, self.listing, self.settings, self.findings)

    def map_classes(self, encoding: Encoding) -> ClassMap:
        shades = {shade for _, facts in self._in_a_split() for shade in facts.shades}
        found = {number for number in map(encoding.id_of, shades) if number is not None}
        return map_classes(found, encoding, self.listing, self.settings, self.findings)

    def entries(self, decoder: Decoder) -> dict[str, Entry]:
        """Without those that hold an unknown colour or id, or show no class that is kept."""
        shades = {shade for _, facts in self.surveyed for shade in facts.shades}
        index = {shade: decoder.index_of(shade) for shade in shades}
        nothing = {decoder.classes.background, VOID}
        entries, faults = {}, {}
        for pair, facts in self.surveyed:
            indices = [index[shade] for shade in facts.shades] or [decoder.classes.background]
            if None in indices:
                faults[pair.name] = _unknown_shades(pair, facts, decoder)
            elif not (self.settings.keep and facts.shades and nothing.issuperset(indices)):
                classes = bytes(indices)  # type: ignore[arg-type]
                digest = f"{facts.mask_digest}{zlib.crc32(classes):08x}"
                entries[pair.name] = Entry(
                    pair.name, facts.size, facts.photo_digest, digest, pair, facts, classes
                )
        self._report(_UNKNOWN[decoder.encoding.kind == "colours"], faults)
        return entries

    def white(self) -> int | None:
        """One scale for all the photos of more than 8 bits."""
        if self.settings.white != "auto":
            return self.settings.white
        peaks = [facts.peak for _, facts in self.surveyed if facts.peak is not None]
        if not peaks:
            return None
        white = white_level(max(peaks))
        if median(peaks) < white / 8:
            self.findings.warn(
                f"A few bright photos put white at level {white}, while most stay under "
                f"{median(peaks):g} and will look nearly black. Set the level with data.white."
            )
        return white

    def _in_a_split(self) -> Iterator[tuple[Pair, Facts]]:
        names = self.in_use.union(*self.plan.others.values())
        return ((pair, facts) for pair, facts in self.surveyed if pair.name in names)

    def _report(self, message: str, faults: dict[str, str]) -> None:
        self.findings.error(message, (faults[name] for name in faults if name in self.in_use))
        self.findings.warn(
            f"{message} They are outside training and validation, and are left out.",
            (faults[name] for name in faults if name not in self.in_use),
        )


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
        findings.warn(
            "These photos have no mask or annotation, and are left out. If they show only "
            "background, give data.negatives=true.",
            (str(pair.photo) for pair in listing.pairs if pair.mask is None),
        )
    require(
        pairs,
        f"No photo under {settings.root} has a mask of the same name, or an annotation. Name the "
        f"folders with data.images and data.masks; {DOCS / 'data.md'} shows each layout.",
    )
    return listing.pairs if settings.negatives else pairs


def _unknown_shades(pair: Pair, facts: Facts, decoder: Decoder) -> str:
    def describe(shade: Shade) -> str:
        number = decoder.encoding.id_of(shade)
        return f"colour {shade.colour}" if number is None else f"id {number}"

    if pair.mask is None:
        return f"{pair.photo}: a negative, but no class is the background"
    unknown = (
        f"{describe(shade)} in {count} pixels"
        for count, shade in sorted(
            zip(facts.counts, facts.shades, strict=True), key=lambda c: -c[0]
        )
        if decoder.index_of(shade) is None
    )
    return f"{pair.mask}: {some(unknown, 5)}"
