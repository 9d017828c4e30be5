"""What a set's mask pixels mean: decided once from all its masks, never file by file."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from segment.core.errors import require
from segment.core.excerpts import some
from segment.core.labels import VOID, Colour, voc_colour
from segment.data.decoding.masks import BLACK, OPAQUE, MaskValue
from segment.data.decoding.survey import NEAR_BLACK, NEAR_WHITE, PairInfo
from segment.data.findings import Findings, Refusal
from segment.data.layouts import UNLABELLED, Listing
from segment.data.settings import Settings

_VOC_VOID = voc_colour(VOID)
_MOST_GUESSED_COLOURS = 32


@dataclass(frozen=True)
class Encoding:
    kind: str
    void: int | None = None
    cut: int = 0
    """The least level or alpha that is foreground."""
    table: dict[Colour, int] = field(default_factory=dict)

    def id_of(self, shade: MaskValue) -> int | None:
        """The user's id, UNLABELLED, or None for a shade that has no meaning."""
        if shade.level < 0:
            return UNLABELLED
        if self.kind in ("threshold", "alpha"):
            return int((shade.alpha if self.kind == "alpha" else shade.level) >= self.cut)
        if shade.colour == _VOC_VOID and shade.colour not in self.table and self._by_colour(shade):
            return UNLABELLED
        if self.kind == "colours":
            number = self.table.get(shade.colour)
        else:
            number = shade.grey if self.kind == "greys" else shade.id
        if number is not None and (number < 0 or number == self.void):
            return UNLABELLED
        return int(number != 0) if self.kind == "nonzero" else number

    def _by_colour(self, shade: MaskValue) -> bool:
        return self.kind == "colours" or shade.id is None

    @property
    def two_classes(self) -> bool:
        return self.kind in ("nonzero", "threshold", "alpha")

    def __str__(self) -> str:
        meaning = {
            "ids": "grey levels or palette indices are class ids",
            "greys": "the palettes' grey levels are class ids",
            "colours": f"a table of {len(self.table)} colours gives the classes",
            "nonzero": "0 is background and every non-zero value is foreground",
            "threshold": f"cut at half, so levels from {self.cut} are foreground",
            "alpha": f"the shape is in the alpha channel, from {self.cut}",
        }[self.kind]
        return f"{self.kind} ({meaning}{'' if self.void is None else f'; {self.void} is void'})"

    def to_json(self) -> dict[str, Any]:
        table = [[*colour, number] for colour, number in self.table.items()]
        return {"kind": self.kind, "void": self.void, "cut": self.cut, "table": table}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        table = {(red, green, blue): number for red, green, blue, number in stored["table"]}
        return cls(stored["kind"], stored["void"], stored["cut"], table)


def choose_encoding(
    masks: Mapping[str, PairInfo], listing: Listing, settings: Settings, findings: Findings
) -> Encoding:
    """`masks` are by file name. Where they could mean two things, a UserError names the keys."""
    return _Evidence(masks, listing, settings, findings).encoding()


