import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from commands import refuse, succeed
from reports.staged import Page, evaluate, sample, stripe

import segment
from segment.core.card import ModelCard
from segment.core.geometry import Preprocessing
from segment.core.labels import Labels
from segment.data.dataset import Item
from segment.data.record import PairDigest, Record
from segment.scoring.sheet import ScoreSheet, measure

OPTIMIZERS = {"adam": {"_target_": "Adam", "lr": 0.001}, "sgd": {"_target_": "SGD", "lr": 0.1}}


def stage_run(folder, off=0, *, typed="", optimizer="adam", lr=None, seed=0, fold=None, **scoring):
    """A run whose stripes are about `off` columns too wide, or which failed if `off` is text."""
    failed = isinstance(off, str)
    about = {
        "status": "failed" if failed else "finished",
        "error": off if failed else None,
        "command": f"python -m segment.train {typed} output={folder}",
        "choices": {"optimizer": optimizer, "model": "mobilenet_segnet"},
        "train_seconds": 30,
    }
    config = {
        "output": str(folder),
        "seed": seed,
        "epochs": 3,
        "optimizer": OPTIMIZERS[optimizer] | ({} if lr is None else {"lr": lr}),
        "data": {"folds": None if fold is None else 2, "fold": fold or 0},
    }
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(about))
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return None if failed else score_run(folder, off, seed, f"fold {fold}", **scoring)


def score_run(folder, off, seed, fold, images="", truth=10, names=("background", "thing")):
    errors = np.random.default_rng([seed, off]).integers(0, 3, 6) + off
    samples = {
        f"{images} {fold} {n}": sample(stripe(truth), stripe(10 + error))
        for n, error in enumerate(errors)
    }
    return evaluate(folder, samples, names)["miou"]


def amend(folder, config=(), train="abc", val="z", ancestors="", masks="", start=None):
    """Give a run more settings and a card, on which each letter stands for a photo."""
    stored = yaml.safe_load((folder / "config.yaml").read_text())
    for key, value in dict(config).items():
        (stored["data"] if key.startswith("data.") else stored)[key.removeprefix("data.")] = value
    (folder / "config.yaml").write_text(yaml.safe_dump(stored))
    blank = PairDigest(*["0"] * len(PairDigest._fields))
    traces = {
        name: tuple(blank._replace(photo=photo, mask=photo + masks) for photo in photos)
        for name, photos in {"train": train, "val": val, "ancestors": ancestors}.items()
    }
    labels, preprocessing = Labels.of("ab"), Preprocessing("native", (32, 32))
    provenance = {"starting_weights": start} if start else {}
    card = ModelCard({}, labels, preprocessing, Record(**traces).to_json(), provenance)
    (folder / "card.json").write_text(card.to_json())


def compare(runs):
    text = succeed("compare", f"runs={runs}", f"output={runs / 'board'}")
    return text, pd.read_csv(runs / "board" / "leaderboard.csv")


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep [1] 数据")
    scores = [
        stage_run(root / f"{optimizer} {seed}", off, optimizer=optimizer, seed=seed)
        for optimizer, off in [("adam", 6), ("sgd", 0)]
        for seed in range(3)
    ]
    stage_run(root / "broken", "<video> ran out of memory", typed="optimizer.lr=-1", lr=-1)
    return root, scores


def test_seeds_share_a_row_and_only_the_choice_that_differs_is_shown(sweep):
    root, scores = sweep
    text, board = compare(root)
    assert list(board.optimizer) == ["sgd", "adam", "adam"]
    assert list(board.verdict[:2]) == ["best", "worse"]
    assert list(board.runs[:2]) == [3, 3]
    assert list(board.miou[:2]) == pytest.approx([np.mean(scores[3:]), np.mean(scores[:3])])
    assert board.miou_std[0] == pytest.approx(np.std(scores[3:], ddof=1))
    assert board.difference_low[1] < board.difference[1] < board.difference_high[1] < 0
    table, unranked = text.split("Not ranked")
    assert not any(key in table for key in ("optimizer.", "epochs", "seed", "model"))
    assert "optimizer.lr=-1" in unranked
    assert "ran out of memory" in unranked
    assert board.status[2] == "failed"
    page = Page(root / "board")
    assert "<video> ran out of memory" in page.text
    assert page.sources


