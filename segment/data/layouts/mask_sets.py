"""From photos and mask images to pairs, also where a photo has a mask for each class or object."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from segment.core.errors import require
from segment.core.excerpts import evenly, some
from segment.core.spelling import canonical
from segment.data.decoding.masks import OPAQUE, read_mask
from segment.data.findings import Refusal
from segment.data.layouts import UNLABELLED, Listing, Pair
from segment.data.layouts.numbering import number_labels
from segment.data.layouts.painting import Patch, largest_first, paint
from segment.data.layouts.pairing import Matches, bare, is_named_as_a_mask, match
from segment.data.layouts.source import Source
from segment.data.layouts.tree import MASK_WORDS, SPLITS, File, unique_names
from segment.data.many_files import stamp

_MOST_IDS = 16
"""One part of a mask that has more shades has soft edges."""


def list_masks(
    source: Source, photos: Sequence[File], masks: Sequence[File], *, same_folder: bool = False
) -> Listing | None:
    """None if no mask has a photo. A photo with no mask is listed with None."""
    matches, orphans = match(photos, masks, same_folder=same_folder)
    if not matches:
        return None
    source.take(masks)
    if strays := {p for p in photos if p not in matches and is_named_as_a_mask(p)}:
        photos, orphans = [p for p in photos if p not in strays], orphans + sorted(strays)
        source.take(strays)
    source.findings.warn("These masks have no photo, and are left out.", (m.path for m in orphans))
    pairs = [
        Pair(name, photo.path, own[0].path, photo.folder.split or own[0].folder.split)
        if (own := matches.get(photo))
        else Pair(name, photo.path, None, photo.folder.split)
        for name, photo in zip(unique_names(photos), photos, strict=True)
    ]
    several = any(own[1:] for own in matches.values())
    shared = len({own[0].path for own in matches.values()}) < len(matches)
    if (several or shared) and _is_ambiguous(source, matches):
        return Listing(pairs)
    labels = _labels(matches, several)
    return _joined(source, pairs, matches, labels) if several or labels else Listing(pairs)


def ask_which(
    source: Source, groups: Sequence[Sequence[File]], choices: Sequence[str] = ()
) -> Refusal:
    """`choices` are values of data.masks, where the groups are not told apart by their folders."""
    root = f"{source.settings.root.as_posix()}/"

    def choice(files: Sequence[File]) -> str:
        first, *others = {file.parent for file in files}
        return folder_name(first) if others else first.removeprefix(root)

    for files in groups:
        source.take(files)
    return Refusal(
        "Each of these could be the labels. Say which with one of these keys:",
        [f"data.masks={value}" for value in choices or map(choice, groups)],
    )


def folder_name(folder: str) -> str:
    """Its last part that names no split."""
    return next((p for p in reversed(folder.split("/")) if p.lower() not in SPLITS), folder)


def renumbered(pairs: Iterable[Pair], ids: Mapping[int, int]) -> list[Pair]:
    read = partial(read_renumbered, ids)
    return [pair._replace(read=read) if pair.mask else pair for pair in pairs]


def read_renumbered(ids: Mapping[int, int], path: Path) -> np.ndarray:
    mask = read_mask(path)
    ids = {255: UNLABELLED, UNLABELLED: UNLABELLED, **ids}
    stored: list[Any] = [shade.colour if shade.id is None else shade.id for shade in mask.shades]
    unknown = [number for number in stored if number not in ids]
    require(not unknown, f"{path} holds {some(unknown)}, which its class list lacks. Add them.")
    numbers = np.array([ids[number] for number in stored], np.int32)
    return numbers[mask.runs].repeat(mask.lengths).reshape(mask.size)


def _is_ambiguous(source: Source, matches: Matches) -> bool:
    """Whether a mask fits two photos, or a photo has two masks that nothing tells apart."""
    claims, doubles = defaultdict(list), {}
    for photo, own in matches.items():
        for mask in own:
            claims[mask].append(photo.path)
        if own[1:] and len({(mask.folder.rest, bare(mask.stem)) for mask in own}) < len(own):
            doubles[photo] = own
    by_folder = defaultdict(list)
    for mask in claims if doubles else ():
        by_folder[folder_name(mask.parent)].append(mask)
    if any(len({folder_name(mask.parent) for mask in own}) > 1 for own in doubles.values()):
        raise ask_which(source, list(by_folder.values()))
    cases = [f"{photo.path}: {some(mask.path for mask in own)}" for photo, own in doubles.items()]
    cases += [f"{mask.path}: {some(paths)}" for mask, paths in claims.items() if paths[1:]]
    source.findings.error(
        "These files match more than one other. Remove or rename one, or choose the folders with "
        "data.images and data.masks.",
        cases,
    )
    return bool(cases)


def _labels(matches: Matches, several: bool) -> dict[File, str]:
    """The class that each mask's folder or name tells, or none if the masks are not by class."""
    # One mask a photo is by class only if each is named so, which a glance rules out.
    if not several and not all(_name_label(p, matches[p][0]) for p in evenly([*matches], 20)):
        return {}
    couples = [(photo, mask) for photo, own in matches.items() for mask in own]
    for label_of in (_folder_label, _name_label) if several else (_name_label,):
        labels = {mask: canonical(label_of(photo, mask)) for photo, mask in couples}
        photos = Counter(label for _, label in {(photo, labels[mask]) for photo, mask in couples})
        # The names of objects, such as random ids, do not come back.
        if len(photos) > 1 and photos.total() > len(photos):
            sharing = any(len({labels[mask] for mask in own}) > 1 for own in matches.values())
            if sharing or label_of is _name_label:
                return labels
    return {}


