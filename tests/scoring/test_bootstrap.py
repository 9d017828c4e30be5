import numpy as np
import pytest

from segment.scoring.bootstrap import difference_interval, miou_interval
from segment.scoring.scores import Tally


def tally(quality):
    """Four classes of one size, whose mIoU over any images is the mean of their `quality`."""
    hits = np.tile(1000 * np.asarray(quality)[:, None], 4)
    return Tally(hits, np.full_like(hits, 1000), hits)


def objects(iou, areas):
    """An object on a background. What is missed of it is taken for background."""
    hits = np.stack([1 - areas, areas * iou], -1)
    return Tally(hits, np.stack([1 - areas, areas], -1), np.stack([1 - hits[:, 1], hits[:, 1]], -1))


def few_of_many_classes(random, images):
    """Each image shows one class of twelve, and a little of it is taken for another."""
    shown, mistaken = np.eye(12)[random.integers(12, size=(2, images))]
    iou = random.beta(8, 1, (images, 1))
    return Tally(shown * iou, shown, shown * iou + mistaken * (1 - iou))


def populations():
    random, images = np.random.default_rng(0), 1000
    areas, chance = random.uniform(0.02, 0.3, images), random.random(images)
    return {
        "weak": objects(random.beta(0.3, 1.7, images), areas),
        "rare failures": objects(random.beta(28, 2, images) * (chance > 0.1), areas),
        "rare objects": objects(random.beta(3, 2, images), areas * (chance < 0.3)),
        "missing classes": few_of_many_classes(random, images),
    }


def samples(images, *tallies):
    for drawn in np.random.default_rng(images).integers(1000, size=(100, images)):
        yield [Tally(*(counts[drawn] for counts in whole)) for whole in tallies]


@pytest.mark.parametrize("images", [5, 12, 30])
@pytest.mark.parametrize("kind", list(populations()))
def test_the_interval_of_a_few_images_holds_the_score_of_all_and_is_not_vacuous(kind, images):
    whole = populations()[kind]
    drawn = [few for (few,) in samples(images, whole)]
    low, high = np.transpose([miou_interval(few) for few in drawn])
    scores, truth = np.array([few.total().miou for few in drawn]), whole.total().miou
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert np.all((low <= scores) & (scores <= high))
    assert np.median(high - low) < 2 * 2 * np.percentile(abs(scores - truth), 95)


@pytest.mark.parametrize("images", [5, 12, 30])
def test_a_steady_model_is_seldom_called_worse_than_one_that_is_as_good_but_brittle(images):
    areas, fails = np.full(1000, 0.2), np.arange(1000) < 100
    steady, brittle = objects(0.81, areas), objects(0.9 * ~fails, areas)
    assert steady.total().miou == pytest.approx(brittle.total().miou)
    pairs = samples(images, steady, brittle)
    assert np.mean([difference_interval([[a]], [[b]]).high < 0 for a, b in pairs]) <= 0.1


@pytest.mark.parametrize("unused_classes", [0, 50])
def test_with_many_images_the_interval_is_that_of_a_mean(unused_classes):
    quality = np.random.default_rng(0).uniform(0.2, 0.8, 500)
    reach = 1.96 * quality.std() / np.sqrt(500)
    expected = quality.mean() - reach, quality.mean() + reach
    padded = Tally(*np.pad(tally(quality), [(0, 0), (0, 0), (0, unused_classes)]))
    assert miou_interval(padded) == pytest.approx(expected, abs=reach / 10)


def test_void_images_are_no_evidence():
    assert miou_interval(Tally(*np.pad(tally([0.5]), [(0, 0), (0, 9), (0, 0)]))) is None


def test_pairing_finds_a_gain_far_smaller_than_the_images_spread():
    quality = np.random.default_rng(0).uniform(0.2, 0.8, 100)
    low, high = miou_interval(tally(quality))
    assert high - low > 0.06
    low, high = difference_interval([[tally(quality)]], [[tally(quality + 0.01)]])
    assert -0.02 < low < -0.01 < high < 0


def test_folds_weigh_the_same():
    one, other = np.full(200, 0.5), np.full(800, 0.5)
    interval = difference_interval(
        [[tally(one - 0.2)], [tally(other)] * 3], [[tally(one)], [tally(other)]]
    )
    assert interval == pytest.approx((-0.1, -0.1), abs=0.005)


def test_folds_of_one_group_each_are_seldom_called_different_by_chance():
    sets = np.random.default_rng(0).normal(0.6, 0.08, (100, 2, 5, 1))
    variants = ([[[tally(fold)] for fold in folds] for folds in pair] for pair in sets)
    intervals = [difference_interval(*pair) for pair in variants]
    assert np.mean([low <= 0 <= high for low, high in intervals]) >= 0.9


@pytest.mark.parametrize(
    ("seeds", "gain", "least", "most"), [(2, 0, 0.01, 0.1), (3, 0, 0.01, 0.1), (3, 0.1, 0.95, 1)]
)
def test_seed_noise_is_rarely_called_a_difference_and_a_real_gain_is(seeds, gain, least, most):
    random = np.random.default_rng(seeds)

    def is_called_different():
        images = random.uniform(0.3, 0.7, 40)
        one, other = (
            [[tally(images + shift + random.normal(0, 0.02)) for _ in range(seeds)]]
            for shift in (0, gain)
        )
        low, high = difference_interval(one, other)
        return not low <= 0 <= high

    assert least <= np.mean([is_called_different() for _ in range(200)]) <= most


def test_a_difference_stays_within_what_is_possible():
    assert difference_interval([[tally([0.1, 0.9])]], [[tally([0.9, 0.1])]]) == (-1, 1)
