"""labelme's export of a folder a photo: img.png, label.png and the names of that photo's ids."""

from functools import partial
from pathlib import Path

from segment.core.errors import require
from segment.core.spelling import canonical
from segment.data.layouts import Listing, Pair, by_id
from segment.data.layouts.class_files import yaml_names
from segment.data.layouts.mask_sets import read_renumbered
from segment.data.layouts.numbering import in_order, number_labels
from segment.data.layouts.source import Source
from segment.data.layouts.tree import File, unique_names
from segment.data.text_files import read_text, read_yaml, well_formed

PRIORITY = 10
_NAMES = ("label_names.txt", "info.yaml")


def recognise(source: Source) -> Listing | None:
    small = (files for files in source.folders.values() if len(files) < 10)
    folders = [own for files in small if "label.png" in (own := {f.name: f for f in files})]
    whole = [own for own in folders if "img.png" in own]
    # The JSON files that they were made from say more, and may be newer.
    if not any(own.keys() & _NAMES for own in whole) or source.json_with("shapes"):
        return None
    source.leave(
        [own["label.png"] for own in folders if "img.png" not in own], "are masks with no photo"
    )
    source.leave(
        [own["label_viz.png"] for own in folders if "label_viz.png" in own], "are previews"
    )
    source.take(own[name] for own in folders for name in _NAMES if name in own)
    # Each folder numbers just the labels that its photo has, so they are joined by name.
    lists = list(map(_labels, whole))
    labels = [label for own in sorted(lists, key=len, reverse=True) for label in own]
    names, ids = number_labels(set(labels), source.names() or in_order(labels))
    photos = [
        own["img.png"]._replace(stem=Path(own["img.png"].parent).name.removesuffix("_json"))
        for own in whole
    ]
    pairs = [
        Pair(name, photo.path, own["label.png"].path, photo.folder.split, read)
        for name, photo, own, listed in zip(unique_names(photos), photos, whole, lists, strict=True)
        for read in [partial(read_renumbered, {n: ids[label] for n, label in enumerate(listed)})]
    ]
    return Listing(pairs, names, numbered=True)


def _labels(folder: dict[str, File]) -> list[str]:
    found = [Path(folder[name].path) for name in _NAMES if name in folder]
    require(found, f"{folder['label.png'].parent} lacks label_names.txt. Export it again.")
    if found[0].suffix == ".txt":
        return [canonical(line) for line in read_text(found[0]).splitlines() if line.strip()]
    with well_formed(found[0], "labelme YAML"):
        return list(by_id(yaml_names(found[0], read_yaml(found[0])["label_names"])).values())
