"""Finding out which layout a folder has, and listing it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from segment.core.configs import build
from segment.core.errors import UserError, require
from segment.core.excerpts import some
from segment.core.images import is_image
from segment.core.installation import DOCS
from segment.data.findings import Findings, Refusal
from segment.data.layouts import Listing
from segment.data.layouts.class_files import Classes, read_classes
from segment.data.layouts.coco import list_coco
from segment.data.layouts.labelme import list_labelme, summarise
from segment.data.layouts.mask_files import pair_up, tell_apart
from segment.data.layouts.tree import SPLITS, File, Folder, files_under
from segment.data.layouts.unused import list_unused
from segment.data.remembered import remembered, stamp
from segment.data.settings import Names, Settings
from segment.data.text_files import read_annotations

_UNREADABLE = "These annotation files cannot be read."


def list_data(settings: Settings, findings: Findings) -> Listing:
    """The pairs under the root, with the classes that the user or the layout names."""
    if settings.layout:
        listing = build(settings.layout, settings.root)
        require(isinstance(listing, Listing), "data.layout must return a Listing.")
        listing = _with_classes(listing, settings)
    else:
        listing = _detect(settings, findings)
    uses = Counter(pair.name for pair in listing.pairs)
    twice = [name for name, count in uses.items() if count > 1]
    require(not twice, f"Several photos are called {some(twice)}. Choose some with data.images.")
    return listing


def _detect(settings: Settings, findings: Findings) -> Listing:
    photo_place, mask_place = _place(settings, "images"), _place(settings, "masks")
    mask_files = _files(mask_place, settings.root, findings, with_masks=True)
    photo_files = mask_files
    if photo_place != mask_place:
        photo_files = _files(photo_place, settings.root, findings, with_masks=False)
    photos, masks = _sort_images(photo_files, mask_files, settings)
    documents = [file for file in mask_files if file.path.lower().endswith(".json")]
    taken = {file.path for file in photos}
    try:
        if masks:
            mask_findings = Findings()
            pairs = pair_up(photos, masks, mask_findings)
            if any(pair.mask for pair in pairs) or not documents:
                findings.errors += mask_findings.errors
                findings.warnings += mask_findings.warnings
                taken.update(file.path for file in masks)
                return _with_classes(Listing(pairs), settings)
        return _annotated(documents, photos, settings, findings, taken)
    finally:  # they may be why nothing was found
        paths = dict.fromkeys(file.path for file in (*photo_files, *mask_files))
        list_unused([path for path in paths if path not in taken], settings, findings)


def _sort_images(
    photo_files: list[File], mask_files: list[File], settings: Settings
) -> tuple[list[File], list[File]]:
    """The photos and the mask images."""
    photo_place, mask_place = _place(settings, "images"), _place(settings, "masks")
    photos, masks = ([f for f in files if is_image(f.path)] for files in (photo_files, mask_files))
    if photo_place == mask_place:
        return tell_apart(photos)
    # One folder may lie inside the other.
    if mask_place.is_relative_to(photo_place):
        photos = [file for file in photos if not file.path.startswith(f"{mask_place.as_posix()}/")]
    elif photo_place.is_relative_to(mask_place):
        masks = [file for file in masks if not file.path.startswith(f"{photo_place.as_posix()}/")]
    if settings.images is None:
        photos = _in_role(photos, "photo")
    if settings.masks is None:
        masks = _in_role(masks, "mask")
    return photos, masks


def _place(settings: Settings, key: str) -> Path:
    place = settings.root / (getattr(settings, key) or "")
    require(place.exists(), f"{place} does not exist. Correct data.root or data.{key}.")
    return place


def _files(place: Path, root: Path, findings: Findings, *, with_masks: bool) -> list[File]:
    if place.is_file():
        return [File(place.as_posix(), place.stem, Folder(None, None, ""))]
    return files_under(place, root, findings, with_masks=with_masks)


def _in_role(files: list[File], role: str) -> list[File]:
    named = [file for file in files if file.folder.role == role]
    return named or [file for file in files if file.folder.role is None]


def _annotated(
    documents: Sequence[File],
    photos: Sequence[File],
    settings: Settings,
    findings: Findings,
    taken: set[str],
) -> Listing:
    """Adds the documents that it accounts for to `taken`."""
    results = remembered(
        _recognise, documents, lambda f: stamp(f.path), root=settings.root, title="Reading JSON"
    )
    summaries = dict(zip(documents, results, strict=True))
    unreadable = [str(found) for found in summaries.values() if isinstance(found, UserError)]
    taken.update(file.path for file, found in summaries.items() if isinstance(found, UserError))
    if unreadable and len(unreadable) == len(documents):
        raise Refusal(_UNREADABLE, unreadable)
    findings.error(_UNREADABLE, unreadable)
    typed = Listing([], _typed_names(settings)).names
    if labelme := {file: found for file, found in summaries.items() if isinstance(found, dict)}:
        taken.update(file.path for file in labelme)
        declared = typed or Listing([], _class_files(settings)[0]).names
        return _coloured(list_labelme(labelme, photos, declared, findings), settings)
    if coco := [file for file, found in summaries.items() if found == "coco"]:
        # COCO's own download has keypoints and stuff for the same photos beside its instances.
        coco = [file for file in coco if file.stem.startswith("instances")] or coco
        taken.update(file.path for file in coco)
        return _coloured(list_coco(coco, photos, typed, findings), settings)
    raise UserError(
        f"Found {len(photos)} photos under {settings.root}, and no masks, labelme or COCO files "
        f"for them. Name the folders with data.images and data.masks, or see {DOCS / 'data.md'}"
    )


def _recognise(file: File) -> dict[str, Any] | str | None:
    content = read_annotations(Path(file.path))
    keys = content.keys() if isinstance(content, Mapping) else set()
    if "shapes" in keys:
        return summarise(content, file.path)
    return "coco" if keys >= {"images", "annotations", "categories"} else None


def _typed_names(settings: Settings) -> Names:
    """With `binary`, up to two names are for the outcome, and not for the ids in the files."""
    names = settings.classes or {}
    return {} if settings.binary and isinstance(names, list) and len(names) <= 2 else names


def _class_files(settings: Settings) -> Classes:
    root = settings.root
    places = [root, root / (settings.masks or "masks"), root / (settings.images or "images")]
    return read_classes([*places, *(root / split for split in SPLITS)])


def _with_classes(listing: Listing, settings: Settings) -> Listing:
    typed = _typed_names(settings)
    classes, colours = listing.classes, listing.colours
    if not classes:
        try:
            classes, colours = _class_files(settings)
        except UserError:
            if not typed:
                raise
    if typed and colours:
        # Names typed in another order keep their colours.
        by_name = {name: colours.get(number) for number, name in Listing([], classes).names.items()}
        moved = {n: by_name.get(name) for n, name in Listing([], typed).names.items()}
        if all(moved.values()):
            colours = {number: colour for number, colour in moved.items() if colour}
    return _coloured(Listing(listing.pairs, typed or classes, colours), settings)


def _coloured(listing: Listing, settings: Settings) -> Listing:
    if not settings.colours:
        return listing
    ids = listing.names or range(len(settings.colours))
    require(
        len(ids) == len(settings.colours),
        f"data.colours has {len(settings.colours)} colours for {len(ids)} classes. Give one each.",
    )
    return replace(listing, colours=dict(zip(ids, settings.colours, strict=True)))
