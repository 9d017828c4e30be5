"""Starting processes without forking this one, whose threads may hold locks."""

import multiprocessing
import os
import sys
from threading import Thread
from typing import Any


def child_context() -> Any:
    return multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")


def preload_in_children(module: str) -> None:
    """Have the fork server import `module` once for all. It holds for the whole process."""
    if sys.platform == "linux":
        multiprocessing.set_forkserver_preload(["segment.core.forkserver", module])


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
