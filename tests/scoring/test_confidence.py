import numpy as np
import pytest

from segment.core.labels import VOID
from segment.scoring.confidence import contradiction, doubt

LOGITS = np.log(np.float32([[[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.9, 0.05, 0.05]]]))


def test_contradiction_is_a_mean_over_the_labelled_pixels():
    assert contradiction(np.uint8([[1, 1, VOID]]), LOGITS) == pytest.approx(0.5**2 / 2)
    assert contradiction(np.full((1, 3), VOID, np.uint8), LOGITS) == 0


def test_doubt_is_what_the_other_classes_get():
    assert doubt(LOGITS) == pytest.approx(0.2)
