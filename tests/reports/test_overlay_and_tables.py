import numpy as np

from segment.core.labels import VOID, Labels
from segment.core.overlay import overlay
from segment.core.tables import write_csv


def test_an_overlay_is_30_percent_colour():
    labels = Labels.of("ab", colours=[(0, 0, 0), (200, 100, 0)])
    photo = np.full((1, 3, 3), 100, np.uint8)
    mixed = overlay(photo, np.uint8([[0, 1, VOID]]), labels)
    assert mixed.tolist() == [[[70, 70, 70], [130, 100, 70], [137, 137, 128]]]
    assert (photo == 100).all()


def test_a_table_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    rows = [{"@name": "=1+1", "n": -1.5}, {"@name": "猫, 狗", "n": float("nan")}, {"n": 2}]
    write_csv(tmp_path / "table.csv", rows)
    text = (tmp_path / "table.csv").read_text(encoding="utf-8")
    assert text.splitlines() == ["\ufeff'@name,n", "'=1+1,-1.5", '"猫, 狗",', ",2"]
