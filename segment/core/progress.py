"""Signs of life for someone who watches. A log file gets none of them."""

import sys
import threading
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
