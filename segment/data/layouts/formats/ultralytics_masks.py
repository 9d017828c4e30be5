"""Ultralytics' PNG masks, where data.yaml names their folder or maps their ids."""

from dataclasses import replace

from segment.data.layouts import UNLABELLED, Listing
from segment.data.layouts.class_files import ultralytics_file
from segment.data.layouts.mask_sets import list_masks, renumbered
from segment.data.layouts.source import Source
from segment.data.text_files import well_formed

PRIORITY = 20


def recognise(source: Source) -> Listing | None:
    if source.settings.masks or not (found := ultralytics_file(source.settings.root)):
        return None
    path, content = found
    if not content.keys() & {"masks_dir", "label_mapping"}:
        return None
    root, place = source.settings.root.as_posix(), f"/{content.get('masks_dir', 'masks')}/"
    masks = source.images_in(lambda folder: place in f"{folder.removeprefix(root)}/")
    listing = list_masks(source, source.photos, masks)
    if not listing or not content.get("label_mapping"):
        return listing
    with well_formed(path, "Ultralytics YAML"):
        ids = {
            int(old): UNLABELLED if new in ("ignore_label", "255") else int(new)
            for old, new in content["label_mapping"].items()
        }
    unchanged = {number: number for number in range(255)}
    return replace(listing, pairs=renumbered(listing.pairs, unchanged | ids))
