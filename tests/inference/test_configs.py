import pytest

from segment.cli.command import compose
from segment.cli.schema import COMMANDS
from segment.core.installation import CONF

REQUIRED = {
    "evaluate": ["checkpoint=a"],
    "predict": ["checkpoint=a", "input=b"],
    "export": ["checkpoint=a"],
    "suggest": ["input=a"],
    "compare": ["runs=a"],
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_key_named_as_a_config_group_can_be_set(command):
    """Hydra takes `key=` for the folder of that name, which must be among the defaults."""
    invocation = compose(command, REQUIRED.get(command, []))
    groups = {key for key in invocation.config if (CONF / key).is_dir()}
    assert groups <= invocation.choices.keys()


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_precision_can_be_chosen(command):
    assert compose(command, [*REQUIRED[command], "precision=bf16"]).config["precision"] == "bf16"
