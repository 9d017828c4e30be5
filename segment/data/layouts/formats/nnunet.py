"""nnU-Net: imagesTr/CASE_0000.png for each channel, labelsTr/CASE.png, and dataset.json."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from segment.core.errors import require
from segment.core.excerpts import some
from segment.core.spelling import canonical
from segment.data.layouts import UNLABELLED, Listing
from segment.data.layouts.mask_sets import list_masks, renumbered
from segment.data.layouts.source import Source
from segment.data.layouts.tree import File, Folder
from segment.data.text_files import read_annotations, well_formed

PRIORITY = 10


def recognise(source: Source) -> Listing | None:
    masks = source.images_in(lambda folder: folder.endswith(("/labelsTr", "/labelsTs")))
    if not masks:
        return None
    cases = {_case(mask) for mask in masks}
    channels = defaultdict(list)
    for file in source.images_in(lambda folder: folder.endswith(("/imagesTr", "/imagesTs"))):
        # The Decathlon, whose layout this is, has no channel numbers.
        stem = file.stem if _case(file) in cases else re.sub(r"_\d{4}$", "", file.stem)
        channels[_case(file._replace(stem=stem))].append(file)
    most = max(map(len, channels.values()), default=0)
    short = [files[0].path for files in channels.values() if len(files) < most]
    require(
        not short, f"Other cases have {most} channel files. Add those missing for {some(short)}."
    )
    photos = [File(files[0].path, stem, folder) for (folder, stem), files in channels.items()]
    listing = list_masks(source, photos, [m._replace(folder=_case(m)[0]) for m in masks])
    if not listing:
        return None
    bands = {
        first.path: tuple(file.path for file in others) for first, *others in channels.values()
    }
    pairs = [pair._replace(bands=bands[str(pair.photo)]) for pair in listing.pairs]
    names = _names(source, {Path(mask.parent).with_name("dataset.json") for mask in masks})
    if void := {number: UNLABELLED for number, name in names.items() if name == "ignore"}:
        pairs = renumbered(pairs, {number: number for number in names} | void)
    return replace(
        listing, pairs=pairs, classes={n: canonical(names[n]) for n in names if n not in void}
    )


def _case(file: File) -> tuple[Folder, str]:
    """`Tr` is not the training split: nnU-Net validates on folds of it."""
    split = "test" if file.parent.endswith("Ts") else None
    return Folder(None, split, split or ""), file.stem


def _names(source: Source, paths: set[Path]) -> dict[int, str]:
    require(
        len(paths) == 1,
        f"There are several sets: {some(sorted(p.parent for p in paths))}. Give one as data.root.",
    )
    if not (path := paths.pop()).is_file():
        return {}
    source.taken.add(path.as_posix())
    with well_formed(path, "nnU-Net JSON"):
        labels = read_annotations(path)["labels"]
        if all(key.isdecimal() and isinstance(name, str) for key, name in labels.items()):
            return {int(key): name for key, name in labels.items()}  # before version 2
        # A region is several ids, which have no names of their own.
        regions = {n: str(n) for ids in labels.values() if isinstance(ids, list) for n in ids}
        single = {
            name: ids[0] if isinstance(ids, list) and len(ids) == 1 else ids
            for name, ids in labels.items()
        }
        return regions | {int(n): name for name, n in single.items() if not isinstance(n, list)}
