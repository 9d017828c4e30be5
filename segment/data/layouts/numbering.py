"""Ids for classes that a format knows only by name."""

from collections.abc import Collection, Iterable, Mapping

from segment.core.errors import require
from segment.core.excerpts import some
from segment.data.layouts import UNLABELLED, is_background
from segment.data.layouts.class_files import IGNORE_LABEL


def number_labels(
    used: Collection[str], declared: Mapping[int, str], *, sparse: bool = False
) -> tuple[dict[int, str], dict[str, int]]:
    """The classes by id, with background at 0 if there is any, and the id of each label."""
    labels = {label for label in used if label != IGNORE_LABEL and not is_background(label)}
    names = dict(declared) or dict(enumerate(sorted(labels), start=1))
    unknown = sorted(labels - set(names.values()))
    require(
        not unknown,
        f"The annotations use labels that the class list lacks: {some(unknown)}. "
        "Add them to the list or to data.classes, and merge or void any with data.map.",
    )
    has_background = not sparse or any(map(is_background, [*used, *names.values()]))
    if has_background and not is_background(names.get(0, "")):
        names = {number: name for number, name in names.items() if not is_background(name)}
        shift = int(0 in names)
        names = {0: "background"} | {number + shift: name for number, name in names.items()}
    ids = {label: 0 for label in used if is_background(label)}
    ids |= {name: number for number, name in names.items()}
    return names, ids | {IGNORE_LABEL: UNLABELLED}


def in_order(labels: Iterable[str]) -> dict[int, str]:
    """Ids for a tool's list of labels: from 1, and 0 for the background wherever it stands."""
    labels = [label for label in dict.fromkeys(labels) if label != IGNORE_LABEL]
    others = [label for label in labels if not is_background(label)]
    return dict(enumerate([*filter(is_background, labels)][:1])) | dict(enumerate(others, start=1))
