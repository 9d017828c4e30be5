import numpy as np
from pytest import approx

from segment.core.labels import VOID, Labels
from segment.scoring.objects import ObjectSheet, match_objects

LABELS = Labels.of(["background", "cell", "absent"])


def row(text):
    return np.array([[{".": 0, "#": 1, "?": VOID}[sign] for sign in text]], np.uint8)


def test_objects_are_paired_one_to_one_and_void_counts_for_nothing():
    truth = row("####..##.##..#......?????..##??")
    guess = row(".###..#####.....##...###...####")
    counts, mistakes = match_objects(truth, guess, LABELS, 0.5)
    assert counts == {1: (5, 4, 2, 11, 12, 11, 12)}
    assert [(one.kind, one.pixels) for one in mistakes] == [("missed", 2), ("invented", 5)]
    assert match_objects(truth, guess, LABELS, 0.3)[0][1].found == 3

    sheet = ObjectSheet(LABELS, "abc", 0.5)
    sheet.add(0, counts)
    sheet.add(1, match_objects(row("..."), row(".#."), LABELS, 0.5)[0])
    cell, absent = sheet.metrics()["by_class"].values()
    assert (cell["precision"], cell["recall"], cell["count_error"]) == (2 / 5, 2 / 5, 2 / 3)
    assert (cell["area_bias"], cell["presence_accuracy"], absent["f1"]) == (2 / 11, 2 / 3, None)
    verdicts = [one["presence"] for one in sheet.rows()][::2]
    assert verdicts == ["rightly present", "false alarm", "rightly absent"]


def test_a_crack_that_is_too_wide_has_too_much_area_but_the_right_length():
    truth, guess = np.zeros((2, 40, 220), np.uint8)
    truth[20:22, 10:210] = guess[19:23, 10:210] = 1
    sheet = ObjectSheet(LABELS, "ab", 0.5)
    sheet.add(0, match_objects(truth, guess, LABELS, 0.5)[0])
    sheet.add(1, match_objects(truth, guess * (np.arange(220) < 110), LABELS, 0.5)[0])
    scores = sheet.metrics()
    assert (scores["area_bias"], scores["area_error"]) == (0.5, 0.5)
    assert (scores["length_bias"], scores["length_error"]) == approx((-0.25, 0.25), abs=0.02)
