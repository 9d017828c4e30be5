"""Today's data against what a model remembers: the same classes, photos and split?"""

from collections.abc import Collection, Sequence

from segment.core.errors import require
from segment.core.excerpts import some
from segment.core.labels import Labels
from segment.core.spelling import canonical
from segment.data.dataset import Entry
from segment.data.decoding.classes import ClassMap, default_names
from segment.data.layouts import is_background
from segment.data.record import Record


def in_labels(
    classes: ClassMap, labels: Labels, present: Collection[int], *, same_masks: bool
) -> tuple[ClassMap, list[str]]:
    """`classes` in a model's `labels`, and what differs. `present` are the ids in the masks."""
    own = classes.labels
    by_name = not (is_unnamed(own) or is_unnamed(labels))
    ours, theirs = (class_keys(each, by_name) for each in (own, labels))
    places = {place: theirs.index(key) for place, key in enumerate(ours) if key in theirs}
    shown = {classes.index.get(number) for number in present}
    new = [own.names[place] for place in range(len(own)) if place in shown - places.keys()]
    gone = [name for place, name in enumerate(labels.names) if place not in places.values()]
    require(
        not new,
        f"The classes changed: the data has {some(new)}, which the model lacks"
        + (f", and the model has {some(gone)}, which the data lacks" if gone else "")
        + ". Name the ids as in training with data.classes, merge or void some with data.map, "
        "or train anew with init_from=.",
    )
    moved = [
        f"{own.names[old]} from id {labels.ids[place]} to {own.ids[old]}"
        for old, place in places.items()
        if own.ids[old] != labels.ids[place]
    ]
    require(
        not (moved and same_masks),
        f"The classes changed while the masks did not: {some(moved)}. Restore the class list, "
        f"as with data.classes=[{','.join(labels.names)}].",
    )
    changes = [f"The classes are matched by name, since some moved: {some(moved)}."] * bool(moved)
    changes += [f"The data no longer lists the classes {some(gone)}."] * bool(gone and by_name)
    return classes.renumbered(labels, places), changes


def is_unnamed(labels: Labels) -> bool:
    return dict(zip(labels.ids, labels.names, strict=True)) == default_names(labels.ids)


def class_keys(labels: Labels, by_name: bool) -> list[object]:
    if by_name:
        return ["background" if is_background(name) else canonical(name) for name in labels.names]
    return list(labels.ids)


def changes_since(record: Record, train: Sequence[Entry], val: Sequence[Entry]) -> list[str]:
    """Sentences on the photos and masks that differ from those of `record`."""
    if not record.train:
        return []
    old = {(trace.photo, trace.mask) for trace in record.train + record.val}
    old_photos = {photo for photo, _ in old}
    trained, validated = ({trace.photo for trace in side} for side in (record.train, record.val))
    only_trained, only_validated = trained - validated, validated - trained
    items = [*train, *val]
    if old_photos.isdisjoint(item.photo_digest for item in items):
        return ["These photos are other files than those of the model's run."]
    known = [item for item in items if item.photo_digest in old_photos]
    kinds = {
        "Photos that are new or changed": [i for i in items if i.photo_digest not in old_photos],
        "Masks that changed": [i for i in known if (i.photo_digest, i.info.mask_digest) not in old],
        "Photos that the split moved from training to validation": [
            item for item in val if item.photo_digest in only_trained
        ],
        "Photos that the split moved from validation to training": [
            item for item in train if item.photo_digest in only_validated
        ],
    }
    changes = [
        f"{what} ({len(found)}): {some((item.name for item in found), 5)}."
        for what, found in kinds.items()
        if found
    ]
    if missing := old_photos - {item.photo_digest for item in items}:
        changes.append(
            f"Photos of the run that are gone, changed or in no split now: {len(missing)}."
        )
    return changes
