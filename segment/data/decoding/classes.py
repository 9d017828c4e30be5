"""From the user's ids to the network's classes: names, `map`, `keep` and `binary`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

from segment.core.errors import choices, require
from segment.core.excerpts import some
from segment.core.labels import VOID, Labels
from segment.data.decoding.encoding import Encoding
from segment.data.decoding.masks import MaskValue
from segment.data.findings import Findings
from segment.data.layouts import UNLABELLED, Listing, is_background
from segment.data.settings import Settings

_TWO_NAMES = ("background", "foreground")


@dataclass(frozen=True)
class ClassMap:
    labels: Labels
    index: dict[int, int]
    """From each of the user's ids to a class index or VOID."""
    background: int | None
    """The class index of a photo that shows nothing."""
    strangers: tuple[str, ...] = ()
    """What `data.map` moves and this set lacks. Another that is joined to it may have it."""

    def renumbered(self, labels: Labels, places: dict[int, int]) -> Self:
        """The same ids in other `labels`; `places` leads from our class indices to theirs."""
        places = places | {VOID: VOID}
        index = {number: places[old] for number, old in self.index.items() if old in places}
        background = None if self.background is None else places.get(self.background)
        return replace(self, labels=labels, index=index, background=background)


@dataclass(frozen=True)
class Decoder:
    """From what mask files hold to class indices."""

    encoding: Encoding
    classes: ClassMap

    def index_of(self, shade: MaskValue) -> int | None:
        number = self.encoding.id_of(shade)
        return None if number is None else self.classes.index.get(number)


def default_names(ids: Collection[int]) -> dict[int, str]:
    if set(ids) <= {0, 1}:
        return dict(enumerate(_TWO_NAMES))
    return {number: str(number) for number in ids}


def map_classes(
    found: set[int], encoding: Encoding, listing: Listing, settings: Settings, findings: Findings
) -> ClassMap:
    """`found` are the ids in the masks. One that has no name is left out of the index."""
    found = found - {UNLABELLED}
    names = _given_names(found, encoding, listing, settings, findings)
    moves, renamed, strangers = _moves(settings.map or {}, names, found, encoding.void)
    target = {number: moves.get(number, number) for number in found | names.keys()}
    remaining = set(target.values()) - {UNLABELLED}
    names = {
        number: name
        for number, name in sorted(((names or default_names(remaining)) | renamed).items())
        if number in remaining or number not in moves
    }
    background = next((number for number, name in names.items() if is_background(name)), 0)
    if settings.keep:
        names, merged = _keep(settings.keep, names, background, encoding.void)
        background = next(iter(names))
        target = {number: merged.get(to, to) for number, to in target.items()}
        remaining = set(names)
    if settings.binary:
        names = _binary_names(names, remaining, background, settings, findings)
        target = {n: to if to == UNLABELLED else int(to != background) for n, to in target.items()}
        background = 0
    renumbered = settings.binary or encoding.two_classes
    labels = _labels(names, Listing([]) if renumbered else listing)
    places = {number: place for place, number in enumerate(labels.ids)} | {UNLABELLED: VOID}
    index = {number: places[to] for number, to in target.items() if to in places}
    return ClassMap(labels, index | {UNLABELLED: VOID}, places.get(background), strangers)


