import numpy as np
import pytest
import torch
from torchmetrics.functional import classification as oracle

from segment.core.labels import VOID, Labels
from segment.data.dataset import Item
from segment.scoring.metric import counts_on_device
from segment.scoring.pools import POOLS
from segment.scoring.scores import confusion, mean_iou
from segment.scoring.sheet import ScoreSheet, load_pools, measure


def random_pair(random, classes, size):
    truth, noise = random.integers(0, classes, (2, *size), np.uint8)
    predicted = np.where(random.random(size) < random.random(), truth, noise)
    truth[random.random(size) < 0.1] = VOID
    return truth, predicted


def sheet_of(pairs, classes, digests=None, groups=None):
    digests = digests or [f"{index:05}" for index in range(len(pairs))]
    items = [
        Item(name, truth.shape, name, "") for name, (truth, _) in zip(digests, pairs, strict=True)
    ]
    sheet = ScoreSheet(Labels.of([f"c{index}" for index in range(classes)]), items, groups)
    for position, (truth, predicted) in enumerate(pairs):
        sheet.add(position, measure(truth, predicted, np.zeros((1, 1, classes), np.float32)))
    return sheet


def ask(function, pairs, classes, **options):
    truth, predicted = (
        torch.from_numpy(np.concatenate([mask.ravel() for mask in masks])).long()
        for masks in zip(*pairs, strict=True)
    )
    return function(predicted, truth, classes, ignore_index=VOID, **options).tolist()


@pytest.mark.parametrize("classes", [2, 21, 255])
def test_every_score_equals_torchmetrics(classes):
    random = np.random.default_rng(classes)
    pairs = [random_pair(random, classes, random.integers(40, 70, 2)) for _ in range(4)]
    sheet = sheet_of(pairs, classes)
    metrics = sheet.metrics()
    assert sheet.matrix.tolist() == ask(oracle.multiclass_confusion_matrix, pairs, classes)
    for name, function, average in [
        ("miou", oracle.multiclass_jaccard_index, "macro"),
        ("fwiou", oracle.multiclass_jaccard_index, "weighted"),
        ("iou", oracle.multiclass_jaccard_index, None),
        ("pixel_accuracy", oracle.multiclass_accuracy, "micro"),
        ("mean_class_accuracy", oracle.multiclass_accuracy, "macro"),
        ("class_accuracy", oracle.multiclass_recall, None),
        ("precision", oracle.multiclass_precision, None),
        ("dice", oracle.multiclass_f1_score, None),
        ("mean_dice", oracle.multiclass_f1_score, "macro"),
    ]:
        ours = metrics[name] if average else list(metrics[name].values())
        assert ours == pytest.approx(ask(function, pairs, classes, average=average), abs=1e-6), name
    for name, mean, function, average in [
        ("miou", "mean_image_miou", oracle.multiclass_jaccard_index, "macro"),
        ("pixel_accuracy", "mean_image_accuracy", oracle.multiclass_accuracy, "micro"),
    ]:
        expected = [ask(function, [pair], classes, average=average) for pair in pairs]
        assert [row[name] for row in sheet.rows()] == pytest.approx(expected, abs=1e-5)
        assert metrics[mean] == pytest.approx(np.mean(expected), abs=1e-6)


def test_an_absent_class_is_null_and_an_invented_one_is_zero():
    truth, predicted = np.uint8([[[0, 0, 0, 1, VOID]], [[0, 0, 2, 1, 3]]])
    metrics = sheet_of([(truth, predicted)], 4).metrics()
    assert metrics["iou"] == {"c0": 2 / 3, "c1": 1, "c2": 0, "c3": None}
    assert metrics["miou"] == pytest.approx(5 / 9)
    assert metrics["mean_class_accuracy"] == pytest.approx(5 / 6)
    assert metrics["pixel_share"] == {"c0": 0.75, "c1": 0.25, "c2": 0, "c3": 0}
    assert metrics["miou_interval"] is None


def test_an_all_void_image_counts_in_no_mean():
    mask = np.uint8([[0, 1]])
    void = (np.full_like(mask, VOID), mask)
    metrics = sheet_of([(mask, mask), void], 2).metrics()
    assert metrics["miou"] == metrics["mean_image_miou"] == metrics["mean_image_accuracy"] == 1
    assert sheet_of([void, void], 2).metrics()["miou"] is None


def test_a_large_image_is_counted_whole():
    truth, predicted = np.zeros((2, 1500, 1001), np.uint8)
    truth[-1], predicted[-2:] = 1, 1
    matrix = confusion(truth, predicted, 2)
    assert matrix.tolist() == [[1498 * 1001, 1001], [0, 1001]]
    assert mean_iou(matrix) == pytest.approx((1498 / 1499 + 1 / 2) / 2)


def test_pools_stay_few_and_do_not_depend_on_the_order_of_the_images(tmp_path):
    random = np.random.default_rng(0)
    pairs = [random_pair(random, 3, (3, 3)) for _ in range(POOLS + 100)]
    digests = [random.bytes(8).hex() for _ in pairs]
    forward, backward = sheet_of(pairs, 3, digests), sheet_of(pairs[::-1], 3, digests[::-1])
    forward.save_counts(tmp_path / "forward")
    backward.save_counts(tmp_path / "backward")
    pools = load_pools(tmp_path / "forward", len(pairs)).tally
    assert pools.hits.shape == (POOLS, 3)
    assert pools.total().miou == forward.metrics()["miou"]
    assert np.array_equal(pools, load_pools(tmp_path / "backward", len(pairs)).tally)
    assert forward.metrics()["scored_on"] == backward.metrics()["scored_on"]


def test_repeated_frames_make_an_interval_no_narrower_than_their_clips_do():
    random = np.random.default_rng(0)
    clips = [random_pair(random, 3, (9, 9)) for _ in range(6)]
    digests = [f"{frame} {clip}" for frame in range(20) for clip in range(6)]
    grouped = sheet_of(clips * 20, 3, digests, [7, -1, 30, 4, 5, 0] * 20).metrics()
    assert (grouped["images"], grouped["groups"]) == (120, 6)
    assert grouped["miou_interval"] == pytest.approx(sheet_of(clips, 3).metrics()["miou_interval"])
    assert sheet_of(clips, 3, groups=[3] * 6).metrics()["miou_interval"] is None


@pytest.mark.parametrize("classes", [2, 255])
def test_a_gpu_counts_as_the_cpu_does(classes):
    pair = random_pair(np.random.default_rng(0), classes, (50, 60))
    counts = counts_on_device(*map(torch.from_numpy, pair), classes)
    assert counts.tolist() == confusion(*pair, classes).ravel().tolist()
