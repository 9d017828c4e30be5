"""Predictions written for other tools, and read back as labels."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from data.miniature import SIZE, photo, save
from data.test_annotations import boxes
from data.test_exports import listed, write
from pycocotools.coco import COCO

from segment.core.labels import Labels
from segment.core.marks import PREDICTION_KEY
from segment.inference.results import annotations

LABELS = Labels.of(["background", 'a <b> & "c"', "车"], [0, 3, 7])
NESTED = boxes((1, 2, 38, 0, 50), (0, 6, 20, 6, 20), (2, 10, 16, 10, 16), (2, 24, 34, 30, 44))
FORMATS = "labelme", "coco", "cvat"


def export(root, tool, masks, labels=LABELS):
    records = []
    for name, mask in masks.items():
        save(root / f"{name}.png", photo(ord(name)))
        records.append(json.loads(json.dumps(annotations.trace(mask, labels, f"{name}.png"))))
        if tool == "labelme":
            write(root / f"{name}.json", annotations.labelme(records[-1], labels))
    file = root / {"labelme": "a.json", "coco": "all.json", "cvat": "all.xml"}[tool]
    if tool != "labelme":
        write(file, getattr(annotations, tool)(records, labels))
    return file


def read_back(root, labels=LABELS):
    listing = listed(root)
    names = np.vectorize(listing.names.get)(listing.pairs[0].read(Path(listing.pairs[0].mask)))
    return np.vectorize(labels.names.index)(names)


@pytest.mark.parametrize("tool", FORMATS)
def test_holes_and_names_come_back_and_specks_do_not(root, tool):
    speckled = NESTED.copy()
    speckled[30, 10] = speckled[0, 54] = 2
    export(root, tool, {"a": speckled})
    np.testing.assert_equal(read_back(root), NESTED)


@pytest.mark.parametrize("tool", FORMATS)
def test_classes_with_no_background_leave_no_gap(root, tool):
    labels = Labels.of(["sky", "road", "car"])
    mask = cv2.resize(photo(1)[..., 0] // 86, SIZE[::-1])
    export(root, tool, {"a": mask}, labels)
    assert np.mean(read_back(root, labels) == mask) > 0.85


def test_a_disc_has_few_corners():
    disc = cv2.circle(np.zeros((400, 400), np.uint8), (200, 200), 150, 1, -1)
    (region,) = annotations.trace(disc, LABELS, "a.png")["regions"]
    assert 16 < len(region["outline"]) < 100


def test_pycocotools_sees_the_holes(root):
    coco = COCO(export(root, "coco", {"a": NESTED}))
    for index in (1, 2):
        own = coco.loadAnns(coco.getAnnIds(catIds=LABELS.ids[index]))
        np.testing.assert_equal(sum(map(coco.annToMask, own)), index == NESTED)
        assert sum(annotation["area"] for annotation in own) == np.sum(index == NESTED)


@pytest.mark.parametrize("tool", FORMATS)
def test_a_prediction_is_known_until_it_is_changed(root, tool):
    file = export(root, tool, {"a": NESTED, "b": boxes()})
    assert [pair.predicted for pair in listed(root).pairs] == [True, True]
    text = file.read_text("utf-8")
    if tool == "cvat":  # which drops the fields that it does not know
        text = re.sub(rf' {PREDICTION_KEY}="\d+"', "", text)
    else:
        text = json.dumps(json.loads(text), indent=2, sort_keys=True, ensure_ascii=False)
    write(file, text)
    assert listed(root).pairs[0].predicted
    write(file, re.sub(r"\b30\.", "31.", text))
    assert not listed(root).pairs[0].predicted


def test_labelme_files_lead_to_photos_elsewhere(root):
    save(root / "photos/a.png", photo(0))
    record = annotations.trace(NESTED, LABELS, "a.png")
    write(root / "out/a.json", annotations.labelme(record, LABELS, "../photos/a.png"))
    assert listed(root / "out").pairs[0].photo == (root / "photos/a.png").as_posix()