def _given_names(
    found: set[int], encoding: Encoding, listing: Listing, settings: Settings, findings: Findings
) -> dict[int, str]:
    names = {number: name for number, name in listing.names.items() if number != encoding.void}
    in_order = isinstance(listing.classes, list)
    is_lone = len(listing.names) == 1 and not (listing.sparse or settings.sparse)
    if is_lone and not is_background(*listing.names.values()):
        (number, name), *_ = listing.names.items()
        return {0: _TWO_NAMES[0], 1 if in_order or encoding.two_classes else number: name}
    if encoding.two_classes and len(names) == 2:
        # By a table, the darker class is what lies under the cut, in whichever order it is listed.
        darkness = {number: max(listing.colours.get(number, (0,))) for number in names}
        return dict(enumerate(names[number] for number in sorted(names, key=darkness.__getitem__)))
    if not names and encoding.kind == "colours" and len(encoding.table) > 2:
        table = encoding.table.items()
        return {number: f"#{bytes(colour).hex()}" for colour, number in table if number in found}
    moved = {key for key, to in (settings.map or {}).items() if to == "void" or to.isdecimal()}
    staying = sorted(number for number in found if str(number) not in moved)
    if in_order and len(staying) == len(listing.names) and not names.keys() >= set(staying):
        names = dict(zip(staying, listing.names.values(), strict=True))
        findings.warn(
            "The ids do not count up from 0, so the names go to the ids found, in order: "
            f"{some(f'{number} {name}' for number, name in names.items())}. "
            "To say otherwise, give 'data.classes={id:name,...}'."
        )
    return names


def _moves(
    mapping: dict[str, str], names: dict[int, str], found: set[int], void: int | None
) -> tuple[dict[int, int], dict[int, str], tuple[str, ...]]:
    """Where `data.map` sends each id, the names that it brings in, and those that are no class."""
    ids = {name: number for number, name in (names or default_names(found)).items()}
    ids = {typed: int(typed) for typed in (*mapping, *mapping.values()) if typed.isdecimal()} | ids
    moves: dict[int, int] = {}
    new: dict[str, int] = {}
    for source, to in mapping.items():
        if source not in ids:
            continue
        if to in ("void", str(void)):
            moves[ids[source]] = UNLABELLED
        else:
            moves[ids[source]] = ids[to] if to in ids else new.setdefault(to, ids[source])
    strangers = tuple(source for source in mapping if source not in ids)
    return moves, {number: name for name, number in new.items()}, strangers


def _keep(
    keep: list[str], names: dict[int, str], background: int, void: int | None
) -> tuple[dict[int, str], dict[int, int]]:
    """The names that are left, background first, and the ids that join the background."""
    ids = {name: number for number, name in names.items()}
    known = {str(number): number for number in names} | ids
    for typed in keep:
        require(
            typed in known, f"data.keep names {typed}, which is no class. {choices(typed, ids)}"
        )
    kept = sorted({known[typed] for typed in keep})
    kept = [number for number in kept if not is_background(names[number])]
    if background in kept:
        background = next(number for number in count() if number not in names and number != void)
    merged = dict.fromkeys(names.keys() - kept, background)
    return {background: _TWO_NAMES[0]} | {number: names[number] for number in kept}, merged


def _binary_names(
    names: dict[int, str], ids: set[int], background: int, settings: Settings, findings: Findings
) -> dict[int, str]:
    others = sorted(ids - {background})
    require(
        background in ids or len(others) < 2,
        f"The masks hold the ids {some(others)} and no 0, as a trimap does, so the background is "
        "ambiguous. Say what each id is, as in 'data.map={1:1,2:0,3:void}', or use data=folder.",
    )
    if len(others) > 1:
        findings.warn(f"With data=binary every non-zero id is foreground: {some(others)}.")
    own = [name for n, name in names.items() if n != background and name != str(n)]
    given = settings.classes or (own if len(own) == 1 else [])
    typed = list(given.values() if isinstance(given, dict) else given)
    return dict(
        enumerate([*_TWO_NAMES[: 2 - len(typed)], *typed] if len(typed) < 3 else _TWO_NAMES)
    )


def _labels(names: dict[int, str], listing: Listing) -> Labels:
    coloured = listing.colours.keys() >= names.keys()
    colours = [listing.colours[number] for number in names] if coloured else None
    labels = Labels.of(list(names.values()), list(names), colours)
    twice = sorted({name for name in labels.names if labels.names.count(name) > 1})
    require(
        not twice,
        f"Several ids are named {some(twice)}. Name each differently, or merge them with data.map.",
    )
    return labels
