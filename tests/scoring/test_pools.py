import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from segment.scoring.pools import POOLS, Pools, paired, pool_of
from segment.scoring.scores import Tally


def pooled(values, groups):
    sums = np.bincount(pool_of(groups), values).astype(int)[:, None]
    return Pools(Tally(sums, sums, sums), groups)


@pytest.mark.parametrize("seed", range(10))
def test_pairing_keeps_together_what_any_run_does_and_no_more(seed):
    random, images = np.random.default_rng(seed), np.arange(60)
    values, groupings = random.integers(1, 10**6, 60), random.integers(0, 90, (3, 60))
    links = coo_array(np.any([groups[:, None] == groups for groups in groupings], 0))
    expected = np.bincount(connected_components(links)[1], values)
    for tally in paired([pooled(values, groups) for groups in (images, *groupings)]):
        assert tally.hits[:, 0].tolist() == expected.tolist()


def test_many_images_are_still_paired_where_a_few_are_grouped_differently():
    values, alone = np.random.default_rng(0).integers(1, 10**6, 2500), np.arange(2500)
    twins = np.where(alone < 2495, alone, alone - 1234)
    one, other = paired([pooled(values, alone), pooled(values, twins)])
    assert len(one.hits) == POOLS
    assert one.hits.sum() == other.hits.sum() == values.sum()
    assert (one.hits != other.hits).sum() <= 10


def test_pools_that_mix_clips_do_not_merge_the_clips():
    random = np.random.default_rng(0)
    values, clips = random.integers(1, 10**6, 2500), random.integers(0, 20, 2500)
    mixed, whole = paired([pooled(values, np.arange(2500)), pooled(values, clips)])
    assert sorted(whole.hits[:, 0]) == sorted(np.bincount(clips, values))
    assert mixed.hits.shape == whole.hits.shape
