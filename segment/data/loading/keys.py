"""The `data` keys that say how samples reach the network. Checking them needs no torch."""

from typing import Any

from segment.core.errors import require, require_choice, require_number

LOADER_KEYS = ("size", "resize", "zoom", "batch_size", "workers", "cache_gb")


def check_loader_keys(
    size: Any, resize: Any, zoom: Any, batch_size: Any, workers: Any, cache_gb: Any
) -> None:
    if size != "auto":
        is_pair = isinstance(size, list | tuple) and len(size) == 2
        require(is_pair, f"data.size={size} is not valid: give [height,width] or auto.")
        for side in size:
            require_number("a side of data.size", side, 8, whole=True)
    require_choice("data.resize", resize, ["scale", "stretch", "native"])
    if zoom != "auto":
        require_number("data.zoom", zoom, 0.1)
    if batch_size != "auto":
        require_number("data.batch_size", batch_size, 1, whole=True)
    if workers != "auto":
        require_number("data.workers", workers, 0, whole=True)
    require_number("data.cache_gb", cache_gb, 0)
