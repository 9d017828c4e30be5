"""The rule that no score comes from an image that the model has learnt from."""

from collections.abc import Sequence
from typing import NamedTuple

from segment.core.card import ModelCard
from segment.core.errors import require
from segment.data.dataset import Dataset, Item
from segment.data.record import Record
from segment.data.splits.groups import Groups

_SPARSE = (
    "The labels are sparse, so only the pixels that were drawn on are scored. Those are the easy "
    "ones, and the scores overstate how whole masks will do."
)
_PIECES = 5
"""A lone clip's interval comes from resampling at least this many stretches of it."""


class Selection(NamedTuple):
    items: list[Item]
    groups: list[int]
    """A number for each item, equal for those that are not independent."""
    notes: list[str]
    """What to say of the items that were left out."""


def to_score(
    dataset: Dataset, items: Sequence[Item], card: ModelCard, *, training: bool = False
) -> Selection:
    """The `items` that are new to the model.

    With `training` the score of the training photos is asked for, and all are kept.
    """
    record, groups = Record.from_json(card.data), Groups(dataset.entries.values(), dataset.settings)
    entries = [dataset.entries[item.name] for item in items]
    seen = groups.copies_of(record.learnt)
    notes = [_SPARSE] * dataset.sparse
    if predicted := sum(entry.info.predicted for entry in entries):
        entries = [entry for entry in entries if not entry.info.predicted]
        notes.append(f"{predicted:,} images are not scored: their masks are unchanged predictions.")
        require(entries, f"{notes[-1]} Give masks that a person has drawn or corrected.")
    if training or (seen and dataset.sides["train"] == dataset.sides["val"]):
        notes.append("These are training images, so the scores overstate how new ones will do.")
    else:
        new = [entry for entry in entries if entry.name not in seen]
        frames = groups.overlapping(new, [dataset.entries[name] for name in sorted(seen)])
        if 2 * len(frames) > len(new):
            notes.append(
                f"{len(frames):,} of these images are frames that overlap a training image, so "
                "the scores say little about other scenes."
            )
        else:
            new = [entry for entry in new if entry.name not in frames]
        require(
            new,
            f"The model was trained on all these {len(items):,} images, or on copies of them. "
            "Give new ones, or split=train for the score of the training images.",
        )
        if len(new) < len(entries):
            notes.append(
                f"{len(entries) - len(new):,} of {len(entries):,} images are not scored: the model "
                "was trained on them, on copies or overlapping frames, or on their data.group."
            )
        entries = new
    numbered = enumerate(groups.of(entries, len(entries) / _PIECES))
    number = {entry.name: place for place, group in numbered for entry in group}
    return Selection(list(entries), [number[entry.name] for entry in entries], notes)
