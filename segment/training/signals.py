"""Stopping on Ctrl-C or SIGTERM without losing work."""

import multiprocessing
import signal
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

from segment.core.process import STOP_SIGNALS


class Interrupted(Exception):
    """Training has saved, and stopped because it was asked to."""


class StopRequest:
    """Notes a signal for the next safe moment. A second Ctrl-C stops at once."""

    made = False

    def listen(self, then: Callable[[], None] = lambda: None) -> None:
        def note(number: int, _: Any) -> None:
            self.made = True
            if number == signal.SIGINT:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            then()

        _handle(dict.fromkeys(STOP_SIGNALS, note))


@contextmanager
def handlers_restored() -> Generator[None]:
    """Within, SIGTERM acts as Ctrl-C does until something else listens for it."""
    before = {number: signal.getsignal(number) or signal.SIG_DFL for number in STOP_SIGNALS}
    _handle({signal.SIGTERM: signal.default_int_handler})
    try:
        yield
    finally:
        _handle(before)


@contextmanager
def passed_to_children() -> Generator[StopRequest]:
    """For a process that waits while its children train: it is they who must save."""

    def tell_children() -> None:
        for child in multiprocessing.active_children():
            child.terminate()

    with handlers_restored():
        request = StopRequest()
        request.listen(tell_children)
        yield request


def _handle(handlers: dict[signal.Signals, Any]) -> None:
    if threading.current_thread() is threading.main_thread():
        for number, handler in handlers.items():
            signal.signal(number, handler)
