import gc
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from reports.staged import Page, evaluate, sample, stripe

from segment.core.labels import VOID, Labels
from segment.data.dataset import Item
from segment.reports import pictures
from segment.reports.evaluation import WRITES, summary
from segment.reports.examples import Example, Examples
from segment.reports.run_page import write_run_page
from segment.scoring.sheet import ImageScores, ScoreSheet, measure


def test_it_shows_the_worst_typical_and_best_images(tmp_path):
    order = np.random.default_rng(0).permutation(20)
    samples = {f"off {n}": sample(stripe(20, 40), stripe(20 + n, 40)) for n in order}
    metrics = evaluate(tmp_path, samples)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(WRITES)
    assert json.loads((tmp_path / "metrics.json").read_text()) == metrics
    page = Page(tmp_path)
    assert page.bold["worst"] == ["off 19", "off 18", "off 17", "off 16"]
    assert sorted(page.bold["typical"]) == ["off 10", "off 11", "off 8", "off 9"]
    assert page.bold["best"] == ["off 0", "off 1", "off 2", "off 3"]
    assert "{:.3f} to {:.3f}".format(*metrics["miou_interval"]) in page.text
    assert all(source.startswith("data:") for source in page.sources)
    rows = pd.read_csv(tmp_path / "per_image.csv", index_col="image")
    assert rows.pixel_accuracy.to_dict() == pytest.approx({f"off {n}": 1 - n / 40 for n in order})


def test_planted_wrong_masks_come_before_images_that_are_only_hard(tmp_path):
    samples = {f"good {n}": sample(stripe(8 + n), stripe(9 + n), logit=2) for n in range(8)}
    samples |= {f"hard {n}": sample(stripe(2 + n), stripe(19), logit=0.5) for n in range(8)}
    samples["inverted"] = sample(1 - stripe(10), stripe(10))
    samples["left empty"] = sample(stripe(0), stripe(4))
    samples["shifted"] = sample(np.roll(stripe(8), 3, 1), stripe(8))
    evaluate(tmp_path, samples)
    page = Page(tmp_path)
    assert page.bold["contradicted"][:3] == ["inverted", "shifted", "left empty"]
    assert "shifted" not in page.bold["worst"]


def test_the_figure_has_image_truth_and_prediction_for_eight_samples(tmp_path):
    evaluate(tmp_path, {f"{n}": sample(stripe(20), stripe(0)) for n in range(11)})
    figure = np.array(Image.open(tmp_path / "samples.png"))
    middles = figure[len(figure) // 6 :: len(figure) // 3]
    assert middles[:, -50].tolist() == [[0, 50, 50], [128, 0, 0], [0, 0, 0]]
    is_truth = (middles[1] == (128, 0, 0)).all(-1).astype(int)
    assert (np.diff(is_truth) == 1).sum() == 8


def test_the_error_map_tells_false_positives_from_false_negatives():
    truth, predicted = np.uint8([[[0, 2, 2, 1, 2, VOID]], [[2, 0, 1, 0, 2, 1]]])
    example = Example("", ImageScores(0, 0, 0), *sample(truth, predicted), predicted)
    picture, focus, other_errors = pictures.error_map(example)
    assert (focus, other_errors) == (2, True)
    *wrong, right, void = map(tuple, picture[0].tolist())
    assert wrong == [pictures.FALSE_POSITIVE, *[pictures.FALSE_NEGATIVE] * 2, pictures.OTHER_ERROR]
    assert len(set(right)) == len(set(void)) == 1


def test_it_has_the_curves_and_says_how_the_model_was_made(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "metrics.csv").write_text(
        "epoch,step,seconds,lr,train_loss,val_loss,val_miou\n0,5,1,0.1,nan,,\n1,10,2,0.05,1,2,0.5\n"
    )
    about = {
        "command": "python -m segment.train epochs=2",
        "changes": {"data.size": [64, 48]},
        "versions": {"torch": "2.9.1"},
        "hardware": "an abacus",
        "train_seconds": 150,
    }
    evaluate(tmp_path, {"a": sample(stripe(5), stripe(5))}, about=about)
    page = Page(tmp_path)
    assert sum(source.startswith("data:image/svg") for source in page.sources) == 3
    for text in (about["command"], "data.size[64, 48]", "2.9.1", "an abacus", "2.5 min"):
        assert text in page.text


def test_names_stay_text(tmp_path):
    names = ["=1+1", "<script>息肉</script>", '"><video>']
    samples = {name: sample(stripe(5), stripe(9) * 2) for name in names}
    evaluate(tmp_path, samples, names, {"command": "<video>", "changes": {"<video>": "<video>"}})
    page = Page(tmp_path)
    assert not {"script", "video"} & set(page.tags)
    assert all(name in page.text for name in names)
    assert list(pd.read_csv(tmp_path / "per_image.csv").image) == ["'=1+1", *names[1:]]


def test_a_split_that_is_all_void_gets_a_report_with_no_scores(tmp_path):
    metrics = evaluate(tmp_path, {"void": sample(stripe(20) * VOID, stripe(5))})
    assert metrics["miou"] is None
    assert "all is void" in summary(metrics)
    assert "nan" not in Page(tmp_path).text.split()


def test_noise_in_255_classes_stays_under_10_mb(tmp_path):
    random, images = np.random.default_rng(0), 18
    labels = Labels.of([f"a class with a long name, number {n}" for n in range(255)])
    sheet = ScoreSheet(labels, [Item(f"{n}", (320, 320), f"{n}", "") for n in range(images)])
    examples = Examples(images)
    for position in range(images):
        truth, predicted = random.integers(0, 190, (2, 320, 320), np.uint8)
        photo = random.integers(0, 2, (320, 320, 3), np.uint8) * 255
        measures = measure(truth, predicted, random.random((4, 4, 255)))
        sheet.add(position, measures)
        examples.offer(position, Example("", measures.scores, photo, truth, predicted))
    metrics = sheet.metrics() | {"warnings": []}
    write_run_page(
        tmp_path / "report.html",
        sheet,
        metrics,
        examples,
        [],
        {"scoring_seconds": 1},
        curves=None,
        mistakes=None,
    )
    assert len(Page(tmp_path).sources) == 18 * 4
    assert (tmp_path / "report.html").stat().st_size < 10_000_000


def test_only_a_few_small_thumbnails_are_kept():
    examples, large = Examples(2000), sample(stripe(5, 700), stripe(5, 700))
    thumbnail = Example("", ImageScores(0, 0, 0), *large, large.mask).thumbnail()
    assert thumbnail.photo.shape == (320, 320, 3)
    for position, values in enumerate(np.random.default_rng(0).random((2000, 3))):
        examples.offer(position, replace(thumbnail, name="kept?", scores=ImageScores(*values)))
    assert sum(type(o) is Example and o.name == "kept?" for o in gc.get_objects()) < 70
