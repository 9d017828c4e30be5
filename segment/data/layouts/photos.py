"""The photos that annotation files speak of."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence

from segment.core.errors import UserError
from segment.core.excerpts import some
from segment.core.images import is_image, stem_of
from segment.core.spelling import canonical
from segment.data.layouts.tree import File


class PhotoFinder:
    """Annotations name photos by paths from other folders, and from other machines."""

    def __init__(self, photos: Sequence[File]) -> None:
        self._by_stem = defaultdict(list)
        for photo in photos:
            self._by_stem[canonical(photo.stem)].append(photo)

    def find(self, written: str, annotation: File, split: str | None) -> File | None:
        written = written.replace("\\", "/")
        name, near = posixpath.basename(written), _beside(annotation, written)
        tail = "/" + written.lstrip("./")
        fitting = self._by_stem.get(canonical(stem_of(name)), [])
        if not is_image(name):  # it may be written without its suffix
            fitting = self._by_stem.get(canonical(name), fitting)
        for test in (
            lambda photo: posixpath.normpath(photo.path) == near,
            lambda photo: photo.path.endswith(tail),
            lambda photo: photo.folder.split == split,
            lambda photo: photo.folder.rest == annotation.folder.rest,
            lambda photo: photo.name == name,
        ):
            if fitting[1:]:
                fitting = list(filter(test, fitting)) or fitting
        if fitting[1:]:
            raise UserError(
                f"{annotation.path} names {written}, which could be {some(p.path for p in fitting)}"
                ". Choose the photos' folder with data.images."
            )
        return fitting[0] if fitting else None


def photo_elsewhere(written: str, annotation: File) -> File | None:
    """Annotations may be kept apart from their photos, and hold the way to them."""
    path = _beside(annotation, written.replace("\\", "/"))
    found = is_image(path) and os.path.isfile(path)  # noqa: PTH113 (a name may be any text)
    return File(path, stem_of(posixpath.basename(path)), annotation.folder) if found else None


def _beside(annotation: File, written: str) -> str:
    return posixpath.normpath(f"{annotation.parent}/{written}")
