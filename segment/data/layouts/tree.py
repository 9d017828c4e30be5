"""What the names of a data set's folders and files tell."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from segment.core.images import is_image, stem_of
from segment.core.inputs import LeftOut, users_files
from segment.data.findings import Findings

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
PHOTO_WORDS = frozenset(
    {"image", "images", "img", "imgs", "photo", "photos", "picture", "pictures", "jpegimages"}
)
MASK_WORDS = frozenset(
    {"mask", "masks", "label", "labels", "annotation", "annotations", "ann", "annot", "gt"}
    | {"groundtruth", "seg", "segmentation", "segmentations", "segmentationclass", "trimaps"}
)
_FORMAT_WORDS = {"jpg": "photo", "jpeg": "photo", "png": "mask"}


class Folder(NamedTuple):
    role: str | None
    """`photo` or `mask`."""
    split: str | None
    rest: str
    """The path without the folders that only say photo or mask: a pair has the same."""


class File(NamedTuple):
    path: str
    """With forward slashes on every system."""
    stem: str
    folder: Folder

    @property
    def parent(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def files_under(base: Path, root: Path, findings: Findings, *, with_masks: bool) -> list[File]:
    """Every file under `base`, apart from the results of our own commands."""
    lead = base.relative_to(root).as_posix() if base.is_relative_to(root) else base.name
    above, prefix = _describe(lead).split, base.as_posix()
    names, results = users_files(base, with_masks=with_masks)
    # Only an image could be taken for data, so only those are worth a word.
    images = {why: [f"{prefix}/{n}" for n in own if is_image(n)] for why, own in results.items()}
    list_left_out(images, findings)
    folders: dict[str, Folder] = {}
    files = []
    for relative in names:
        parent, _, name = relative.rpartition("/")
        if parent not in folders:
            folder = _describe(parent)
            folders[parent] = folder._replace(split=folder.split or above)
        files.append(File(f"{prefix}/{relative}", stem_of(name), folders[parent]))
    return files


def list_left_out(left_out: LeftOut, findings: Findings) -> None:
    for reason, paths in left_out.items():
        findings.warn(f"These files are left out, as they {reason}.", paths)


def split_in(name: str) -> str | None:
    """The split that a name such as `instances_val2017` speaks of."""
    return next(
        (SPLITS[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLITS), None
    )


def unique_names(photos: Sequence[File]) -> list[str]:
    """The shortest kind of name that tells all `photos` apart: stems, or else paths."""
    names = [photo.stem for photo in photos]
    if len(set(names)) < len(names):
        names = [f"{photo.folder.rest}/{photo.stem}".lstrip("/") for photo in photos]
    uses = Counter(names)
    return [
        name if uses[name] == 1 else name + photo.name.removeprefix(photo.stem)
        for name, photo in zip(names, photos, strict=True)
    ]


@lru_cache(1024)
def _describe(path: str) -> Folder:
    role = format_role = split = None
    rest = []
    for part in filter(None, path.split("/")):
        name = re.sub(r"ground.truths?", "gt", part.lower())
        words = set(re.findall(r"[^\W\d_]+", re.sub("(?<=.)annot$", "_annot", name))) - {"dir"}
        if not words or not words <= {*SPLITS, *PHOTO_WORDS, *MASK_WORDS, *_FORMAT_WORDS}:
            rest.append(part.removesuffix("annot"))  # CamVid's layout has NAME/ and NAMEannot/
            role = "mask" if part.endswith("annot") else role
            continue
        role = "mask" if words & MASK_WORDS else "photo" if words & PHOTO_WORDS else role
        format_role = next((_FORMAT_WORDS[w] for w in words & _FORMAT_WORDS.keys()), format_role)
        if named := words & SPLITS.keys():
            # `train_val` holds both, which is neither.
            split = SPLITS[min(named)] if len(named) == 1 else None
            rest.append(split or "trainval")
        if digits := re.findall(r"\d+", part):
            rest += digits
    return Folder(role or format_role, split, "/".join(rest))
