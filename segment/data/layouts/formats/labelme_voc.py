"""The earlier labelme2voc, which put arrays in SegmentationClass and the images beside it."""

from segment.data.layouts import Listing
from segment.data.layouts.mask_sets import list_masks
from segment.data.layouts.source import Source

PRIORITY = 10


def recognise(source: Source) -> Listing | None:
    if source.settings.masks:
        return None
    masks = source.images_in(lambda folder: folder.endswith("/SegmentationClassPNG"))
    return list_masks(source, source.photos, masks) if masks else None
