"""Counting the classes of masks by their runs, which are far fewer than their pixels."""

import numpy as np

_CHUNK = 1 << 20


def joint_counts(first: np.ndarray, second: np.ndarray, classes: int) -> np.ndarray:
    """How many pixels have each pair of class indices, with a last row and column for void."""
    first, second, side = first.ravel(), second.ravel(), classes + 1
    counts = np.zeros(side * side, np.int64)
    for start in range(0, first.size, _CHUNK):
        rows, columns = first[start : start + _CHUNK], second[start : start + _CHUNK]
        changes = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
        heads = np.append(0, np.flatnonzero(changes) + 1)
        row, column = (np.minimum(part[heads], classes, dtype=np.intp) for part in (rows, columns))
        np.add.at(counts, row * side + column, np.diff(heads, append=rows.size))
    return counts.reshape(side, side)