def test_the_table_of_runs_leads_to_the_best_folder(sweep):
    root, scores = sweep
    table = segment.runs(root)
    assert list(table.miou[:6]) == sorted(scores, reverse=True)
    assert table.folder[0] == str(root / f"sgd {np.argmax(scores[3:])}")
    assert {"optimizer", "seed"} <= set(table)
    assert not {"epochs", "optimizer._target_", "output"} & set(table)
    assert list(table.status) == ["finished"] * 6 + ["failed"]


def test_a_difference_within_the_noise_is_not_called_real(tmp_path):
    for lr, seeds in [(0.1, (0, 1, 2)), (0.2, (3, 4, 5))]:
        for seed in seeds:
            stage_run(tmp_path / f"{seed}", lr=lr, seed=seed)
    _, board = compare(tmp_path)
    assert board.difference[1] < 0
    assert list(board.verdict) == ["best", "no clear difference"]
    assert set(board["optimizer.lr"]) == {0.1, 0.2}


def test_one_seed_gives_a_weaker_verdict_and_copies_of_it_add_nothing(tmp_path):
    stage_run(tmp_path / "a")
    stage_run(tmp_path / "b", 6, optimizer="sgd", lr=0.5, typed="optimizer=sgd optimizer.lr=0.5")
    shutil.copytree(tmp_path / "b", tmp_path / "b again")
    _, board = compare(tmp_path)
    assert board.verdict[1] == "worse with this seed"
    assert list(board["optimizer.lr"]) == [0.001, 0.5]


def test_folds_share_a_row_unless_one_is_missing(tmp_path):
    for lr, off, folds in [(0.1, 0, (0, 1)), (0.2, 6, (0, 1)), (0.3, 0, (0,))]:
        for fold in folds:
            stage_run(tmp_path / f"{lr} {fold}", off, lr=lr, fold=fold)
    text, board = compare(tmp_path)
    assert board[["ranking", "rank", "optimizer.lr", "runs"]].values.tolist() == [
        [1, 1, 0.1, 2],
        [1, 2, 0.2, 2],
        [2, 1, 0.3, 1],
    ]
    assert "12 validation images in 2 folds" in text


@pytest.mark.parametrize(
    ("cause", "change"),
    [("images", {"images": "other"}), ("masks", {"truth": 11}), ("classes", {"names": "ab"})],
)
def test_runs_scored_differently_are_not_ranked_together(tmp_path, cause, change):
    stage_run(tmp_path / "a")
    stage_run(tmp_path / "b", seed=1, **change)
    text, board = compare(tmp_path)
    assert f"different validation {cause}" in text
    assert board[["ranking", "rank"]].values.tolist() == [[1, 1], [2, 1]]
    assert segment.runs(tmp_path).validation_set.nunique() == 2


@pytest.mark.parametrize(
    ("column", "config", "change"),
    [
        ("trained_on", {}, {"train": "abd"}),
        ("trained_on", {}, {"masks": "retouched"}),
        ("starting_weights", {"init_from": "earlier"}, {"start": "retrained"}),
        ("starting_weights", {"init_from": "earlier"}, {"ancestors": "x"}),
        ("starting_weights", {"model.weights": "backbone.pt"}, {"start": "replaced"}),
    ],
)
def test_runs_that_learnt_from_other_inputs_are_not_averaged(tmp_path, column, config, change):
    scores = [stage_run(tmp_path / f"{seed}", 8 * seed, seed=seed) for seed in (0, 1)]
    amend(tmp_path / "0", config)
    amend(tmp_path / "1", config, **change)
    text, board = compare(tmp_path)
    assert list(board.miou) == pytest.approx(scores)
    assert list(board["rank"]) == [1, 2]
    for table in (board, segment.runs(tmp_path)):
        assert {"trained_on", "starting_weights"} & set(table) == {column}
        assert table[column].nunique(dropna=False) == 2
    assert column in text
    assert column in Page(tmp_path / "board").text


