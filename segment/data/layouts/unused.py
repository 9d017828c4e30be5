"""The files under a data root that no layout took."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from segment.core.errors import UserError
from segment.core.images import is_image
from segment.core.inputs import why_unread
from segment.data.findings import Findings
from segment.data.layouts.class_files import CLASS_FILES, ultralytics_file
from segment.data.layouts.tree import SPLITS, list_left_out
from segment.data.settings import Settings

_LISTS = re.compile(rf"/(?:{'|'.join(SPLITS)}|trainval)\.txt$|/ImageSets/", re.IGNORECASE)
_OTHER_VOC_TASKS = re.compile(r"/(?:Annotations/[^/]*\.xml$|SegmentationObject/)")


def list_unused(paths: Sequence[str], settings: Settings, findings: Findings) -> None:
    """The lists and class files are read by others, and VOC holds the labels of other tasks."""
    typed = filter(None, (settings.train_split, settings.val_split))
    described = {*CLASS_FILES, *(Path(name + end).name for name in typed for end in ("", ".txt"))}
    if any(path.endswith((".yaml", ".yml")) for path in paths):
        with suppress(UserError):
            described.update([found[0].name] if (found := ultralytics_file(settings.root)) else [])
    is_voc = (settings.root / "JPEGImages").is_dir()
    paths = [
        path
        for path in paths
        if path.rpartition("/")[2] not in described
        and not _LISTS.search(path)
        and not (is_voc and _OTHER_VOC_TASKS.search(path))
    ]
    outside = "lie outside the photo and mask folders, which data.images and data.masks can name"
    others = (path for path in paths if not is_image(path))
    left_out = why_unread(others, "are neither images nor the annotations in use")
    list_left_out({outside: list(filter(is_image, paths))} | left_out, findings)
