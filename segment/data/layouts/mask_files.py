"""Masks as image files: in folders of their own (VOC's too), or beside their photos."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

from segment.core.images import JPEG_SUFFIXES, PHOTO_SUFFIXES
from segment.data.findings import Findings
from segment.data.layouts import Pair
from segment.data.layouts.tree import MASK_WORDS, PHOTO_WORDS, File, unique_names


def _affix(words: set[str] | frozenset[str]) -> re.Pattern[str]:
    word = f"(?:{'|'.join(sorted(words))})"
    return re.compile(rf"[-_. ]{word}$|^{word}(?:[-_. ]|(?=\d))", re.IGNORECASE)


_ONLY_PHOTOS = (*JPEG_SUFFIXES, ".avif", ".jp2", ".ppm")
_MASK_AFFIX = _affix(MASK_WORDS)
_ANY_AFFIX = _affix(
    MASK_WORDS | PHOTO_WORDS | {"l", "m", "sat"} | {suffix[1:] for suffix in PHOTO_SUFFIXES}
)


def tell_apart(images: Sequence[File]) -> tuple[list[File], list[File]]:
    """Which of `images` are photos, and which are masks."""
    masks = [file for file in images if file.folder.role == "mask"]
    photos = [file for file in images if file.folder.role == "photo"]
    photos = photos or [file for file in images if file.folder.role is None]
    if masks and photos:
        return photos, masks
    mixed = photos or masks
    masks = [file for file in mixed if _MASK_AFFIX.search(file.stem)]
    if not masks:
        photos = [file for file in mixed if file.path.lower().endswith(_ONLY_PHOTOS)]
        stems = {(file.folder, file.stem) for file in photos}
        lossless = (file for file in mixed if file.path.lower().endswith((".png", ".pgm", ".pbm")))
        masks = [file for file in lossless if (file.folder, file.stem) in stems]
    taken = set(masks)
    return [file for file in mixed if file not in taken], masks


def pair_up(photos: Sequence[File], masks: Sequence[File], findings: Findings) -> list[Pair]:
    """By name, never by order. A photo with no mask gets None."""
    matches: dict[File, list[File]] = defaultdict(list)
    waiting = _match(photos, masks, lambda file: (file.folder.rest, file.stem), matches)
    waiting = _match(photos, waiting, lambda file: (file.folder.rest, _bare(file.stem)), matches)
    # The two trees may be nested differently.
    lonely = [photo for photo in photos if photo not in matches]
    waiting = _match(lonely, waiting, lambda file: _bare(file.stem), matches)
    findings.warn("These masks have no photo, and are left out.", (m.path for m in waiting))

    claims: dict[File, list[str]] = defaultdict(list)
    for photo, own in matches.items():
        for mask in own:
            claims[mask].append(photo.path)
    findings.error(
        "These files match more than one other. Remove or rename one, or choose the folders with "
        "data.images and data.masks.",
        [f"{p.path}: {', '.join(m.path for m in own)}" for p, own in matches.items() if own[1:]]
        + [f"{mask.path}: {', '.join(paths)}" for mask, paths in claims.items() if paths[1:]],
    )
    return [
        Pair(name, photo.path, own[0].path if own else None, _split(photo, own))
        for name, photo in zip(unique_names(photos), photos, strict=True)
        for own in [matches.get(photo, [])]
    ]


def _match(
    photos: Sequence[File],
    masks: Sequence[File],
    key: Callable[[File], object],
    matches: dict[File, list[File]],
) -> list[File]:
    """Add to `matches` the masks whose key a photo has, and return the others."""
    by_key = defaultdict(list)
    for photo in photos if masks else ():
        by_key[key(photo)].append(photo)
    unmatched = []
    for mask in masks:
        split = mask.folder.split
        fitting = [p for p in by_key[key(mask)] if not split or p.folder.split in (split, None)]
        for photo in fitting:
            matches[photo].append(mask)
        if not fitting:
            unmatched.append(mask)
    return unmatched


def _bare(stem: str) -> str:
    """A name without the words that only say photo or mask."""
    return _ANY_AFFIX.sub("", _ANY_AFFIX.sub("", unicodedata.normalize("NFC", stem))).casefold()


def _split(photo: File, masks: list[File]) -> str | None:
    return photo.folder.split or (masks[0].folder.split if masks else None)
