"""Cityscapes: NAME_leftImg8bit.png with NAME_gtFine_labelIds.png, among other renderings."""

import re
from dataclasses import replace

from segment.data.decoding.masks import read_mask
from segment.data.layouts import UNLABELLED, Listing
from segment.data.layouts.mask_sets import list_masks, renumbered
from segment.data.layouts.source import Source
from segment.data.layouts.tree import File

PRIORITY = 10
_KINDS = ("gtFine_labelIds", "gtFine_labelTrainIds", "gtCoarse_labelIds")
_SCORED = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole",
    19: "traffic light", 20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky",
    24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train", 32: "motorcycle",
    33: "bicycle",
}  # fmt: skip


def recognise(source: Source) -> Listing | None:
    named = {folder for folder, files in source.folders.items() if _is_labels(files[-1])}
    labels = [file for file in source.images_in(named.__contains__) if _is_labels(file)]
    kind = next((k for k in _KINDS if any(file.stem.endswith(k) for file in labels)), None)
    if kind is None:
        return None
    masks = [_bare(file, kind) for file in labels if file.stem.endswith(kind)]
    photos = [f for f in source.images_in(bool) if f.stem.endswith("_leftImg8bit")] or source.photos
    listing = list_masks(
        source, [_bare(f, "leftImg8bit") for f in photos if not _is_labels(f)], masks
    )
    if not listing:
        return None
    source.leave([f for f in labels if not f.stem.endswith(kind)], f"repeat the {kind} masks")
    if source.names():  # CVAT's export, for one, has its own classes
        return listing
    if "Train" in kind:
        return replace(listing, classes=list(_SCORED.values()))
    if not (names := _present(source, masks)):
        return listing
    source.findings.warn(
        "The ids that Cityscapes does not score are void. For other classes, give data.classes."
    )
    ids = dict.fromkeys(range(34), UNLABELLED) | {number: number for number in names}
    return replace(listing, pairs=renumbered(listing.pairs, ids), classes=names)


def _is_labels(file: File) -> bool:
    return bool(re.search("_gt(Fine|Coarse)_", file.stem))


def _bare(file: File, ending: str) -> File:
    return file._replace(stem=file.stem.removesuffix(f"_{ending}"))


def _present(source: Source, masks: list[File]) -> dict[int, str]:
    """The scored classes that the masks show. The whole set shows all in its first few."""
    found: set[int] = set()
    for start in range(0, len(masks), 100):
        found.update(*source.read_each(masks[start : start + 100], _ids, _ids).values())
        if found >= _SCORED.keys():
            break
    return {number: name for number, name in _SCORED.items() if number in found}


def _ids(mask: File) -> list[int | None]:
    return [shade.id for shade in read_mask(mask.path).shades]
