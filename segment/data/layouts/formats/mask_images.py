"""Masks as image files: in folders of their own (VOC's and CamVid's too), or beside the photos."""

import re
from collections import defaultdict

from segment.core.errors import UserError
from segment.core.excerpts import evenly
from segment.core.images import is_image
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
    beside = [mask for mask in source.masks[:1] if mask.folder.role is None]
    if beside and source.json_with("shapes") and not _looks_like_a_mask(beside[0]):
        return None  # they are previews of labelme's shapes
    listing = list_masks(source, source.photos, source.masks)
    if listing and not source.settings.masks and (rivals := _rivals(source, listing)):
        raise ask_which(source, [source.masks, *rivals])
    return listing


def _rivals(source: Source, listing: Listing) -> list[list[File]]:
    """Other folders that hold a mask for most photos: DRIVE's mask/ is only the field of view."""
    photos = {photo.path for photo in source.photos}
    others: dict[str, list[File]] = defaultdict(list)
    for folder, files in source.folders.items():
        unused = (f for f in files if f.path not in source.taken and f.path not in photos)
        others[folder_name(folder)] += (file for file in unused if is_image(file.path))
    return [
        files
        for name, files in others.items()
        if files
        and not _DERIVED.search(name)
        and 2 * len(match(source.photos, files)[0]) >= sum(bool(p.mask) for p in listing.pairs)
        and all(map(_looks_like_a_mask, evenly(files, 3)))
    ]


def _looks_like_a_mask(file: File) -> bool:
    try:
        mask = read_mask(file.path)
    except UserError:
        return False
    return len(mask.shades) <= _MOST_SHADES
