"""Running a command in a process of its own, and reading what it cost."""

import json
import os
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    text: str
    seconds: float
    megabytes: float
    """Peak resident memory. It includes this process's own, so callers import nothing heavy."""


def measure(*arguments):
    """Run `python ARGUMENTS`, which must succeed."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    text = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{text}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(text, time.perf_counter() - start, usage.ru_maxrss * unit / 1e6)


def segment(command, *overrides):
    return measure("-m", f"segment.{command}", *overrides)


def shapes(folder, images, size):
    call = f"write_shapes(Path({str(folder)!r}), images={images}, size={size})"
    measure("-c", f"from pathlib import Path; from segment.data.shapes import write_shapes; {call}")
    return folder


def read_json(path):
    return json.loads(path.read_bytes())


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
