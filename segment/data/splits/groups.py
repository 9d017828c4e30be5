"""Which photos are not independent: copies, the frames of a clip, and what `data.group` joins.

Splits, scores and intervals all ask here.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from math import inf
from os.path import commonpath, dirname, splitext
from pathlib import Path

from segment.data.dataset import Entry
from segment.data.likeness.copies import Link, copies, original_name, stacked
from segment.data.likeness.overlap import (
    overlapping,
    overlaps,
    overlaps_before_backdrop,
    share_a_backdrop,
)
from segment.data.record import PairDigest
from segment.data.settings import Settings

_FEW = 10
"""More photos than this that all share a backdrop are a fixed camera's, not a burst."""


class Groups:
    def __init__(self, entries: Iterable[Entry], settings: Settings) -> None:
        self._entries, self._settings = list(entries), settings
        self._places = {entry.name: place for place, entry in enumerate(self._entries)}
        self._thumbnails = stacked([entry.info.thumbnail for entry in self._entries])

    def of(self, entries: Sequence[Entry], piece: float, *, cut: bool = False) -> list[list[Entry]]:
        """`entries` in groups. A clip that is most of them, or with `cut` any, is parted.

        Its pieces hold at most `piece` frames, and end where the frames are least alike.
        """
        chosen = {self._places[entry.name]: place for place, entry in enumerate(entries)}
        named = [*_equals(self._families[place] for place in chosen)]
        same = [*_equals(entry.photo_digest for entry in entries)]
        shown = [
            (chosen[one], chosen[other])
            for one, other in self._copies + self._frames
            if one in chosen and other in chosen
        ]
        whole = _connect(len(entries), named + same + shown)
        most = 0 if cut else max(_FEW, len(entries) / 2)
        parted = {place for group in whole if len(group) > most for place in group}
        firm = named + same + [link for link in shown if link[0] not in parted]
        groups = _connect(len(entries), firm, shown, piece)
        return [[entries[place] for place in group] for group in groups]

    def copies_of(self, traces: Sequence[PairDigest]) -> set[str]:
        """The names of the photos of `traces`, of their copies, and of their named groups."""
        digests = {entry.photo_digest for entry in self._entries}
        absent = {trace.photo: trace.fingerprint for trace in traces if trace.photo not in digests}
        known, count = {trace.photo for trace in traces}, len(self._entries)
        places = {p for p, entry in enumerate(self._entries) if entry.photo_digest in known}
        places |= set(range(count, count + len(absent)))
        links = copies(self._thumbnails, [*absent.values()]) if absent else self._copies
        for one, other in [link for link in links if not places.isdisjoint(link)]:
            places |= {one, other}
        families = {self._families[place] for place in places if place < count}
        return {name for name, place in self._places.items() if self._families[place] in families}

    def overlapping(self, entries: Sequence[Entry], others: Sequence[Entry]) -> set[str]:
        """The names of the `entries` that share their view with a frame among `others`."""
        ours, theirs = ({self._places[e.name] for e in side} for side in (entries, others))
        names: set[str] = set()
        for clip in _connect(len(self._entries), self._overlaps):
            asked, held = sorted(ours.intersection(clip)), sorted(theirs.intersection(clip))
            if asked and held and not self._has_fixed_camera(clip):
                found = overlapping(self._thumbnails[asked], self._thumbnails[held])
                names.update(self._entries[asked[place]].name for place in found)
        return names

    def copy_families(self) -> list[int]:
        """A number for each entry, equal for copies of one photo."""
        same = [*_equals(entry.photo_digest for entry in self._entries), *_equals(self._families)]
        families = _connect(len(self._entries), same + self._copies)
        number = {place: family[0] for family in families for place in family}
        return [number[place] for place in range(len(number))]

    def finds_pattern(self) -> bool:
        return any(found for found, _ in self._families)

    @cached_property
    def _copies(self) -> list[Link]:
        return copies(self._thumbnails)

    @cached_property
    def _overlaps(self) -> list[Link]:
        return overlaps(self._thumbnails)

    @cached_property
    def _frames(self) -> list[Link]:
        """The overlaps. Where much of the set shares a backdrop, those of what is before it."""
        links, count = self._overlaps, len(self._entries)
        for clip in _connect(count, links):
            if len(clip) > count / 4 and self._has_fixed_camera(clip):
                members, own = set(clip), overlaps_before_backdrop(self._thumbnails[clip])
                links = [link for link in links if link[0] not in members]
                links += [(clip[one], clip[other]) for one, other in own]
        return links

    def _has_fixed_camera(self, places: list[int]) -> bool:
        many = len(places) > max(2, min(_FEW, len(self._entries) / 2))
        return many and share_a_backdrop(self._thumbnails[places])

    @cached_property
    def _families(self) -> list[tuple[bool, str]]:
        """For each photo: whether `data.group` is found, and the text that its group shares."""
        names = [entry.name for entry in self._entries]
        unnamed = [
            (False, entry.pair.group or original_name(entry.name)) for entry in self._entries
        ]
        if not (pattern := self._settings.group):
            return unnamed
        photos = [splitext(entry.pair.photo)[0] for entry in self._entries]  # noqa: PTH122
        folders = commonpath([*map(dirname, photos)]), self._settings.root
        paths = ([Path(p).relative_to(f, walk_up=True).as_posix() for p in photos] for f in folders)
        matches = [[re.search(pattern, text) for text in texts] for texts in (names, *paths)]

        def families(readings: Sequence[Sequence[re.Match[str] | None]]) -> list[tuple[bool, str]]:
            first = (next(filter(None, found), None) for found in zip(*readings, strict=True))
            return [
                (True, found[1 if found.lastindex else 0]) if found else own
                for found, own in zip(first, unnamed, strict=True)
            ]

        # A pattern that is meant for folders may fit a name too, but then joins none, or all.
        options = [families(matches[start:]) for start in range(len(matches))]
        return next((o for o in options if 1 < len(set(o)) < len(set(unnamed))), options[0])


def _equals(keys: Iterable[object]) -> Iterator[Link]:
    """Pairs of places with the same key."""
    first: dict[object, int] = {}
    for place, key in enumerate(keys):
        if first.setdefault(key, place) != place:
            yield first[key], place


def _connect(
    count: int, links: Collection[Link], loose: Collection[Link] = (), most: float = inf
) -> list[list[int]]:
    """The places 0..count-1 in groups that no link crosses. `loose` ones join up to `most`."""
    leaders, sizes = list(range(count)), Counter(range(count))

    def leader(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    for joining, limit in ((links, inf), (loose, most)):
        for link in joining:
            one, other = map(leader, link)
            if one != other and sizes[one] + sizes[other] <= limit:
                leaders[one] = other
                sizes[other] += sizes[one]
    groups: dict[int, list[int]] = {}
    for place in range(count):
        groups.setdefault(leader(place), []).append(place)
    return list(groups.values())
