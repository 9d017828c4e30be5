import numpy as np
import pytest

from segment.core.labels import VOID
from segment.scoring.thresholds import THRESHOLDS, Curve, lead_counts


def image(random, difficulty):
    truth = random.choice(np.uint8([0, 1, VOID]), (30, 30))
    lead = random.normal(np.where(truth == 1, 3 - difficulty, -3), 1.5).astype(np.float32)
    return truth, np.dstack([0 * lead, lead])


def test_the_curve_has_the_scores_of_each_threshold_without_void():
    truth, logits = image(np.random.default_rng(0), 2)
    curve = Curve.of(lead_counts(truth, logits)[None])
    for threshold in 0.05, 0.5, 0.9:
        found, at = 1 / (1 + np.exp(-logits[..., 1])) > threshold, threshold == THRESHOLDS
        assert curve.recall[at] == pytest.approx(found[truth == 1].mean())
        assert curve.precision[at] == pytest.approx(truth[found & (truth != VOID)].mean())


def test_a_recall_that_is_tuned_on_a_few_images_holds_on_others():
    random = np.random.default_rng(0)
    images = np.array([lead_counts(*image(random, random.normal())) for _ in range(160)])
    whole = Curve.of(images)
    thresholds = [Curve.of(few).best(0.9) for few in np.split(images, 20)]
    reached = whole.recall[np.searchsorted(THRESHOLDS, thresholds)]
    assert np.mean(reached >= 0.9) >= 0.8 and np.median(reached) < 0.96
