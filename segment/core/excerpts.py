"""A few out of many, to show or to measure on."""

from collections.abc import Iterable, Sequence


def some(values: Iterable[object], limit: int = 12) -> str:
    """The first few of `values`, for a message."""
    texts = list(map(str, values))
    return ", ".join(texts[:limit]) + (f", ... ({len(texts)} in all)" if texts[limit:] else "")


def evenly[Element](elements: Sequence[Element], most: int) -> list[Element]:
    """At most `most`, spread from the first to the last, since neighbours are often alike."""
    count = min(most, len(elements))
    step = (len(elements) - 1) / max(1, count - 1)
    return [elements[round(place * step)] for place in range(count)]
