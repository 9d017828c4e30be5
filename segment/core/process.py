"""What a command sets for its whole process: the log, threads and the allocator."""

import ctypes
import logging
import os
import platform
import sys

from tqdm import tqdm

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MEGABYTE = 2**20


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)


def show_log() -> None:
    log = logging.getLogger("segment")
    log.handlers = [_AboveProgressBars()]
    log.propagate = False
    log.setLevel(logging.INFO)


def tune_process() -> None:
    """Call it before torch is imported."""
    # Beside another busy program, OpenMP's threads would spin for each other on one core.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is fetched from the kernel anew, a page fault at a time.
        mallopt = ctypes.CDLL(None).mallopt
        if not mallopt(M_MMAP_THRESHOLD, 128 * MEGABYTE):
            mallopt(M_MMAP_THRESHOLD, 32 * MEGABYTE)  # the most that an older glibc takes
        mallopt(M_TRIM_THRESHOLD, 1024 * MEGABYTE)
