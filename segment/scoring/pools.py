"""The pools of images that an interval resamples: related ones together, and not too many."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segment.scoring.scores import Tally

POOLS = 1000


class Pools(NamedTuple):
    tally: Tally
    """Pools by classes."""
    groups: np.ndarray
    """A number for each image's group. Runs on the same images list them in one order."""


def pool_of(groups: np.ndarray) -> np.ndarray:
    """Each image's pool. Groups share a pool only where there are more than `POOLS` images.

    A group goes by its first image, so runs that differ in a few groups deal the rest alike.
    """
    return np.unique(_first_member(groups) % POOLS, return_inverse=True)[1]


def paired(runs: Sequence[Pools]) -> list[Tally]:
    """Runs on the same images, in the same pools: what any run keeps together stays together.

    A pool of several groups cannot be taken apart, so it follows its first image. That loosens the
    pairing, which widens an interval.
    """
    shared = pool_of(_joined([run.groups for run in runs]))
    tallies = []
    for tally, groups in runs:
        first_images = np.unique(pool_of(groups), return_index=True)[1]
        merged = np.zeros((3, shared.max() + 1, tally.hits.shape[1]), np.int64)
        np.add.at(merged, (slice(None), shared[first_images]), tally)
        tallies.append(Tally(*merged))
    return tallies


def _first_member(groups: np.ndarray) -> np.ndarray:
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    return firsts[group_of]


def _joined(groupings: Sequence[np.ndarray]) -> np.ndarray:
    """The finest grouping that splits no group of any of these."""
    links = [_first_member(groups) for groups in groupings]
    joined = np.arange(len(links[0]))
    while any((joined != joined[first]).any() for first in links):
        for first in links:
            np.minimum.at(joined, first, joined.copy())
            joined = joined[joined[first]]
    return joined
