"""The terminal: progress bars, which a log file does not get, and our log above them."""

import logging
import sys
import threading
import warnings
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, title: str, **options: Any) -> tqdm:
    """A bar that goes away when it is done."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(items, title, **{"leave": False, "disable": not watched, **options})


@contextmanager
def ticking(bar: tqdm) -> Generator[tqdm]:
    """Keep the bar's clock running through steps that take long, and close it afterwards."""
    done = threading.Event()

    def tick() -> None:
        while not done.wait(1):
            bar.refresh()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield bar
    finally:
        done.set()
        ticker.join()
        bar.close()


def waiting(title: str) -> Any:
    """A context for work that cannot tell how far it is."""
    return ticking(progress(None, title, bar_format="{desc} {elapsed}"))


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)


@contextmanager
def showing_log() -> Generator[None]:
    """Within, our log goes to the terminal, above the progress bars."""
    log = logging.getLogger("segment")
    before = log.handlers, log.propagate, log.level
    log.handlers, log.propagate = [_AboveProgressBars()], False
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "IProgress not found")  # no bar here is a widget
            yield
    finally:
        log.handlers, log.propagate = before[:2]
        log.setLevel(before[2])
