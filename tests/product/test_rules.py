"""The rules that hold for every command: no file is lost or overlooked, and a refusal is clean."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from commands import refuse, run, succeed
from data.miniature import check, opened, write_set
from faults import fault
from tiny import json_of

from segment.core.errors import UserError
from segment.core.files import write_text
from segment.core.ledger import Ledger, Version, fingerprint
from segment.core.outputs import claim

# The keys, a file that the command writes, and a key that is a mistake.
COMMANDS = {
    "check": ("check data.root={data}", "report.html", "data.root=nowhere"),
    "split": ("split data.root={data} data.folds=2", "fold1/val.txt", "data.folds=99"),
    "augment": ("augment data.root={data} copies=1", "masks/train/*", "copies=0"),
    "evaluate": ("evaluate checkpoint={run}", "metrics.json", "split=none"),
    "predict": (
        "predict checkpoint={run} input={data}/images areas=true",
        "areas.csv",
        "input={run}/run.json",
    ),
    "compare": ("compare runs={run}", "leaderboard.csv", "runs={data}"),
    "export": ("export checkpoint={run}", "model.onnx", "checkpoint={data}"),
    "train": ("train {quick} epochs=1", "val.txt", "data.val_split=none"),
    "sweep": ("train -m {quick} epochs=1", "leaderboard.csv", "model=none,nothing"),
    "trials": ("split -m data.root={data} data.split_seed=0,1", "multirun.yaml", "data.folds=99"),
}


@pytest.fixture
def words(shapes, quick, trained_run):
    return lambda line: line.format(data=shapes, quick=" ".join(quick), run=trained_run).split()


def snapshot(folder):
    return {file: file.is_file() and file.read_bytes() for file in folder.rglob("*")}


def as_version_0_2(folder, command):
    (folder / ".segment" / "files.jsonl").unlink()
    owners = {file.name: command for file in folder.glob("[!.]*")}
    (folder / ".segment" / "owners.json").write_text(json.dumps(owners))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_refused_command_leaves_nothing(name, words, tmp_path, monkeypatch):
    line, written, mistake = COMMANDS[name]
    monkeypatch.chdir(tmp_path)
    for output in ("output=new/deep", "output=.", "output=null"):
        refuse(*words(f"{line} {mistake}"), output)
        assert not snapshot(tmp_path)

    (own := tmp_path / written.replace("*", "a.png")).parent.mkdir(parents=True, exist_ok=True)
    own.write_text("the user's")
    before = snapshot(tmp_path)
    assert "did not write it" in refuse(*words(line), "output=.")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "train"])
def test_a_command_replaces_its_own_files_until_they_are_edited(name, words, tmp_path):
    line, written, _ = COMMANDS[name]
    succeed(*words(line), f"output={tmp_path / 'first'}")
    folder = shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copy)
    if name not in ("export", "sweep"):  # they are slow, and their own tests repeat them
        assert "Kept" not in succeed(*words(line), f"output={folder}")
    edited = next(folder.glob(written))
    edited.write_bytes(edited.read_bytes()[::-1])
    before = snapshot(folder)
    assert f"{edited} was changed after segment wrote it. Move it away" in refuse(
        *words(line), f"output={folder}"
    )
    assert snapshot(folder) == before


def write_list(folder, command, text):
    with claim(folder, command, ["val.txt"]):
        write_text(folder / "val.txt", text)


def test_an_edit_that_keeps_the_size_and_time_is_noticed(tmp_path):
    write_list(tmp_path, "split", "a")
    before = (file := tmp_path / "val.txt").stat()
    file.write_text("b")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(UserError, match="was changed"):
        write_list(tmp_path, "split", "c")
    assert file.read_text() == "b"


def test_a_result_of_another_command_is_not_replaced(quick, shapes, tmp_path):
    succeed("split", f"data.root={shapes}", f"output={tmp_path}")
    before = snapshot(tmp_path)
    text = refuse("train", *quick, "epochs=1", f"output={tmp_path}")
    assert "is a result of segment.split" in text
    assert snapshot(tmp_path) == before


def test_two_writers_of_one_ledger_know_each_others_files(tmp_path):
    write_list(tmp_path, "train", "a")
    first, second = Ledger(tmp_path, "train"), Ledger(tmp_path, "train")
    first.record("one", Version("train"))
    second.record("two", Version("train"))
    assert second.writer("one") == second.writer("two") == "train"


def test_a_pair_added_to_augments_output_is_kept(shapes, tmp_path):
    keys = "augment", f"data.root={shapes}", "copies=1", f"output={tmp_path}"
    succeed(*keys)
    shutil.copy(shapes / "images/0000.jpg", tmp_path / "images/train/0000__copy2.jpg")
    before = snapshot(tmp_path)
    assert "0000__copy2.jpg exists, and segment did not" in refuse(*keys)
    assert snapshot(tmp_path) == before


def test_a_stopped_run_continues_and_keeps_what_was_edited(quick, tmp_path):
    run("train", *quick, "epochs=2", fault("Signal", 7), f"output={tmp_path}")
    for name in ("config.yaml", "val.txt"):
        (tmp_path / name).write_text((tmp_path / name).read_text() + "# my note\n")
    assert "Kept config.yaml" in succeed("train", f"resume={tmp_path}", "trust=true")
    [kept] = tmp_path.glob(".segment/kept-*/*")
    assert "my note" in kept.read_text() and "my note" in (tmp_path / "val.txt").read_text()


def test_a_folder_of_version_0_2_is_renewed_and_loses_nothing(shapes, tmp_path):
    keys = "split", f"data.root={shapes}", f"output={tmp_path}"
    succeed(*keys)
    as_version_0_2(tmp_path, "split")
    (tmp_path / "val.txt").write_text("edited")
    assert "Kept val.txt" in succeed(*keys)
    assert [file.read_text() for file in tmp_path.glob(".segment/kept-*/*")] == ["edited"]


def test_a_mask_of_version_0_2_that_was_corrected_is_the_users(tmp_path):
    (state := tmp_path / ".segment").mkdir()
    (state / "owners.json").write_text('{"masks": "predict"}')
    (tmp_path / "masks").mkdir()
    with closing(sqlite3.connect(state / "predictions.db")) as database, database:
        database.execute("CREATE TABLE files (name, content, source)")
        for name in ("masks/a.png", "masks/b.png"):
            (tmp_path / name).write_text("predicted")
            row = name.encode(), fingerprint(tmp_path / name), "photo"
            database.execute("INSERT INTO files VALUES (?,?,?)", row)
    (tmp_path / "masks/b.png").write_text("corrected")
    assert Ledger(tmp_path, "predict").require_ours("masks/a.png")
    with pytest.raises(UserError, match="Move it away"):
        Ledger(tmp_path, "predict").require_ours("masks/b.png")


KILLED = """
import os, pathlib, sys
from segment.core.files import write_text
from segment.core.outputs import claim
def die(scratch, path, replace=pathlib.Path.replace):
    if sys.argv[2] == "after":
        replace(scratch, path)
    os._exit(9)