def _folder_label(photo: File, mask: File) -> str:
    known = {*photo.folder.rest.split("/"), photo.stem, *SPLITS}
    return "/".join(part for part in mask.folder.rest.split("/") if part not in known)


def _name_label(photo: File, mask: File) -> str:
    """What the name adds to the photo's, but for the word mask and the number of an object."""
    own = {*re.split("[-_. ]", photo.stem.casefold()), *MASK_WORDS}
    words = [word for word in re.split("[-_. ]", mask.stem) if word.casefold() not in own]
    label = "_".join(word for word in words if bare(word))
    return label if re.match(r"(?i)(class|cls)_?\d+$", label) else label.rstrip("0123456789()_")


def _joined(
    source: Source, pairs: list[Pair], matches: Matches, labels: dict[File, str]
) -> Listing:
    names, ids, exif = dict[int, str](), dict[str, int](), source.settings.exif
    if labels:
        declared = source.names()
        if not {*labels.values()} <= {*declared.values()}:
            _refuse_rivals(source, matches, labels)
        names, ids = number_labels(set(labels.values()), declared)
    source.findings.warn(
        f"These photos have a mask for each {'class' if labels else 'object'}. They are joined.",
        (
            f"{p.path}: {some(m.name for m in own)}"
            for p, own in matches.items()
            if labels or own[1:]
        ),
    )
    # The stamps let the audit see that any of the files has changed.
    parts = {
        photo.path: [
            (mask.path, ids[labels[mask]] if labels else None, stamp(mask.path)) for mask in own
        ]
        for photo, own in matches.items()
    }
    pairs = [
        pair._replace(read=partial(_join, parts[str(pair.photo)], exif)) if pair.mask else pair
        for pair in pairs
    ]
    return Listing(pairs, names, numbered=bool(labels))


def _refuse_rivals(source: Source, matches: Matches, labels: dict[File, str]) -> None:
    """Masks that show much the same, or several classes each, are versions and not classes."""
    shared, covered, plain = Counter[object](), Counter[object](), all(labels.values())
    for own in evenly([own for own in matches.values() if own[1:]] or [*matches.values()], 4):
        shown = {labels[mask]: _ids(mask.path, source.settings.exif) for mask in own}
        plain &= all(len(np.unique(ids[ids > 0])) < 2 for ids in shown.values())
        for (first, one), (second, other) in combinations(sorted(shown.items()), 2):
            if one.shape == other.shape:
                shared[first, second] += int(np.logical_and(one, other).sum())
                covered[first, second] += int(np.logical_or(one, other).sum())
    if plain and all(2 * shared[couple] <= covered[couple] for couple in covered):
        return
    groups = defaultdict(list)
    for mask, label in labels.items():
        groups[label].append(mask)
    apart = len({folder_name(files[0].parent) for files in groups.values()}) == len(groups)
    raise ask_which(source, [*groups.values()], () if apart else [f"*{label}*" for label in groups])


def _join(parts: list[tuple[str, int | None, object]], exif: bool, first: Path) -> np.ndarray:
    """A part with no id of its class keeps the ids that it holds."""
    patches, sizes = [], set()
    for path, number, _ in parts:
        ids = _ids(path, exif)
        sizes.add(ids.shape)
        require(len(sizes) == 1, f"{path} is not of the size of {first}. Export both at one size.")
        if number is None:
            patches += [(own, Patch.of(ids == own)) for own in np.unique(ids).tolist() if own]
        else:
            patches.append((number, Patch.of(ids)))
    return paint(largest_first(patches), sizes.pop(), 0)


def _ids(path: str, exif: bool) -> np.ndarray:
    """A part's ids, which are 0 and 1 wherever it is only a shape on black or on nothing."""
    mask = read_mask(path, exif)
    shades = mask.shades
    clear = any(shade.alpha < OPAQUE for shade in shades)
    levels = [shade.alpha if clear else shade.level for shade in shades]
    if mask.lossy or clear or (len(shades) > _MOST_IDS and max(levels) == 255):
        return mask.paint([level >= 128 for level in levels])
    if len(shades) <= 2 and all(shade.id in (None, 0, 255, 65535) for shade in shades):
        return mask.paint(
            [(level if s.id is None else s.id) > 0 for s, level in zip(shades, levels, strict=True)]
        )
    require(
        all(shade.id is not None and 0 <= shade.id < 256 for shade in shades),
        f"{path} is one of several masks of its photo, but holds more than a shape or 8-bit ids. "
        "Choose the masks with data.masks.",
    )
    return mask.paint([shade.id or 0 for shade in shades])
