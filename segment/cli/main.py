"""From a command line to the command's function, and from its result to the terminal."""

from functools import partial

from segment.cli.arguments import Arguments
from segment.cli.command import Invocation, launch
from segment.cli.mistakes import exit_on_mistake
from segment.cli.schema import function_of
from segment.cli.trials import sweep_command
from segment.core.errors import require
from segment.core.keys import keys_of
from segment.core.outputs import Incomplete
from segment.core.process import preload_in_children


def run(command: str) -> None:
    """Be `python -m segment.COMMAND`."""
    task = _train if command == "train" else partial(_call, command)
    with exit_on_mistake():
        arguments = Arguments.of(command)
        if arguments.help or not arguments.sweep:
            launch(command, task, arguments)
        elif command == "train":
            from segment.cli.sweep import sweep_training

            sweep_training(arguments)
        else:
            sweep_command(command, task, arguments)


def _train(invocation: Invocation) -> None:
    """Its config is nested and is stored with the run, so it is passed on whole."""
    from segment.cli.training import train

    preload_in_children("segment.data.loading.datasets")
    if result := train(invocation):
        print(result)


def _call(command: str, invocation: Invocation) -> None:
    """Give the command's function its keys as plain arguments, and print its result."""
    function, arguments = function_of(command), {}
    for key in keys_of(function):
        section = key.name.rpartition(".")[0]
        holder = invocation.config[section] if section else invocation.config
        require(isinstance(holder, dict), f"Give {key.name}= and its like, not {section}=.")
        is_change = key.option and key.default is None
        name = key.name.rpartition(".")[2]
        arguments[key.argument] = invocation.typed_keys(name) if is_change else holder[name]
    try:
        print(function(**arguments))
    except Incomplete as incomplete:
        print(incomplete.result)
        raise
