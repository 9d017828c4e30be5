"""Everything that a data folder holds, listed and decoded, on its way to being items."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segment.core.bands import Bands, usual_range
from segment.core.errors import UserError, require
from segment.core.excerpts import some
from segment.core.images import header_of, pages_of
from segment.core.installation import DOCS
from segment.core.labels import VOID
from segment.data.audit.survey import PairInfo, survey
from segment.data.dataset import Decoder, Entry
from segment.data.decoding.classes import ClassMap, map_classes
from segment.data.decoding.encoding import Encoding, choose_encoding
from segment.data.decoding.masks import MaskValue
from segment.data.findings import Findings, Refusal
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
    surveyed: list[tuple[Pair, PairInfo]]

    @classmethod
    def read(cls, settings: Settings, findings: Findings) -> Self:
        listing = list_data(settings, findings)
        pairs = _sliced(_marked(_annotated(listing, settings, findings)), findings)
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

    def entries(self, decoder: Decoder) -> dict[str, Entry]:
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

    def bands(self, training: Sequence[Entry]) -> Bands:
        """Their count and choice, and for deep images a scale from the `training` ones."""
        settings = self.settings
        counts = Counter(info.bands - info.alpha for _, info in self.surveyed)
        # Where a fourth band is infrared in some tiles, it is no transparency in the blank ones.
        options = [
            Bands(count) for count in sorted(counts, key=lambda count: (-counts[count], -count))
        ]
        bands = max(options, key=lambda o: sum(o.fits(f.bands, f.alpha) for _, f in self.surveyed))
        bands = Bands(
            3 if bands.count == 1 and 3 in counts else bands.count, (*(settings.bands or ()),)
        )
        bands = replace(bands, separate=any(pair.bands for pair, _ in self.surveyed))
        self.require_bands(bands)
        require(
            max(bands.chosen, default=0) <= bands.count,
            f"data.bands={settings.bands} is not valid: the images have {bands.count} bands.",
        )
        deep = [entry.info.ranges for entry in training if any(entry.info.ranges)]
        if not deep:
            return bands
        used = np.array(bands.chosen or range(1, bands.count + 1)) - 1
        lows, highs = np.array([np.array(ranges)[used % len(ranges)] for ranges in deep]).T
        # A few odd images must not set the scale for all.
        black = np.quantile(lows, 0.1, axis=1, method="higher")
        white = np.quantile(highs, 0.9, axis=1, method="lower")
        white = np.where(white > black, white, np.maximum(highs.max(axis=1), black + 1))
        if any(not entry.info.ranges for entry in training):  # they must match the 8-bit ones
            black, white = map(np.array, usual_range(lows.min(), highs.max()))
        if settings.white != "auto":
            black, white = np.zeros_like(black), np.full(len(white), settings.white)
        if settings.black != "auto":
            black = np.full(len(black), settings.black)
        require((black < white).all(), "data.black must lie below data.white.")
        return replace(bands, black=(*black.tolist(),), white=(*white.tolist(),))

    def require_bands(self, bands: Bands) -> None:
        faults = {
            pair.name: f"{pair.photo}: {info.bands} bands"
            for pair, info in self.surveyed
            if not bands.fits(info.bands, info.alpha)
        }
        if faults:
            raise Refusal(f"These images lack the usual {bands.count} bands.", faults.values())

    def _in_a_split(self) -> Iterator[tuple[Pair, PairInfo]]:
        names = self.in_use.union(*self.plan.others.values())
        return ((pair, info) for pair, info in self.surveyed if pair.name in names)

    def _report(self, message: str, faults: dict[str, str]) -> None:
        self.findings.error(message, (faults[name] for name in faults if name in self.in_use))
        self.findings.warn(
            f"{message} They are outside training and validation, and are left out.",
            (faults[name] for name in faults if name not in self.in_use),
        )


_RUNS_OF_A_LONE_STACK = 5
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
        f"folders with data.images and data.masks; {DOCS / 'layouts.md'} shows each layout.",
    )
    return listing.pairs if settings.negatives else pairs


def _marked(pairs: list[Pair]) -> list[Pair]:
    """With the predictions known that are stacks or scenes, which the survey sees only in parts."""
    predicted = set()
    for file in {pair.mask for pair in pairs if pair.mask}:
        with suppress(UserError):  # the survey reports it
            if (volume := header_of(file)) and volume.is_prediction():
                predicted.add(file)
    return [pair._replace(predicted=True) if pair.mask in predicted else pair for pair in pairs]


def _sliced(pairs: list[Pair], findings: Findings) -> list[Pair]:
    """A photo's pages are slices if its mask has as many. Otherwise they are its bands."""
    stacks = {}
    for pair in pairs:
        with suppress(UserError):  # the survey reports it
            is_plain = pair.mask is not None and pair.part is None and not pair.read
            if is_plain and 1 < pages_of(pair.photo) == (pages := pages_of(str(pair.mask))):
                stacks[pair.name] = pages
    runs = _RUNS_OF_A_LONE_STACK if len(pairs) == 1 else 1
    if stacks and runs > 1:
        findings.warn(
            "There is one stack, so some of its slices validate, and the scores say little about "
            "other stacks."
        )

    def slices(pair: Pair, pages: int) -> Iterator[Pair]:
        for page in range(pages):
            group = f"{pair.name}#{page * runs // pages}"
            yield pair._replace(name=f"{pair.name}#{page}", part=page, group=group)

    return [
        part
        for pair in pairs
        for part in (slices(pair, stacks[pair.name]) if pair.name in stacks else [pair])
    ]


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