@dataclass
class _Evidence:
    masks: Mapping[str, PairInfo]
    listing: Listing
    settings: Settings
    findings: Findings

    def __post_init__(self) -> None:
        self.pixels: Counter[MaskValue] = Counter()
        for info in self.masks.values():
            for shade, count in zip(info.shades, info.counts, strict=True):
                if shade.level >= 0:
                    self.pixels[shade] += count
        self.unlabelled = (
            sum(map(sum, (f.counts for f in self.masks.values()))) - self.pixels.total()
        )
        self.shades = set(self.pixels)
        self.colours = {shade.colour for shade in self.shades} - {_VOC_VOID}
        self.peak = max((shade.level for shade in self.shades), default=0)
        self.lossy = [file for file, info in self.masks.items() if info.lossy]
        self.typed_void = (
            None if self.settings.ignore_index == "auto" else self.settings.ignore_index
        )

    def encoding(self) -> Encoding:
        guessing = self.settings.encoding == "auto"
        if self.settings.sparse and not self.listing.sparse and self.pixels:
            return self._scribbles()
        kind = self._kind() if guessing else self.settings.encoding
        if kind == "threshold":
            return Encoding(kind, cut=max(1, (self.peak + 1) // 2))
        if kind == "alpha":
            return Encoding(kind, cut=max(1, (max(s.alpha for s in self.shades) + 1) // 2))
        if kind == "nonzero":
            return Encoding(kind, self.typed_void)
        if self.lossy:
            raise Refusal(_BLURRED, self.lossy)
        if kind == "colours":
            return Encoding(kind, self.typed_void, table=self._table())
        ids = {Encoding(kind).id_of(shade) for shade in self.shades}
        return self._numbers(kind, {i for i in ids if i is not None and i >= 0}, guessing)

    def _scribbles(self) -> Encoding:
        """Most of a scribbled mask is not drawn on, whichever value its tool has for that."""
        if self.lossy:
            raise Refusal(_BLURRED, self.lossy)
        [(blank, _)] = self.pixels.most_common(1)
        if all(shade.id is not None for shade in self.shades):
            untouched: int | None = blank.id if blank.id in (0, VOID, 65535) else 0
            if self.unlabelled > self.pixels[blank]:
                untouched = None  # the files have a void of their own
            return Encoding("ids", untouched if self.typed_void is None else self.typed_void)
        self.colours.discard(blank.colour)
        return Encoding("colours", table=self._table() | {blank.colour: UNLABELLED})

    def _kind(self) -> str:
        if self._shape_is_in_alpha():
            return "alpha"
        if self._is_blurred_two_classes():
            self.findings.warn("The masks are JPEG or soft-edged, so they are cut at half.")
            return "threshold"
        if self._has_stray_pixels():
            self.findings.warn("A few stray pixels are neither 0 nor white, and are cut at half.")
            return "threshold"
        table = set(self.listing.colours.values())
        if table and self.colours <= table:
            self._report_palettes(settled_by="the colour table")
            return "colours"
        if any(shade.id is None for shade in self.shades):
            on_black = BLACK in self.colours and len(self.colours) > 2 and not self.lossy
            return "nonzero" if self.settings.binary and on_black and not table else "colours"
        # Saving ids as GIF renumbers them, and leaves each in the palette as a grey too dark to
        # have been chosen for showing.
        indexed = [shade for shade in self.shades if shade.entry is not None]
        if all(s.grey is not None for s in indexed) and any(
            0 < s.level < NEAR_BLACK for s in indexed
        ):
            return "greys"
        self._report_palettes(settled_by=None)
        return "ids"

    def _shape_is_in_alpha(self) -> bool:
        if all(shade.alpha == OPAQUE for shade in self.shades):
            return False
        densest = max(shade.alpha for shade in self.shades)
        seen = {shade.colour for shade in self.shades if 2 * shade.alpha > densest}
        classes = max(len(self.listing.names), len(self.listing.colours))
        if self.lossy or len(seen) > max(_MOST_GUESSED_COLOURS, classes + 1):
            self.findings.warn(
                "The masks look like cut-out photos, so only their alpha is read. If their colours "
                "are classes, give data.colours."
            )
            return True
        if len(seen) <= 1:
            return True
        both = {MaskValue(BLACK), MaskValue(BLACK, 0)}
        if files := [file for file, info in self.masks.items() if both <= set(info.shades)]:
            raise Refusal(
                "These masks have transparent and also black regions. If the shape is in the alpha "
                "channel give data.encoding=alpha; if both are background, data.encoding=colours.",
                files,
            )
        return False

    def _is_blurred_two_classes(self) -> bool:
        unit = 257 if self.peak > 255 else 1
        levels = {shade.level for shade in self.shades}
        bright = self.peak > NEAR_WHITE * unit
        many = len(levels) >= 5 and sum(level >= 64 * unit for level in levels) >= 4
        if not (bright and (many or self.lossy) and self._has_one_hue()):
            return False
        solid = [file for file, info in self.masks.items() if info.solid]
        named = levels - {VOID} <= self.listing.names.keys()
        greyish = sum(
            any(NEAR_BLACK * unit <= shade.level <= NEAR_WHITE * unit for shade in info.shades)
            for info in self.masks.values()
        )
        if not self.lossy and (named or (solid and 2 * len(solid) >= greyish)):
            return False
        faint = [
            file
            for file, info in self.masks.items()
            if 0 < max(shade.level for shade in info.shades) < NEAR_BLACK and not info.lossy
        ]
        if solid or faint:
            raise Refusal(_BLURRED, solid + faint)
        return True

    def _has_stray_pixels(self) -> bool:
        """In masks of black and white, where they would else pass for the only class."""
        strays = {shade for shade in self.shades if shade.id not in (0, VOID)}
        if not strays or self.typed_void is not None or len(self.listing.names) > 2:
            return False
        files = sum(not strays.isdisjoint(info.shades) for info in self.masks.values())
        white = sum(count for shade, count in self.pixels.items() if shade.id == VOID)
        few = 200 * sum(self.pixels[shade] for shade in strays) < white
        grey = all(shade.grey == shade.id for shade in self.shades)
        return grey and few and files <= max(1, len(self.masks) / 10)

    def _has_one_hue(self) -> bool:
        hues: Counter[tuple[bool, ...]] = Counter()
        for shade, count in self.pixels.items():
            if shade.level >= 100:
                hues[tuple(2 * channel > shade.level for channel in shade.colour)] += count
        return max(hues.values()) >= 0.98 * hues.total()

    def _report_palettes(self, settled_by: str | None) -> None:
        first: dict[int, tuple[Colour, str]] = {}
        clashes = []
        for file, info in self.masks.items():
            for colour, _, entry in info.shades:
                if entry is not None and first.setdefault(entry, (colour, file))[0] != colour:
                    other, where = first[entry]
                    clashes.append(f"{file}: index {entry} is {colour}, but {other} in {where}")
        message = "The masks' palettes disagree between files"
        if settled_by:
            self.findings.warn(f"{message}, so {settled_by} decides.", clashes)
        elif clashes:
            raise Refusal(
                f"{message}. Give data.encoding=ids if the indices are the classes, or "
                "data.encoding=colours if the colours are.",
                clashes,
            )

    def _table(self) -> dict[Colour, int]:
        if given := self.listing.colours:
            table = {colour: number for number, colour in given.items()}
            require(len(table) == len(given), "Two classes have one colour. Correct data.colours.")
            return table
        found, named = sorted(self.colours), len(self.listing.names)
        if BLACK in found and len(found) == 2 and named <= 2:
            return {BLACK: 0, found[1]: 1}
        voc = {voc_colour(number): number for number in range(named or 21)}
        known = sum(count for shade, count in self.pixels.items() if shade.colour in voc)
        strays = self.colours - voc.keys()
        if not strays or (named and len(strays) < len(found) / 2 and known):
            return voc
        require(
            not named and not self.settings.binary and len(found) <= _MOST_GUESSED_COLOURS,
            f"The masks hold the colours {some(map(list, found))}, and no table says which class "
            "each is. Give data.colours=[[r,g,b],...] in the order of the classes, or a "
            "labelmap.txt. If the edges are blended, export the masks without anti-aliasing.",
        )
        self.findings.warn(
            f"No colour table is given, so each of the {len(found)} colours found is a class. "
            "Name them with data.colours and data.classes."
        )
        return {colour: number for number, colour in enumerate(found)}

    def _numbers(self, kind: str, ids: set[int], guessing: bool) -> Encoding:
        top = 65535 if max(ids, default=0) > 255 else 255
        names, void = self.listing.names, self.typed_void
        if guessing and ids - {void} == {0, top} and len(names) <= 2 and top not in names:
            mapped = self.settings.map or {}
            if "0" not in mapped and str(top) not in mapped:
                return Encoding("nonzero", void)
        if self.settings.ignore_index == "auto" and self._top_is_void(kind, ids, top):
            void = top
        return Encoding(kind, void)

    def _top_is_void(self, kind: str, ids: set[int], top: int) -> bool:
        names, mapped = self.listing.names, self.settings.map or {}
        if top not in ids:
            return top not in names and top == VOID
        if top in names or str(top) in mapped or (top - 1 in ids and self.settings.binary):
            return False
        others = ids - {0, top}
        if others and min(others) >= NEAR_BLACK and not others <= names.keys():
            # Levels spread out to be seen: white is likely one more of them.
            require(
                len(names) == len(ids) or mapped,
                f"The masks hold regions of the levels {some(sorted(ids))}, which is ambiguous. "
                f"Give data.ignore_index={top} or data.ignore_index={min(others)} if that level is "
                "void, data.ignore_index=null if each is a class, or data.encoding=threshold to "
                "cut at half.",
            )
            return False
        if others == {1}:
            self._refuse_mixed_foregrounds(Encoding(kind), top)
        return True

    def _refuse_mixed_foregrounds(self, plain: Encoding, top: int) -> None:
        held = {file: set(map(plain.id_of, info.shades)) for file, info in self.masks.items()}
        if not any({1, top} <= ids for ids in held.values()):
            example = next(file for file, ids in held.items() if 1 in ids)
            raise Refusal(
                f"Some masks hold 0 and 1, as {example} does, and those below hold 0 and {top}, "
                "which is ambiguous. Give data.encoding=nonzero if both are foreground, or "
                f"data.ignore_index={top} if {top} is void.",
                [file for file, ids in held.items() if top in ids],
            )


_BLURRED = (
    "These masks are JPEG or soft-edged, and the set holds more than black and white. Blurring "
    "mixes classes beyond repair, so export the masks as PNG with hard edges. If there are only "
    "two classes, data.encoding=threshold cuts at half, and data.encoding=nonzero above 0."
)
