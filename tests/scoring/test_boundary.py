import cv2
import numpy as np
import pytest

from segment.core.geometry import resize_mask
from segment.core.labels import VOID
from segment.scoring.boundary import band_width, boundary_tally


def square(top, left, side, size=20):
    mask = np.zeros((size, size), np.uint8)
    mask[top : top + side, left : left + side] = 1
    return mask


@pytest.mark.parametrize(
    ("predicted", "width", "expected"),
    [
        (square(5, 5, 10), 1, 1),
        # Rings of 36 pixels, which share 9 along the top and 9 along the bottom.
        (square(5, 6, 10), 1, 18 / 54),
        # Rings of 64, which share 2x9 at the top, 2x9 at the bottom and 6 on each side.
        (square(5, 6, 10), 2, 48 / 80),
        # The smaller square's ring lies just inside the larger's, though plain IoU is 0.64.
        (square(6, 6, 8), 1, 0),
        # Rings of 64 and 48, which share the smaller one's outer 28.
        (square(6, 6, 8), 2, 28 / 84),
        # A band that fills the shapes makes it plain IoU.
        (square(5, 6, 10), 5, 90 / 110),
    ],
)
def test_squares_worked_out_by_hand(predicted, width, expected):
    assert boundary_tally(square(5, 5, 10), predicted, 2, width).iou[1] == pytest.approx(expected)


def test_the_edge_of_the_image_is_a_contour():
    whole = square(0, 0, 20)
    assert boundary_tally(whole, whole, 2, 2).truth.tolist() == [0, 20 * 20 - 16 * 16]


def test_what_is_predicted_on_void_changes_nothing():
    truth = np.where(square(4, 4, 12) > square(5, 5, 10), VOID, square(5, 5, 10))
    for predicted in (square(4, 4, 12), square(5, 5, 10)):
        assert boundary_tally(truth, predicted, 2, 2).iou.tolist() == [1, 1]


def test_the_band_is_two_percent_of_the_diagonal():
    assert [band_width(size) for size in [(300, 400), (1024, 2048), (4, 4)]] == [10, 46, 1]


@pytest.mark.parametrize("size", [(1, 9), (5, 3), (61, 83), (200, 170)])
@pytest.mark.parametrize("width", [1, 2, 8, 13])
def test_it_equals_eroding_each_class_in_turn(size, width):
    def band(mask):
        mask = mask.astype(np.uint8)
        inner = cv2.erode(np.pad(mask, 1), np.ones((3, 3), np.uint8), iterations=width)
        return mask > inner[1:-1, 1:-1]

    random, classes = np.random.default_rng(width), [0, 1, 128, 254]
    truth, predicted = (
        resize_mask(random.choice(np.uint8(classes), grid), size) for grid in [(3, 4), (4, 3)]
    )
    tally = boundary_tally(truth, predicted, 255, width)
    for index in classes:
        true, found = band(truth == index), band(predicted == index)
        assert [counts[index] for counts in tally] == [
            (true & found).sum(),
            true.sum(),
            found.sum(),
        ]
