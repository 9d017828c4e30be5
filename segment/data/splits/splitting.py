"""The automatic split: seeded, with rare classes on both sides and each group on one."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence

from segment.core.errors import require
from segment.core.labels import VOID
from segment.data.dataset import Entry, Splits
from segment.data.settings import Settings
from segment.data.splits.groups import Groups
from segment.data.splits.sides import parted

type Group = list[Entry]

_TRAIN, _VAL = 0, 1


def split_items(
    items: Sequence[Entry],
    relations: Groups,
    settings: Settings,
    trained: Collection[str] = (),
    validated: Collection[str] = (),
) -> Splits:
    """Train and val. The names that an earlier model `trained` or `validated` on stay put."""
    require(items, "No pair is left to train on. Check data.train_split and data.keep.")
    drawn = sum(not item.info.predicted for item in items)
    wanted = min(max(1, round(settings.val_ratio * drawn)), len(items) - 1)
    room: list[float] = [len(items) - wanted, wanted]
    if settings.folds:
        room = [len(items) / settings.folds] * settings.folds
    groups = _groups(items, relations, room, settings.split_seed, trained)
    barred = {place for place, group in enumerate(groups) if _holds(group, trained)}
    kept = {place: _VAL for place, group in enumerate(groups) if _holds(group, validated)}
    held = sum(len(groups[place]) for place in kept)
    if held == len(items) or held > max(len(items) / 2, 2 * wanted):
        kept = {}  # this set is mostly the earlier validation photos, and is meant to be learnt
    sides = _deal(groups, room, {} if settings.folds else kept | dict.fromkeys(barred, _TRAIN))
    chosen = settings.fold if settings.folds else _VAL
    val = {
        item.name
        for place, group in enumerate(groups)
        if sides[place] == chosen and place not in barred
        for item in group
    }
    return parted(items, val)


def _holds(group: Group, names: Collection[str]) -> bool:
    return any(item.name in names for item in group)


def _groups(
    items: Sequence[Entry],
    relations: Groups,
    room: Sequence[float],
    seed: int,
    trained: Collection[str],
) -> list[Group]:
    """As coarse as still leaves one for each side, in an order that the seed and photos decide."""
    for piece, cut in ((min(room), False), (min(room), True), (1, True)):
        groups = relations.of(items, piece, cut=cut)
        if len(groups) >= len(room) and not all(_holds(group, trained) for group in groups):
            break
    require(
        len(groups) >= len(room),
        f"{len(items)} pairs in {len(groups)} groups of copies cannot be split in {len(room)}. "
        "Add photos, or change data.group or data.folds.",
    )

    def lot(group: Group) -> bytes:
        first = min(item.photo_digest for item in group)
        return hashlib.sha256(f"{seed} {first}".encode()).digest()

    return sorted(groups, key=lot)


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
    # Where each group has a class of its own, the first side has taken them all.
    for side in set(range(len(room))) - set(sides.values()):
        shared = [p for p in sides if p not in fixed and [*sides.values()].count(sides[p]) > 1]
        if shared:
            sides[shared[-1]] = side
    return sides
