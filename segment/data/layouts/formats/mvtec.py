"""MVTec AD: test/KIND/000.png with ground_truth/KIND/000_mask.png, and flawless photos in good/."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from segment.core.images import size_of
from segment.data.layouts import Listing
from segment.data.layouts.mask_sets import list_masks
from segment.data.layouts.source import Source
from segment.data.layouts.tree import File, Folder

PRIORITY = 10


def recognise(source: Source) -> Listing | None:
    root = source.settings.root.as_posix()

    def is_truth(folder: str) -> bool:
        return "/ground_truth/" in folder.removeprefix(root)

    def placed(file: File) -> File:
        """Its training folder shows no defect, so its splits are of no use here."""
        rest = re.sub("/(ground_truth|test)(?=/)", "", file.parent.removeprefix(root))
        return file._replace(folder=Folder(None, None, rest.strip("/")))

    if not any(folder.endswith("/good") for folder in source.folders):
        return None
    if not (masks := source.images_in(is_truth)) or any(
        f.folder.role == "photo" for f in source.photos
    ):
        return None
    photos = source.images_in(lambda folder: not is_truth(folder))
    good = {photo.path for photo in photos if photo.parent.endswith("/good")}
    listing = list_masks(source, [*map(placed, photos)], [*map(placed, masks)], same_folder=True)
    if not listing:
        return None
    pairs = [
        pair._replace(mask=pair.photo, read=_blank)
        if pair.photo in good and not pair.mask
        else pair
        for pair in listing.pairs
    ]
    return replace(listing, pairs=pairs, classes=["background", "defect"])


def _blank(photo: Path) -> np.ndarray:
    return np.zeros(size_of(photo, exif=True), np.uint8)
