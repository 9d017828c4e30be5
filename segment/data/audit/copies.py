"""Telling which photos are copies of one another, in time linear in their number."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

type Link = tuple[int, int]

_SIDE = 16
_BITS = 128
_BANDS = 8
_NEAR = _BANDS - 1
"""Fingerprints that differ in no more bits than this are sure to agree in one whole band."""
_NEIGHBOURS = 16
# From a hash and not from a generator, because checkpoints keep fingerprints for good.
_RANDOM_BYTES = hashlib.shake_128(b"segment").digest(_BITS * _SIDE**2)
_DIRECTIONS = np.frombuffer(_RANDOM_BYTES, np.int8).reshape(_BITS, -1).astype(np.float32)
_RAMP = np.linspace(-1, 1, _SIDE)

COPY_MARK = "__copy"
_COPY_SUFFIX = re.compile(rf"(\.rf\.[0-9a-f]{{32}}|{COPY_MARK}\d+)+$")
"""What Roboflow and segment.augment add to the name of a photo that they multiply."""


def fingerprints(pixels: np.ndarray) -> tuple[str, str]:
    """Of the photo as it stands, and of it in the pose that its flips and quarter turns share."""
    stride = max(1, min(pixels.shape[:2]) // 1024)
    sampled = pixels[::stride, ::stride]
    sampled = sampled if sampled.dtype == np.uint8 else sampled.astype(np.float32)
    small = cv2.resize(sampled, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    grey = np.atleast_3d(small).mean(axis=2, dtype=np.float32)
    return _fingerprint(grey), _fingerprint(_posed(grey))


def _fingerprint(grey: np.ndarray) -> str:
    """Bits that survive recompression, resizing and exposure: a thumbnail's detail, projected."""
    detail = (grey - cv2.blur(grey, (5, 5))).round(2)
    return np.packbits((_DIRECTIONS * detail.ravel()).sum(axis=1) > 0).tobytes().hex()


def _posed(grey: np.ndarray) -> np.ndarray:
    """Flipped and turned so that it brightens to the right, and more so downwards."""
    down, across = _RAMP @ grey.sum(1), _RAMP @ grey.sum(0)
    grey = grey[:: 1 if down >= 0 else -1, :: 1 if across >= 0 else -1]
    return np.ascontiguousarray(grey if abs(down) >= abs(across) else grey.T)


def lookalikes(prints: Sequence[str]) -> Iterator[Link]:
    """Pairs of places whose photos look the same."""
    bands = np.frombuffer(bytes.fromhex("".join(prints)), np.uint16).reshape(-1, _BANDS)
    places = np.flatnonzero(bands.any(axis=1))  # a blank photo has no detail to compare
    for band in range(_BANDS):
        order = places[np.lexsort(np.roll(bands[places], band, axis=1).T)]
        ordered = bands[order]
        for step in range(1, _NEIGHBOURS + 1):
            distance = np.bitwise_count(ordered[step:] ^ ordered[:-step]).sum(axis=1)
            (near,) = (distance <= _NEAR).nonzero()
            yield from zip(order[near].tolist(), order[near + step].tolist(), strict=True)


def equals(keys: Iterable[object]) -> Iterator[Link]:
    """Pairs of places with the same key."""
    first: dict[object, int] = {}
    for place, key in enumerate(keys):
        if first.setdefault(key, place) != place:
            yield first[key], place


def family(name: str, pattern: str | None) -> tuple[bool, str]:
    """What the names of one group, or of one photo's augmented copies, have in common."""
    if pattern and (found := re.search(pattern, name)):
        return True, found[1 if found.lastindex else 0]
    return False, _COPY_SUFFIX.sub("", name)


def connect(count: int, links: Iterable[Link]) -> list[list[int]]:
    """The places 0..count-1, in groups that no link crosses."""
    leaders = list(range(count))

    def leader(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    for one, other in links:
        leaders[leader(one)] = leader(other)
    groups: dict[int, list[int]] = {}
    for place in range(count):
        groups.setdefault(leader(place), []).append(place)
    return list(groups.values())
