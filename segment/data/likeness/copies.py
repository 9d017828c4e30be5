"""Telling which photos are copies of one another, in time linear in their number.

A fingerprint is a SimHash: the signs of random projections of a thumbnail's detail. It survives
recompression, resizing and exposure, and the share of bits in which two differ is their distance.
"""

import hashlib
import re
from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np

type Link = tuple[int, int]

THUMBNAIL = 32
_SIDE = THUMBNAIL // 2
_BYTES, _SHORT_BYTES = 64, 16
"""A stored fingerprint may have either length, and the short one is the start of the long one."""
_NEAR = 0.12
"""The most distance between copies. Unrelated photos are 0.5 apart."""
_CROWD, _CLEARLY = 10, 3
"""Under a fixed camera all photos are near. A copy is 3 times nearer than the 10th nearest."""
_NEIGHBOURS = 16
_CHUNK = 512
# From a hash and not from a generator, because checkpoints keep fingerprints for good.
_RANDOM_BYTES = hashlib.shake_128(b"segment").digest(8 * _BYTES * _SIDE**2)
_DIRECTIONS = np.frombuffer(_RANDOM_BYTES, np.int8).reshape(8 * _BYTES, -1)
_BOX = cv2.boxFilter(np.eye(_SIDE), -1, (1, 5), normalize=False)

COPY_MARK = "__copy"


def original_name(name: str) -> str:
    """Without what Roboflow and segment.augment add to the name of a photo that they multiply."""
    return re.sub(rf"(\.rf\.[0-9a-f]{{32}}|{COPY_MARK}\d+)+$", "", name)


def thumbnail(pixels: np.ndarray) -> bytes:
    """Square and grey, at full contrast: all that photos are compared by."""
    stride = max(1, min(pixels.shape[:2]) // 1024)
    sampled = pixels[::stride, ::stride, :4] if pixels.ndim == 3 else pixels[::stride, ::stride]
    sampled = sampled if sampled.dtype == np.uint8 else sampled.astype(np.float32)
    small = cv2.resize(sampled, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
    planes = cv2.split(small.astype(np.float32))
    grey = reduce(cv2.add, planes) / len(planes)
    return cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U).tobytes()


def stacked(thumbnails: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, THUMBNAIL, THUMBNAIL)


def fingerprints(thumbnails: np.ndarray, kind: type[np.floating] = np.float64) -> np.ndarray:
    """A row of bytes for each. In float64 the sums are exact, so every machine finds the same."""
    prints = np.empty((len(thumbnails), _BYTES), np.uint8)
    box, directions = _BOX.astype(kind), _DIRECTIONS.astype(kind)
    for start in range(0, len(prints), _CHUNK):
        chunk = thumbnails[start : start + _CHUNK].astype(np.uint16)
        rows = chunk[:, ::2] + chunk[:, 1::2]
        grey = (rows[..., ::2] + rows[..., 1::2]).astype(kind)
        detail = (25 * grey - box @ grey @ box.T).reshape(len(grey), -1)
        prints[start : start + _CHUNK] = np.packbits(detail @ directions.T > 0, axis=1)
    return prints


def copies(thumbnails: np.ndarray, stored: Sequence[str] = ()) -> list[Link]:
    """Pairs of places that show the same, also after a flip or a quarter turn, nearest first.

    The places after the last thumbnail are those of the `stored` fingerprints.
    """
    count = len(thumbnails) + len(stored)
    padded = bytes.fromhex("".join(text.ljust(2 * _BYTES, "0") for text in stored))
    poses = [
        np.rot90(side, turns, (1, 2)) for side in (thumbnails, thumbnails.mT) for turns in range(4)
    ]
    upright = fingerprints(poses[0])
    turned = [fingerprints(pose, np.float32) for pose in poses[1:]]  # which are never stored
    prints = np.vstack([upright, np.frombuffer(padded, np.uint8).reshape(-1, _BYTES), *turned])
    place_of = np.concatenate([np.arange(count), *[np.arange(len(thumbnails))] * len(turned)])

    rows = _candidates(prints, count)
    rows = rows[place_of[rows[:, 0]] != place_of[rows[:, 1]]]
    differing = np.bitwise_count(np.bitwise_xor(*prints.view(np.uint64)[rows.T]))
    long = prints[:, _SHORT_BYTES:].any(axis=1)[rows].all(axis=1)
    # A bit is added, since fingerprints that agree only show that the distance is less than one.
    distances = np.where(
        long,
        (differing.sum(axis=1) + 1) / (8 * _BYTES),
        (differing[:, : _SHORT_BYTES // 8].sum(axis=1) + 1) / (8 * _SHORT_BYTES),
    )
    order = distances.argsort(kind="stable")
    pairs, distances = np.sort(place_of[rows[order]], axis=1), distances[order]
    first = np.sort(np.unique(pairs @ [count, 1], return_index=True)[1])  # of the poses that fit
    pairs, distances = pairs[first], distances[first]
    crowd = _crowd_distances(pairs, distances, count)[pairs].min(axis=1, initial=1)
    near = distances <= _NEAR
    clear = near & (distances * _CLEARLY <= crowd)
    to_stored = near & (pairs[:, 0] < len(thumbnails)) & (pairs[:, 1] >= len(thumbnails))
    if 3 * len(np.unique(pairs[clear & to_stored, 1])) > len(stored):
        clear |= _likeliest(pairs, distances, to_stored & ~np.isin(pairs, pairs[clear]).any(axis=1))
    return [(one, other) for one, other in pairs[clear].tolist()]


def _likeliest(pairs: np.ndarray, distances: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Where much of a set was saved anew, so was the rest: as the photos that are about nearest."""
    nearest = np.ones(pairs.max() + 1)
    np.minimum.at(nearest, pairs[free, 1], distances[free])
    return free & (distances <= 1.5 * nearest[pairs[:, 1]])


def _candidates(prints: np.ndarray, upright: int) -> np.ndarray:
    """Pairs of rows that are alike and sort near each other. The first is among the `upright`."""
    bands = prints[:, :_SHORT_BYTES].copy().view(np.uint16)
    shown = np.flatnonzero(bands.any(axis=1))  # a blank photo has no detail to compare
    keys = []
    for band in range(bands.shape[1]):
        order = shown[np.lexsort(np.roll(bands[shown], band, axis=1).T)]
        left, right = bands[order].view(np.uint64).T.copy()
        for step in range(1, _NEIGHBOURS + 1):
            bits = sum(np.bitwise_count(half[step:] ^ half[:-step]) for half in (left, right))
            near = np.flatnonzero(bits <= _CLEARLY * _NEAR * 8 * _SHORT_BYTES)
            one, other = np.sort([order[near], order[near + step]], axis=0)
            keys.append((one * len(prints) + other)[one < upright])
    return np.column_stack(np.divmod(np.unique(np.concatenate(keys)), len(prints)))


def _crowd_distances(pairs: np.ndarray, distances: np.ndarray, count: int) -> np.ndarray:
    """For each place, the distance at which it has a crowd of neighbours. `distances` ascend."""
    size = min(_CROWD, count // 2 + 1)
    ends = pairs.ravel()
    neighbours = np.bincount(ends, minlength=count)
    by_place = distances.repeat(2)[ends.argsort(kind="stable")]
    crowded = neighbours >= size
    reach = np.ones(count)
    reach[crowded] = by_place[(neighbours.cumsum() - neighbours + size - 1)[crowded]]
    return reach
