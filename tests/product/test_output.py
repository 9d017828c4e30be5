"""Each command in a process of its own, with every warning on, says only what it means to."""

import re

import pytest
from commands import finish, start
from data.miniature import write_wedges
from tiny import TINY_DINO

OURS = re.compile(
    r"""(?x) $ | [-\ ]+$ | (\#|\ +id)\ {4} | \ *\d+\ {4} | \ +[\d,]+\ +\(void\)$  # tables
    | \ *\d+%\ +epoch | \ \ (float|int8)\ +mIoU | With\ \d+\ of | \d+\ images\ in\ | Cached
    | images\ is\ N
    | (Data:|Mask\ encoding:|Training\ on|Starting\ 2|The\ model\ finds|Trial|To\ train\ on)\s
    | (mIoU|Pixel\ accuracy|IoU:|It\ takes|It\ equals|On\ \d+\ validation|Best\ run:|Wrote)\s
    """
)
COMMANDS = {
    "check": "check data.root={shapes}",
    "split": "split data.root={shapes}",
    "augment": "augment data.root={shapes}",
    "train": "train {quick} epochs=1 data.workers=1",
    "timm": "train {quick} epochs=1 " + " ".join(TINY_DINO),
    "ranks": "train {quick} epochs=1 trainer.accelerator=cpu trainer.devices=2",
    "sweep": "train -m {quick} epochs=1 sweep=optuna hydra.sweeper.n_trials=1 data.workers=1",
    "evaluate": "evaluate checkpoint={run}",
    "predict": "predict checkpoint={run} input={shapes}/images",
    "export": "export checkpoint={run} int8=true max_loss=100",
    "compare": "compare runs={run}",
}


def assert_only_its_own_words(command, *keys, output):
    status, text = finish(start(f"segment.{command}", *keys, f"output={output}"))
    lines = text.splitlines()
    assert status == 0 and "Warning" not in text, text
    assert [line for line in lines if not OURS.match(line)] == []
    assert f"Wrote {output}" in lines[-1]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_ends_with_its_result(name, shapes, quick, trained_run, tmp_path):
    line = COMMANDS[name].format(shapes=shapes, quick=" ".join(quick), run=trained_run)
    assert_only_its_own_words(*line.split(), output=tmp_path)


def test_reading_coco_is_as_quiet(tmp_path):
    root = write_wedges(tmp_path / "data")
    assert_only_its_own_words("check", f"data.root={root}", output=tmp_path / "out")
