"""Running the real commands from tests."""

import io
import logging
import os
import runpy
import subprocess
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch


class Result(NamedTuple):
    status: int
    text: str


def run(command, *arguments):
    """`python -m segment.COMMAND ARGUMENTS` in this process, which spares importing torch anew."""
    text, status = io.StringIO(), 0
    with (
        patch.object(sys, "argv", [command, *map(str, arguments)]),
        patch.object(logging.getLogger("segment"), "handlers", []),
        redirect_stdout(text),
        redirect_stderr(text),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".*found in sys.modules", RuntimeWarning)
        try:
            runpy.run_module(f"segment.{command}", run_name="__main__")
        except SystemExit as stop:
            status = stop.code or 0
    if isinstance(status, str):
        return Result(1, text.getvalue() + status)
    return Result(status, text.getvalue())


def succeed(command, *arguments):
    result = run(command, *arguments)
    assert result.status == 0, result.text
    return result.text


def refuse(command, *arguments):
    result = run(command, *arguments)
    assert result.status != 0, result.text
    return result.text


def start(*arguments, **options):
    """`python -m ARGUMENTS` in a process group of its own, with its output and warnings piped."""
    loud = {"PYTHONWARNINGS": "default", "PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(
        [sys.executable, "-m", *map(str, arguments)],
        env=os.environ | loud | {"PYTHONPATH": str(Path(__file__).parent)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    )


def finish(process):
    """Returns only once every process that shares the pipe has ended, workers too."""
    text, _ = process.communicate(timeout=600)
    return Result(process.returncode, text)