def test_the_same_inputs_are_one_variant_wherever_they_lay(tmp_path):
    for seed, train in enumerate(["abc", "cba"]):
        stage_run(tmp_path / f"{seed}", seed=seed)
        config = {"data.root": f"disk {seed}", "data.workers": seed, "init_from": f"copy {seed}"}
        amend(tmp_path / f"{seed}", config, train, start="the same")
    stage_run(tmp_path / "failed before its card", "No such folder.")
    text, board = compare(tmp_path)
    assert board.runs[0] == 2
    assert not any(key in text for key in ("data.root", "data.workers", "init_from", "trained_on"))


@pytest.mark.parametrize(("second_train", "runs"), [("ab", [2]), ("abx", [1, 1])])
def test_folds_are_one_variant_if_they_divide_one_set(tmp_path, second_train, runs):
    for fold, (train, val) in enumerate([("cd", "ab"), (second_train, "cd")]):
        stage_run(tmp_path / f"{fold}", fold=fold)
        amend(tmp_path / f"{fold}", train=train, val=val)
    assert list(compare(tmp_path)[1].runs) == runs


def test_a_run_that_knows_no_groups_is_paired_on_those_of_the_other(tmp_path):
    def stage(folder, widths, groups, frames):
        stage_run(folder, lr=widths[0])
        items = [Item(f"{n}", (20, 20), f"{n % 6} {n}", "") for n in range(6 * frames)]
        sheet = ScoreSheet(Labels.of("ab"), items, groups and groups * frames)
        for n in range(len(items)):
            sheet.add(n, measure(stripe(10), stripe(widths[n % 6]), np.zeros((1, 1, 2))))
        sheet.save_counts(folder)
        (folder / "metrics.json").write_text(json.dumps(sheet.metrics()))

    def board(name, groups, frames):
        stage(tmp_path / name / "old", [10, 10, 11, 15, 10, 12], None, frames)
        with np.load(tmp_path / name / "old" / "counts.npz") as counts:
            as_of_0_2_0 = {key: counts[key] for key in ("confusion", "pools")}
        np.savez(tmp_path / name / "old" / "counts.npz", **as_of_0_2_0)
        stage(tmp_path / name / "new", [14, 12, 13, 11, 15, 12], groups, frames)
        return compare(tmp_path / name)[1].iloc[1]

    clips, stills = board("clips", [5, 3, 1, 0, 2, 4], 20), board("stills", None, 1)
    assert clips.difference_low == pytest.approx(stills.difference_low)
    assert clips.difference_high == pytest.approx(stills.difference_high)
    assert clips.verdict == "no clear difference"
    assert board("frames", None, 20).verdict == "worse with this seed"
    assert board("one clip", [0] * 6, 20).verdict == "too few images"


def test_a_sweep_with_no_score_lists_what_went_wrong(tmp_path):
    stage_run(tmp_path / "a", "The loss is NaN.")
    stage_run(tmp_path / "b", "")
    (tmp_path / "b" / "run.json").write_text("{")
    text, board = compare(tmp_path)
    assert "The loss is NaN." in text
    assert list(board.status) == ["failed", "unreadable"]


def test_mistakes_are_refused(tmp_path):
    assert "is not a folder" in refuse("compare", f"runs={tmp_path / 'none'}")
    assert "holds no run" in refuse("compare", f"runs={tmp_path}")
    stage_run(tmp_path / "a")
    assert "choose another output" in refuse("compare", f"runs={tmp_path}", f"output={tmp_path}/a")
    stage_run(tmp_path / "b", lr=0.5)
    (tmp_path / "a" / "counts.npz").write_bytes(b"")
    assert "counts.npz" in refuse("compare", f"runs={tmp_path}", f"output={tmp_path}/board")
