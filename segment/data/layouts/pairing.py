"""Which images are masks, and which photo each belongs to: by name, never by order."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from segment.core.images import JPEG_SUFFIXES, PHOTO_SUFFIXES
from segment.core.spelling import canonical
from segment.data.layouts.tree import MASK_WORDS, PHOTO_WORDS, SPLITS, File

type Matches = dict[File, list[File]]
type Key = Callable[[File], object]


def _affix(words: set[str] | frozenset[str]) -> re.Pattern[str]:
    word = f"(?:{'|'.join(sorted(words))})"
    return re.compile(rf"(?:^|[-_. ]){word}$|^{word}(?:[-_. ]|(?=\d))", re.IGNORECASE)


_ONLY_PHOTOS = (*JPEG_SUFFIXES, ".avif", ".jp2", ".ppm")
_MASK_AFFIX = _affix(MASK_WORDS)
_ANY_AFFIX = _affix(
    MASK_WORDS | PHOTO_WORDS | {"l", "m", "sat"} | {suffix[1:] for suffix in PHOTO_SUFFIXES}
)
_MASK_WORD = f"[-_. ](?:{'|'.join(sorted(MASK_WORDS))})"
_MASK_INFIX = re.compile(rf"{_MASK_WORD}[-_. \d]", re.IGNORECASE)
_EXTRA = re.compile(rf"{_MASK_WORD}[-_. ]?\(?\d+\)?$", re.IGNORECASE)
"""As in NAME_mask_1."""


def tell_apart(images: Sequence[File]) -> tuple[list[File], list[File]]:
    """Which of `images` are photos, and which are masks."""
    masks = [file for file in images if file.folder.role == "mask"]
    photos = [file for file in images if file.folder.role == "photo"]
    photos = photos or [file for file in images if file.folder.role is None]
    if masks and photos:
        return photos, masks
    mixed = photos or masks
    stems = {(file.folder, file.stem) for file in mixed}
    masks = [
        file
        for file in mixed
        if _MASK_AFFIX.search(file.stem)
        or (
            (word := _MASK_INFIX.search(file.stem))
            and (file.folder, file.stem[: word.start()]) in stems
        )
    ] or _lossless_twins(mixed)
    taken = set(masks)
    return [file for file in mixed if file not in taken], masks


def is_named_as_a_mask(file: File) -> bool:
    return bool(_MASK_AFFIX.search(file.stem)) and not file.path.lower().endswith(_ONLY_PHOTOS)


def match(
    photos: Sequence[File], masks: Sequence[File], *, same_folder: bool = False
) -> tuple[Matches, list[File]]:
    """The masks of each photo that has some, and the masks with no photo."""
    matches: Matches = defaultdict(list)

    def lonely() -> list[File]:
        return [photo for photo in photos if photo not in matches]

    def in_folder(file: File) -> object:
        return file.folder.rest, bare(file.stem)

    def as_extra(mask: File) -> object:
        return mask.folder.rest, _EXTRA.search(mask.stem) and bare(_EXTRA.sub("", mask.stem))

    waiting = _match(photos, masks, matches, lambda file: (file.folder.rest, file.stem))
    if not waiting and len(matches) == len(masks):
        return matches, waiting
    waiting = _match(photos, waiting, matches, in_folder)
    waiting = _match(photos, waiting, matches, in_folder, as_extra)
    if waiting and not same_folder:  # the two trees may be nested differently
        waiting = _match(lonely(), waiting, matches, lambda file: bare(file.stem) or None)
    # Looser rules would misread the strays of a set that is in order.
    if 2 * sum(len(own) == 1 for own in matches.values()) >= len(masks):
        return matches, waiting
    if waiting and not same_folder:
        waiting = _by_beginning(lonely(), waiting, matches)
        waiting = _match(
            lonely(), waiting, matches, _without_ending(photos), _without_ending(masks)
        )
    inside, outside = _by_folder(photos, masks)
    if len(outside) < len(waiting) or len(inside) > len(matches):
        return inside, outside
    return matches, waiting


def bare(stem: str) -> str:
    """A name without the words that only say photo or mask."""
    return _ANY_AFFIX.sub("", _ANY_AFFIX.sub("", canonical(stem))).casefold()


def _lossless_twins(files: Sequence[File]) -> list[File]:
    """The PNGs that are named after a JPEG. If most JPEGs have one, every PNG is a mask."""
    stems = {(f.folder, f.stem) for f in files if f.path.lower().endswith(_ONLY_PHOTOS)}
    lossless = [file for file in files if file.path.lower().endswith((".png", ".pgm", ".pbm"))]
    owners = stems & {(f.folder, start) for f in lossless for start in _beginnings(f.stem)}
    if 2 * len(owners) > len(stems):
        return lossless
    return [file for file in lossless if (file.folder, file.stem) in stems]


def _match(
    photos: Sequence[File],
    masks: Sequence[File],
    matches: Matches,
    key: Key,
    mask_key: Key | None = None,
) -> list[File]:
    """Add to `matches` the masks whose key a photo has, and return the others."""
    by_key = defaultdict(list)
    for photo in photos if masks else ():
        by_key[key(photo)].append(photo)
    by_key.pop(None, None)
    unmatched = []
    for mask in masks:
        split, same = mask.folder.split, by_key.get((mask_key or key)(mask), ())
        fitting = [photo for photo in same if not split or photo.folder.split in (split, None)]
        if fitting[1:]:
            fitting = [p for p in fitting if p.folder.rest == mask.folder.rest] or fitting
        for photo in fitting:
            matches[photo].append(mask)
        if not fitting:
            unmatched.append(mask)
    return unmatched


def _beginnings(stem: str) -> list[str]:
    """`stem`, and then ever fewer of its words."""
    return [stem, *(stem[: gap.start()] for gap in reversed([*re.finditer("[-_. ]", stem)]))]


def _by_beginning(photos: Sequence[File], masks: Sequence[File], matches: Matches) -> list[File]:
    """NAME_cat.png and NAME_2.png."""
    stems = {bare(photo.stem) for photo in photos}

    def owner(mask: File) -> str | None:
        return next((start for start in _beginnings(bare(mask.stem)) if start in stems), None)

    return _match(photos, masks, matches, lambda photo: bare(photo.stem), owner)


def _without_ending(files: Sequence[File]) -> Key:
    """Leaves off the words that end every name in a folder: 21_training goes with 21_manual1."""
    backwards = defaultdict(list)
    for file in files:
        backwards[file.parent].append(file.stem[::-1])
    endings = {}
    for folder, stems in backwards.items():
        shared = os.path.commonprefix(stems)[::-1] if stems[1:] else ""  # noqa: RUF071
        words = re.search(r"[-_. ].*[^\W\d_].*", shared)
        endings[folder] = words[0] if words else ""
    return lambda file: bare(file.stem.removesuffix(endings[file.parent])) or None


def _by_folder(photos: Sequence[File], masks: Sequence[File]) -> tuple[Matches, list[File]]:
    """A folder of masks for each photo: masks/NAME/, or NAME/masks/ beside NAME/images/."""
    sharing = Counter(photo.folder.rest for photo in photos)
    alone = {rest for rest, count in sharing.items() if count == 1} - {"", *SPLITS}

    def own_folder(photo: File) -> str:
        rest = photo.folder.rest
        return rest if rest in alone else f"{rest}/{photo.stem}".lstrip("/")

    matches: Matches = defaultdict(list)
    waiting = _match(photos, masks, matches, own_folder, lambda mask: mask.folder.rest)
    waiting = _match(photos, waiting, matches, lambda f: f.stem, lambda f: Path(f.parent).name)
    return matches, waiting
