"""Processes: what a command sets for its own, and starting others without forking it."""

import atexit
import ctypes
import gc
import multiprocessing
import os
import platform
import signal
import sys
import warnings
from contextlib import suppress
from functools import cache
from threading import RLock, Thread
from typing import Any

from PIL import Image
from tqdm import tqdm

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MEGABYTE = 2**20


@cache
def exit_quickly() -> None:
    """Leave the objects to the system at exit: collecting torch's takes up to two seconds."""
    atexit.register(_abandon_objects)


def _abandon_objects() -> None:
    gc.freeze()
    # Native modules made with nanobind, such as triton, would list them as leaks once Python has
    # ended. They lose the descriptor, while Python can still report errors.
    with suppress(OSError):  # as when it is closed already
        sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def tune_process() -> None:
    """Only for a process of our own. Call it before torch is imported."""
    Image.MAX_IMAGE_PIXELS = None  # `open_image` has a limit of its own
    gc.set_threshold(10_000)  # or it searches torch's million objects again and again as they load
    tqdm.set_lock(RLock())  # its own is shared between processes, and starts one to track it
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # its tips are on settings of ours
    warnings.filterwarnings("ignore", "__array__ implementation", module="pycocotools")
    # Beside another busy program, OpenMP's threads would spin for each other on one core.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is fetched from the kernel anew, a page fault at a time.
        mallopt = ctypes.CDLL(None).mallopt
        if not mallopt(M_MMAP_THRESHOLD, 128 * MEGABYTE):
            mallopt(M_MMAP_THRESHOLD, 32 * MEGABYTE)  # the most that an older glibc takes
        mallopt(M_TRIM_THRESHOLD, 1024 * MEGABYTE)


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
