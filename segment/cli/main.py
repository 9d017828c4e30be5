"""From a command line to the command's function, and from its result to the terminal."""

from functools import partial

from segment.cli.arguments import Arguments
from segment.cli.command import Invocation, launch
from segment.cli.mistakes import exit_on_mistake
from segment.cli.schema import function_of
from segment.core.errors import require
from segment.core.keys import keys_of
from segment.core.outputs import Incomplete
from segment.core.process import preload_in_children


def run(command: str) -> None:
    """Be `python -m segment.COMMAND`."""
    with exit_on_mistake():
        arguments = Arguments.of(command)
        if arguments.sweep and not arguments.help:
            from segment.cli.sweep import sweep

            sweep(command, partial(call, command), arguments)
        else:
            launch(command, partial(call, command), arguments)


def call(command: str, invocation: Invocation) -> None:
    """Give the command's function its keys as plain arguments, and print its result."""
    if command == "train":  # whose config is nested, and is stored with the run
        from segment.cli.training import train

        preload_in_children("segment.data.loading.datasets")
        if result := train(invocation):
            print(result)
        return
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
