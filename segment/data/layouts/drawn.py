"""What the layouts of drawn shapes share: one list of classes, and finding the photos."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from segment.core.errors import UserError, require
from segment.core.excerpts import some
from segment.core.geometry import Size
from segment.core.images import read_photo, require_readable_size
from segment.data.layouts import UNLABELLED, is_background
from segment.data.layouts.class_files import IGNORE_LABEL
from segment.data.layouts.tree import File


def number_labels(
    used: Collection[str], declared: Mapping[int, str]
) -> tuple[dict[int, str], dict[str, int]]:
    """The classes by id, with background at 0, and the id of each label."""
    labels = {label for label in used if label != IGNORE_LABEL and not is_background(label)}
    names = dict(declared) or dict(enumerate(sorted(labels), start=1))
    unknown = sorted(labels - set(names.values()))
    require(
        not unknown,
        f"The annotations use labels that the class list lacks: {some(unknown)}. "
        "Add them to the list or to data.classes, and merge or void any with data.map.",
    )
    if not is_background(names.get(0, "")):
        names = {number: name for number, name in names.items() if not is_background(name)}
        shift = int(0 in names)
        names = {0: "background"} | {number + shift: name for number, name in names.items()}
    ids = {label: 0 for label in used if is_background(label)}
    return names, ids | {name: number for number, name in names.items()} | {
        IGNORE_LABEL: UNLABELLED
    }


def label_of(written: object) -> str:
    label = "" if written is None else str(written).strip()
    if not label:
        raise ValueError("a label is empty")
    return label


class PhotoFinder:
    """Annotations name photos by paths from other folders, and from other machines."""

    def __init__(self, photos: Sequence[File]) -> None:
        self._by_stem = defaultdict(list)
        for photo in photos:
            self._by_stem[photo.stem].append(photo)

    def find(self, written: str, annotation: File, split: str | None) -> File | None:
        written = written.replace("\\", "/")
        stem = posixpath.splitext(posixpath.basename(written))[0]
        near = f"{posixpath.dirname(annotation.path)}/{written}"
        tail = "/" + written.lstrip("./")
        fitting = self._by_stem.get(stem, [])
        for test in (
            lambda photo: posixpath.normpath(photo.path) == posixpath.normpath(near),
            lambda photo: photo.path.endswith(tail),
            lambda photo: photo.folder.split == split,
            lambda photo: photo.folder.rest == annotation.folder.rest,
            lambda photo: photo.path.endswith(f"/{posixpath.basename(written)}"),
        ):
            if fitting[1:]:
                fitting = list(filter(test, fitting)) or fitting
        if fitting[1:]:
            raise UserError(
                f"{annotation.path} names {written}, which could be {some(p.path for p in fitting)}"
                ". Choose the photos' folder with data.images."
            )
        return fitting[0] if fitting else None


def canvas_size(height: object, width: object, photo: str, annotation: Path) -> Size:
    """The size that the annotation states, or else its photo's."""
    if not (height and width):
        return read_photo(Path(photo)).shape[:2]
    size = int(float(str(height))), int(float(str(width)))
    require_readable_size(annotation, *size)
    return size


def coordinates(values: object, size: Size) -> np.ndarray:
    """Rows of x and y. Drawing far outside the image would take all the memory there is."""
    points = np.array(values, float).reshape(-1, 2)
    if not (np.abs(points) <= 10 * max(size)).all():
        raise ValueError("a coordinate is no number, or lies far outside the image")
    return points


@contextmanager
def well_formed(path: Path | str, format_name: str) -> Generator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OSError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not valid {format_name}: {cause}. Export it again.") from error