with claim(sys.argv[1], "split", ["val.txt"]) as folder:
    pathlib.Path.replace = die
    write_text(folder / "val.txt", sys.argv[2])
"""


def test_a_kill_leaves_the_commands_own_files_known(tmp_path):
    for moment in ("after", "before", "before"):
        assert subprocess.run([sys.executable, "-c", KILLED, tmp_path, moment]).returncode == 9
    with (tmp_path / ".segment" / "files.jsonl").open("a") as ledger:
        ledger.write('\n"val.txt"\t[["spl')  # as a full disk leaves it
    with claim(tmp_path, "split", ["val.txt"]):
        write_text(tmp_path / "val.txt", "whole")
    assert {file.name for file in tmp_path.rglob("*")} == {
        ".segment",
        "files.jsonl",
        "lock",
        "val.txt",
    }
    (tmp_path / "val.txt").write_text("edited")
    with pytest.raises(UserError, match="was changed"), claim(tmp_path, "split", ["val.txt"]):
        pass


def test_results_under_the_data_are_skipped_and_the_users_pairs_beside_them_are_not(
    trained_run, tmp_path
):
    write_set(root := tmp_path / "data")
    succeed("augment", f"data.root={root}", f"output={root / 'more'}")
    for name in ("first", "images"):
        keys = f"checkpoint={trained_run}", f"input={root / 'images'}", f"output={root / name}"
        assert "4 images in" in succeed("predict", *keys)
    for name, folder in zip("efg", ("more", "first", "stale"), strict=True):
        write_set(root / folder, names=[name])
    (root / "stale" / ".segment").mkdir()
    (root / "stale" / ".segment" / "owners.json").write_text('{"masks": "predict"}')
    assert sorted(item.name for item in opened(root).items("all")) == list("abcdefg")
    assert "results of segment.augment" in check(root)["warnings"]
    as_version_0_2(root / "more", "augment")
    assert len(opened(root).items("all")) == 7


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("evaluate checkpoint={run} tta.flip=false,true", "metrics.json"),
        ("predict checkpoint={run} input={data}/images/0000.jpg tta.flip=false,true", "masks"),
        ("check data.root={data} data.val_ratio=0.2,0.3,7", "check.json"),
    ],
)
def test_each_trial_of_a_sweep_has_its_own_folder(line, written, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, text = run(*words(line), "-m", "output=out")
    assert ("These trials failed: val_ratio-7_" in text) == bool(status) == line.endswith("7")
    assert len(list(tmp_path.glob(f"out/*-*_*/{written}"))) == 2
    assert [folder.name for folder in tmp_path.iterdir()] == ["out"]


def test_a_class_named_like_a_formula_stays_text(tmp_path):
    write_set(root := tmp_path / "data", classes=3)
    (root / "classes.txt").write_text("=1+1\n'@a\n'b")
    succeed("augment", f"data.root={root}", f"output={tmp_path / 'out'}")
    lines = (tmp_path / "out" / "classes.csv").read_text("utf-8-sig").splitlines()
    assert lines[1:] == ["0,'=1+1", "1,''@a", "2,'b"]
    assert opened(tmp_path / "out").labels.names == ("=1+1", "'@a", "'b")


def test_a_table_that_excel_has_open(quick, trained_run, tmp_path, monkeypatch):
    def replace(scratch, path, replace=Path.replace):
        if path.name in ("metrics.csv", "leaderboard.csv") and path.exists():
            raise PermissionError(13, "Access is denied")
        return replace(scratch, path)

    monkeypatch.setattr(Path, "replace", replace)
    text = succeed("train", *quick, "epochs=3", f"output={tmp_path}")
    assert text.count("open in another program") == 1
    assert len((tmp_path / "logs" / "metrics.new.csv").read_text().splitlines()) == 1 + 3
    assert json_of(tmp_path / "run.json")["status"] == "finished"

    keys = "compare", f"output={tmp_path / 'board'}"
    succeed(*keys, f"runs={trained_run}")
    assert "leaderboard.csv: it is open in another program" in refuse(*keys, f"runs={tmp_path}")
    monkeypatch.undo()
    succeed(*keys, f"runs={tmp_path}")
