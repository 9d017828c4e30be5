"""Starting processes without forking this one, whose threads may hold locks."""

import multiprocessing
import os
import sys
from threading import Thread
from typing import Any


def child_context(module: str) -> Any:
    """For processes that run `module`. On Linux a fork server imports it once for them all."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["segment.core.forkserver", module])
    return context


def end_with_parent() -> None:
    """Call it in a child, which would otherwise outlive a parent that is killed."""
    parent = multiprocessing.parent_process()
    assert parent

    def watch() -> None:
        parent.join()
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def require_main_guard() -> None:
    """A new child imports the main script when it has its name, but not yet its parent."""
    is_child = multiprocessing.current_process().name != "MainProcess"
    if is_child and not multiprocessing.parent_process():
        print(  # a fork server's child would drop the message of an exit
            f"Error: loader workers and ranks import {sys.argv[0]}, which would train again. "
            'Put its work under `if __name__ == "__main__":`.',
            file=sys.stderr,
        )
        sys.exit(1)
