"""The automatic split: seeded, with rare classes on both sides and copies on one."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import chain

from segment.core.errors import require
from segment.core.labels import VOID
from segment.data.audit.copies import connect, equals, family
from segment.data.dataset import Entry, looking_alike
from segment.data.findings import Findings
from segment.data.settings import Settings

type Group = list[Entry]

_TRAIN, _VAL = 0, 1


def split_items(
    items: Sequence[Entry],
    settings: Settings,
    findings: Findings,
    trained: Collection[str] = (),
    validated: Collection[str] = (),
) -> tuple[list[Entry], list[Entry]]:
    """Train and val. The names that an earlier model `trained` or `validated` on stay put."""
    groups = _groups(items, settings, findings)
    barred = {place for place, group in enumerate(groups) if _holds(group, trained)}
    if settings.folds:
        sides = _deal(groups, [len(items) / settings.folds] * settings.folds, {})
    else:
        wanted = min(max(1, round(settings.val_ratio * len(items))), len(items) - 1)
        kept = {place: _VAL for place, group in enumerate(groups) if _holds(group, validated)}
        if len(kept) == len(groups) or sum(len(groups[place]) for place in kept) > 2 * wanted:
            kept = {}  # they were split in another way, or are not what is asked for now
        sides = _deal(groups, [len(items) - wanted, wanted], kept | dict.fromkeys(barred, _TRAIN))
    chosen = settings.fold if settings.folds else _VAL
    val = {
        item.name
        for place, group in enumerate(groups)
        if sides[place] == chosen and place not in barred
        for item in group
    }
    return [i for i in items if i.name not in val], [i for i in items if i.name in val]


def _holds(group: Group, names: Collection[str]) -> bool:
    return any(item.name in names for item in group)


def _groups(items: Sequence[Entry], settings: Settings, findings: Findings) -> list[Group]:
    """What must stay together, in an order that only the seed and the photos decide."""
    parts = settings.folds or 2
    named = list(equals(family(item.name, settings.group) for item in items))
    same = list(equals(item.photo_digest for item in items))
    alike = looking_alike(items)
    places = connect(len(items), chain(named, same, alike))
    # A fixed camera makes most photos look alike, and they still have to be split.
    if len(places) < parts or max(map(len, places)) > max(10, len(items) / 2):
        places = connect(len(items), named + same)
        places = places if len(places) >= parts else connect(len(items), named)
    require(
        len(places) >= parts,
        f"{len(items)} pairs in {len(places)} groups cannot be split in {parts}. "
        "Add photos, or change data.group or data.folds.",
    )
    if settings.group and not any(family(item.name, settings.group)[0] for item in items):
        findings.error(f"data.group={settings.group} is found in no name, such as {items[0].name}.")

    def lot(group: Group) -> bytes:
        first = min(item.photo_digest for item in group)
        return hashlib.sha256(f"{settings.split_seed} {first}".encode()).digest()

    return sorted(([items[place] for place in group] for group in places), key=lot)


def _deal(groups: list[Group], room: list[float], fixed: dict[int, int]) -> dict[int, int]:
    """A side for each group, filling each side's `room` for items."""
    sides: dict[int, int] = {}

    def put(place: int, side: int) -> None:
        sides[place] = side
        room[side] -= len(groups[place])

    for place, side in fixed.items():
        put(place, side)
    showing = defaultdict(list)
    for place, group in enumerate(groups):
        for index in {index for item in group for index in item.classes} - {VOID}:
            showing[index].append(place)
    # Rarest class first, every side gets one group of it. Last comes any group at all.
    rarest_first = sorted(showing, key=lambda index: (len(showing[index]), index))
    for places in [*map(showing.__getitem__, rarest_first), list(range(len(groups)))]:
        lacking = set(range(len(room))) - {sides.get(place) for place in places}
        for side in sorted(lacking, key=lambda side: (-room[side], side)):
            if free := [place for place in places if place not in sides]:
                put(min(free, key=lambda place: max(len(groups[place]), room[side], 1)), side)
    for place in sorted(range(len(groups)), key=lambda place: -len(groups[place])):
        if place not in sides:
            put(place, room.index(max(room)))
    return sides
