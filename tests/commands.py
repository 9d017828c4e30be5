"""Running the real commands from tests."""

import io
import logging
import runpy
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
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
