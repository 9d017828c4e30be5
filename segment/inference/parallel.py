"""Working on several images at once, each in a thread of its own.

On a CPU this beats sharing every layer among the cores: nothing waits or spins, and reading,
upsampling and writing run in parallel too. On a GPU the threads keep the device fed.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

from segment.inference.backend import Backend

_MAX_THREADS = 8  # past this, threads wait for the interpreter lock and only cost memory
PIXELS_IN_FLIGHT = 150_000_000
"""Each takes about 12 bytes. A larger image goes alone."""
_thread = threading.local()


def parallel_map[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    backend: Backend,
    pixels: Callable[[Item], int],
) -> Iterator[Result]:
    """`map(work, items)`, with a bounded number of items and of their `pixels` taken ahead."""
    cores, items = backend.cores, iter(items)
    first = list(islice(items, min(cores, _MAX_THREADS)))
    threads, items = len(first), chain(iter(first), items)
    del first
    if threads < 2 or getattr(_thread, "is_worker", False):
        yield from map(work, items)
        return

    started = threading.Barrier(threads)

    def start_worker(share: int) -> None:
        _thread.is_worker = True
        try:
            backend.use_cores(share)
        finally:
            started.wait()

    pool = ThreadPoolExecutor(threads)
    pending: deque[tuple[Future[Result], int]] = deque()
    try:
        list(pool.map(start_worker, [cores // threads] * threads))
        backend.use_cores(cores)  # torch gives any new thread the count that was set last
        for item in items:
            own = pixels(item)
            while pending and (
                len(pending) > 2 * threads
                or own + sum(held for _, held in pending) > PIXELS_IN_FLIGHT
            ):
                yield pending.popleft()[0].result()
            pending.append((pool.submit(work, item), own))
        while pending:
            yield pending.popleft()[0].result()
    finally:
        started.abort()
        pool.shutdown(cancel_futures=True)
