"""Masks as image files: in folders of their own (VOC's and CamVid's too), or beside the photos."""

import re
from collections import defaultdict

from segment.core.errors import UserError
from segment.core.excerpts import evenly
from segment.data.decoding.masks import read_mask
from segment.data.layouts import Listing
from segment.data.layouts.mask_sets import ask_which, folder_name, list_masks
from segment.data.layouts.pairing import match
from segment.data.layouts.source import Source
from segment.data.layouts.tree import File

PRIORITY = 50
_DERIVED = re.compile("object|instance|vis|viz|colou?r|rgb|npy|overlay|preview|pred", re.IGNORECASE)
"""Folders that say they were made from the labels, or by a model."""
_MOST_SHADES = 32


def recognise(source: Source) -> Listing | None:
    listing = list_masks(source, source.photos, source.masks)
    if listing and not source.settings.masks and (rivals := _rivals(source, listing)):
        raise ask_which(source, [source.masks, *rivals])
    return listing


def _rivals(source: Source, listing: Listing) -> list[list[File]]:
    """Other folders that hold a mask for most photos: DRIVE's mask/ is only the field of view."""
    in_use = {file.parent for file in source.photos} | {file.parent for file in source.masks}
    others = defaultdict(list)
    for file in source.images_in(lambda folder: folder not in in_use):
        others[folder_name(file.parent)].append(file)
    return [
        files
        for name, files in others.items()
        if not _DERIVED.search(name)
        and 2 * len(match(source.photos, files)[0]) >= sum(bool(p.mask) for p in listing.pairs)
        and all(map(_looks_like_a_mask, evenly(files, 3)))
    ]


def _looks_like_a_mask(file: File) -> bool:
    try:
        mask = read_mask(file.path)
    except UserError:
        return False
    return len(mask.shades) <= _MOST_SHADES
