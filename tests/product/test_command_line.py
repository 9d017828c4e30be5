"""What a newcomer types, and what they are told."""

import inspect
import re
from typing import TYPE_CHECKING

import pytest
from commands import refuse, succeed
from torch import nn

import segment
from segment.cli.help import overview
from segment.cli.schema import COMMANDS
from segment.core import installation
from segment.core.errors import UserError
from segment.core.installation import CONF

if TYPE_CHECKING:
    from torch.types import Device

OPTIONS = [f"{file.parent.name}={file.stem}" for file in sorted(CONF.glob("*/*.yaml"))]


class WrongChannels(nn.Conv2d):
    def __init__(self, num_classes):
        super().__init__(4, num_classes, 1)


class WrongClasses(nn.Conv2d):
    def __init__(self, num_classes):
        super().__init__(3, num_classes + 1, 1)


class Annotated(nn.Conv2d):
    def __init__(self, num_classes, device: Device = None):
        super().__init__(3, num_classes, 1, device=device)


@pytest.mark.parametrize(
    "typed", [*COMMANDS, *(f"train {option}" for option in OPTIONS if "sweep" not in option)]
)
def test_help_has_an_example_and_explains_every_key(typed):
    command, *options = typed.split()
    text = succeed(command, *options, "--help")
    keys = re.findall(r"^  ([\w.]+)=(\S+(?: \S+)*) *(.*)", text, re.M)
    assert f"  python -m segment.{command} " in text and f"segment.{command} " in overview()
    assert "output" in [key for key, *_ in keys]
    assert [key for key, value, meaning in keys if not meaning and " " not in value] == []


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("check my_data", "data.root=my_data"),
        ("train --epochs 3", "epochs=VALUE"),
        ("train lr=0.01", "Did you mean optimizer.lr?"),
        ("train data=.", "data.root=."),
        ("train model=mine", "--config-dir"),
    ],
)
def test_a_first_guess_is_answered_with_the_right_form(typed, told):
    assert told in refuse(*typed.split())


def test_flags_may_stand_between_keys():
    assert "seed: 7" in succeed("train", "epochs=2", "--cfg", "job", "seed=7", "~compile")


def test_init_from_names_the_model_to_give(trained_run, quick, tmp_path):
    keys = ("model=timm_fpn", f"init_from={trained_run}", f"output={tmp_path}")
    assert "Give model=mobilenet_segnet." in refuse("train", *quick, *keys)


@pytest.mark.parametrize(
    ("network", "told"), [("WrongChannels", "4 channels"), ("WrongClasses", "gives (2, 6, 32, 32)")]
)
def test_a_network_that_breaks_the_contract_is_refused(network, told, quick, tmp_path):
    keys = (f"model._target_={__name__}.{network}", f"output={tmp_path}")
    assert told in refuse("train", *quick, *keys)


def test_a_network_may_import_its_annotations_for_type_checkers_alone(quick, tmp_path):
    keys = (f"model._target_={__name__}.Annotated", "epochs=1", f"output={tmp_path}")
    assert "It takes num_classes, device." in refuse("train", *quick, *keys, "+model.depth=2")
    succeed("train", *quick, *keys)


def test_the_librarys_functions_show_their_signatures():
    takes = {
        name: [*inspect.signature(getattr(segment, name)).parameters]
        for name in dir(segment)
        if name in segment.__all__
    }
    assert [takes[name][0] for name in ("fit", "load", "runs")] == ["overrides", "path", "folder"]


def test_a_missing_extra_names_its_packages():
    with pytest.raises(UserError, match=r"pip install 'wandb>=[\d.]+'$"):
        installation.require_extra("wandb", "no_such_module", "logger=wandb")


def test_a_run_too_short_for_its_data_says_so_in_its_report(quick, tmp_path):
    succeed("train", *quick, "epochs=1", "trainer.limit_train_batches=1", f"output={tmp_path}")
    assert "saw only 22% of the training images" in (tmp_path / "report.html").read_text("utf-8")
