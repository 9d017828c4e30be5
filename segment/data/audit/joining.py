"""Several data sets as one, with their classes matched by name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from segment.core.errors import choices, require
from segment.core.excerpts import some
from segment.core.labels import VOID, Labels
from segment.data.audit.contents import Decoded
from segment.data.audit.history import class_keys, is_unnamed
from segment.data.dataset import Entry, histogram_of
from segment.data.decoding.classes import default_names
from segment.data.layouts import is_background
from segment.data.layouts.split_lists import Plan

_GAPS = 0.02
"""Up to this share of a set, what is not drawn is only the gaps between its shapes."""


def joined(parts: Sequence[Decoded], fixed: Labels | None = None) -> Decoded:
    """The first set's classes keep their ids. A photo in several sets takes its last labels.

    `fixed` are a model's classes, which the first set is in already.
    """
    _require_mapped(parts)
    if len(parts) == 1:
        return parts[0]
    first, findings = parts[0], parts[0].contents.findings
    parts = [first, *(_without_gaps(part, first) for part in parts[1:])]
    labels, places = _joined_labels(parts)
    new = labels.names[len(fixed or labels) :]
    require(not new, f"The classes changed: the data has {some(new)}, which the model lacks.")
    last = {
        entry.photo_digest: number
        for number, part in enumerate(parts)
        for entry in part.entries.values()
        if not entry.info.predicted
    }
    uses = Counter(name for part in parts for name in part.entries)
    entries: dict[str, Entry] = {}
    sides: dict[str, list[str]] = {"train": [], "val": []}
    outdated = []
    for number, (contents, _, own) in enumerate(parts):
        table, names = bytes(places[number].get(index, VOID) for index in range(256)), {}
        for name, entry in own.items():
            if last.get(entry.photo_digest, number) != number:
                outdated.append(str(entry.pair.photo))
                continue
            names[name] = unique = name if uses[name] == 1 else f"{name}@{number + 1}"
            pair, classes = entry.pair._replace(name=unique), entry.classes.translate(table)
            entries[unique] = replace(entry, name=unique, pair=pair, classes=classes)
        for side, listed in contents.plan.sides().items():
            sides.setdefault(side, []).extend(names[name] for name in listed if name in names)
    findings.warn("These photos take their labels from another of the sets.", outdated)
    contents = replace(
        first.contents,
        listing=replace(first.contents.listing, sparse=any(p.contents.is_sparse for p in parts)),
        plan=Plan(sides.pop("train"), sides.pop("val") or None, sides),
        surveyed=[found for part in parts for found in part.contents.surveyed],
    )
    decoder = replace(first.decoder, classes=first.decoder.classes.renumbered(labels, places[0]))
    return Decoded(contents, decoder, entries)


def _require_mapped(parts: Sequence[Decoded]) -> None:
    maps = [part.decoder.classes for part in parts]
    names = dict.fromkeys(name for classes in maps for name in classes.labels.names)
    for typed in maps[0].strangers:
        require(
            any(typed not in classes.strangers for classes in maps),
            f"data.map names {typed}, which is no class. {choices(typed, names)}",
        )


def _without_gaps(part: Decoded, first: Decoded) -> Decoded:
    """Clicks may call the backdrop `soil`. What another set leaves undrawn is then no new class."""
    names, classes = first.decoder.classes.labels.names, part.decoder.classes
    undrawn = classes.background
    if (
        not (first.contents.is_sparse and part.contents.listing.numbered)
        or any(map(is_background, names))
        or undrawn is None
        or not is_background(name := classes.labels.names[undrawn])
    ):
        return part
    pixels = histogram_of([*part.entries.values()])
    require(
        pixels[undrawn] <= _GAPS * pixels.sum(),
        f"What is not drawn in {part.contents.settings.root} is {name}, and the first set has no "
        f"such class, only {some(names)}. Say which it is with 'data.map={{{name}:CLASS}}' or "
        f"'data.map={{{name}:void}}', or list it in data.classes as a class of its own.",
    )
    voided = bytes.maketrans(bytes([undrawn]), bytes([VOID]))
    entries = {n: replace(e, classes=e.classes.translate(voided)) for n, e in part.entries.items()}
    return part._replace(entries=entries)


def _joined_labels(parts: Sequence[Decoded]) -> tuple[Labels, list[dict[int, int]]]:
    """All the classes, and for each set where its own are among them."""
    sets = [part.decoder.classes.labels for part in parts]
    by_name = not all(map(is_unnamed, sets))
    for part, labels in zip(parts, sets, strict=True):
        require(
            not (by_name and is_unnamed(labels)),
            f"Sets are joined by their classes' names, and {part.contents.settings.root} has none. "
            "Put a classes.txt there.",
        )
    keys, names, ids = class_keys(sets[0], by_name), list(sets[0].names), list(sets[0].ids)
    places = []
    for part, labels in zip(parts, sets, strict=True):
        shown = {index for entry in part.entries.values() for index in entry.classes}
        own = class_keys(labels, by_name)
        for index, key in enumerate(own):
            if key not in keys and index in shown:
                keys.append(key)
                names.append(labels.names[index])
                ids.append(max(ids) + 1 if labels.ids[index] in ids else labels.ids[index])
        places.append({index: keys.index(key) for index, key in enumerate(own) if key in keys})
    names = names if by_name else list(default_names(ids).values())
    return sets[0] if len(names) == len(sets[0]) else Labels.of(names, ids), places
