"""The mark on a file that we predicted, by which training knows that nobody has corrected it."""

from collections.abc import Callable, Iterable
from functools import reduce
from zlib import crc32

import numpy as np

PREDICTION_KEY = "segment_prediction"


def checksum(parts: Iterable[np.ndarray]) -> str:
    """Of a mask's stored ids, which may come in runs of rows."""
    return f"{reduce(lambda crc, ids: crc32(np.ascontiguousarray(ids).data, crc), parts, 0):08x}"


def is_prediction(notes: str, ids: Callable[[], Iterable[np.ndarray]]) -> bool:
    """Whether the text of a file's header has the mark, and it still fits the file's `ids`."""
    return PREDICTION_KEY in notes and checksum(ids()) in notes
