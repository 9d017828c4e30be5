"""A trial in a process of its own: what it leaks or crashes ends with that process."""

import sys
from typing import Any

from segment.cli import training_config
from segment.cli.mistakes import exit_on_mistake
from segment.cli.training import train_config
from segment.core.children import child_context, end_with_parent, preload_in_children
from segment.core.errors import UserError
from segment.core.process import show_log
from segment.core.progress import waiting
from segment.training.signals import passed_to_children


def run_apart(config: dict[str, Any], facts: dict[str, Any]) -> str | None:
    """The cause of the trial's failure, if any."""
    try:
        training_config.check(config)
    except UserError as mistake:
        print(f"Error: {mistake}", file=sys.stderr)
        return str(mistake)
    preload_in_children("segment.training.run")  # torch is imported once a sweep
    context = child_context()
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run_here, args=(config, facts, sender))
    with passed_to_children() as stop_request:
        with waiting("Starting"):
            child.start()
        if stop_request.made:  # before there was a child to tell
            child.terminate()
        child.join()
    if stop_request.made:
        raise KeyboardInterrupt
    if receiver.poll():
        return str(receiver.recv())
    killed = f"Its process ended with status {child.exitcode}; -9 usually means out of memory."
    return killed if child.exitcode else None


def _run_here(config: dict[str, Any], facts: dict[str, Any], sender: Any) -> None:
    end_with_parent()
    show_log()
    with exit_on_mistake():
        try:
            train_config(config, facts)
        except Exception as error:
            cause = str(error) if isinstance(error, UserError) else repr(error)
            sender.send(cause[:2000])  # short enough for the pipe to hold unread
            raise
