import numpy as np
import pytest

from segment.scoring.bootstrap import difference_interval, miou_interval
from segment.scoring.scores import Tally


def tally(quality):
    """One class, whose IoU over any images is the mean of their `quality`."""
    hits = (1000 * np.asarray(quality)).round()[:, None]
    return Tally(hits, np.full_like(hits, 1000), hits)


def test_the_interval_is_that_of_a_mean():
    quality = np.random.default_rng(0).uniform(0.2, 0.8, 200)
    reach = 1.96 * quality.std() / np.sqrt(200)
    expected = quality.mean() - reach, quality.mean() + reach
    assert miou_interval(tally(quality)) == pytest.approx(expected, abs=reach / 10)


def test_pairing_finds_a_gain_far_smaller_than_the_images_spread():
    quality = np.random.default_rng(0).uniform(0.2, 0.8, 30)
    low, high = miou_interval(tally(quality))
    assert high - low > 0.1
    interval = difference_interval([[tally(quality)]], [[tally(quality + 0.01)]])
    assert interval == pytest.approx((-0.01, -0.01), abs=1e-3)


def test_folds_weigh_the_same():
    one, other = np.full(10, 0.5), np.full(40, 0.5)
    interval = difference_interval(
        [[tally(one - 0.2)], [tally(other)] * 3], [[tally(one)], [tally(other)]]
    )
    assert interval == pytest.approx((-0.1, -0.1))


@pytest.mark.parametrize(
    ("seeds", "gain", "least", "most"), [(2, 0, 0.01, 0.1), (3, 0, 0.01, 0.1), (3, 0.1, 0.95, 1)]
)
def test_seed_noise_is_rarely_called_a_difference_and_a_real_gain_is(seeds, gain, least, most):
    random = np.random.default_rng(seeds)

    def is_called_different():
        images = random.uniform(0.3, 0.7, 20)
        one, other = (
            [[tally(images + shift + random.normal(0, 0.02)) for _ in range(seeds)]]
            for shift in (0, gain)
        )
        low, high = difference_interval(one, other)
        return not low <= 0 <= high

    assert least <= np.mean([is_called_different() for _ in range(200)]) <= most


@pytest.mark.parametrize("images", [2, 3, 6])
def test_the_interval_of_a_few_images_is_not_falsely_narrow(images):
    sets = np.random.default_rng(images).normal(0.5, 0.02, (200, images))
    intervals = [miou_interval(tally(quality)) for quality in sets]
    assert 0.88 <= np.mean([low <= 0.5 <= high for low, high in intervals]) <= 0.99
