"""Loader workers, which inherit nothing from the trainer."""

import os
import shutil
from multiprocessing import active_children
from multiprocessing.process import BaseProcess
from pathlib import Path
from unittest.mock import Mock

import pytest
from commands import finish, refuse, run, start
from data.miniature import shape, write_labelme, write_wedges
from faults import fault
from lightning.pytorch import Callback
from tiny import TINY_DINO, json_of, log_of, same_weights

import segment
from segment.models.checkpoint import read_checkpoint


class HideTrainingPhotos(Callback):
    def __init__(self, root, run):
        self.images, self.listed = Path(root, "images"), Path(run, "train.txt")

    def on_fit_start(self, *_):
        for name in self.listed.read_text().split():
            (self.images / f"{name}.jpg").unlink()


class WatchChildren(Callback):
    def on_fit_start(self, *_):
        self.others, WatchChildren.seen = set(active_children()), []

    def on_train_start(self, *_):
        self.seen.append(set(active_children()) - self.others)

    on_train_end = on_train_start


def labelme(root):
    for name in "abcdef":
        write_labelme(root, name, shape("box", "rectangle", [3, 4], [30, 20]))
    return (f"data.root={root}",)


CASES = {
    "mask files": lambda _: (),
    "labelme": labelme,
    "coco": lambda root: (f"data.root={write_wedges(root)}",),
    "part in memory": lambda _: ("data.cache_gb=0.00005",),
    "native on disk": lambda _: ("data.cache_gb=0", "data.resize=native"),
    "cached features": lambda _: (*TINY_DINO, "features.views=2"),
}


@pytest.mark.parametrize("case", CASES)
def test_workers_start_without_a_fork_and_change_nothing(case, quick, tmp_path, monkeypatch):
    monkeypatch.delattr(os, "fork")
    keys = (*quick, *CASES[case](tmp_path / "data"), "epochs=2")
    alone, helped = (
        segment.fit(*keys, f"data.workers={count}", f"output={tmp_path}/{count}")
        for count in (0, 2)
    )
    assert same_weights(alone, helped)
    assert log_of(alone).val_loss.equals(log_of(helped).val_loss)


def test_workers_decode_no_photo_that_is_in_memory(quick, shapes, tmp_path):
    root, run = shutil.copytree(shapes, tmp_path / "data"), tmp_path / "run"
    hide = f"{{_target_:{__name__}.HideTrainingPhotos,root:'{root}',run:'{run}'}}"
    keys = (f"data.root={root}", "data.workers=2", f"+trainer.callbacks.hide={hide}")
    segment.fit(*quick, *keys, "epochs=2", f"output={run}")
    assert log_of(run).epoch.iloc[-1] == 2 and len(list(root.glob("images/*"))) == 2


def test_workers_finish_a_validation_after_sigterm_to_every_process(quick, tmp_path):
    keys = ("epochs=4", "data.workers=1", "data.val_ratio=0.4", f"output={tmp_path}")
    strike = fault("SignalEveryProcessInValidation", 6)
    status, text = finish(start("segment.train", *quick, *keys, strike))
    assert status == 130 and "Traceback" not in text, text
    assert read_checkpoint(tmp_path / "checkpoints/last.ckpt")[0]["global_step"] == 6


def test_ctrl_c_while_workers_start_is_no_crash(quick, tmp_path, monkeypatch):
    monkeypatch.setattr(BaseProcess, "start", Mock(side_effect=KeyboardInterrupt))
    assert run("train", *quick, "data.workers=1", f"output={tmp_path}").status == 130
    assert json_of(tmp_path / "run.json")["status"] == "interrupted"


def test_a_worker_that_dies_on_receiving_its_data_is_named(quick, tmp_path, monkeypatch):
    monkeypatch.setattr(BaseProcess, "start", Mock(side_effect=BrokenPipeError))
    assert "loader worker ended" in refuse("train", *quick, "data.workers=1", f"output={tmp_path}")


def test_the_same_workers_serve_from_before_the_first_step(quick, tmp_path):
    watch = f"+trainer.callbacks.watch={{_target_:{__name__}.WatchChildren}}"
    segment.fit(*quick, "epochs=2", "data.workers=1", watch, f"output={tmp_path}")
    first, last = WatchChildren.seen
    assert first == last and len(first) == 2


@pytest.mark.parametrize("guarded", [True, False])
def test_a_script_trains_once_or_is_told_of_its_missing_guard(guarded, quick, tmp_path):
    call = f"segment.fit(*{quick}, 'epochs=1', 'data.workers=1')"
    guard = "if __name__ == '__main__': " * guarded
    (tmp_path / "script.py").write_text(f"import segment\n{guard}{call}\n")
    status, text = finish(start("script", cwd=tmp_path))
    assert (status == 0) == guarded == ("Put its work under" not in text), text
    assert len(list(tmp_path.glob("outputs/*"))) == guarded
