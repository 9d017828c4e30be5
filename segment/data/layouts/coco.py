"""COCO: JSON files that each hold the polygons and run lengths of many photos."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from segment.core.geometry import Size
from segment.data.findings import Findings
from segment.data.layouts import Listing, Pair, is_background
from segment.data.layouts.class_files import IGNORE_LABEL
from segment.data.layouts.drawn import (
    PhotoFinder,
    canvas_size,
    coordinates,
    label_of,
    number_labels,
    well_formed,
)
from segment.data.layouts.tree import File, split_in, unique_names
from segment.data.text_files import read_annotations

type Shape = tuple[str, Any]
"""A label and its `segmentation`."""


def list_coco(
    files: Sequence[File], photos: Sequence[File], declared: Mapping[int, str], findings: Findings
) -> Listing:
    finder = PhotoFinder(photos)
    categories: dict[str, int] = {}
    entries: dict[File, list[tuple[File, Any, list[Shape]]]] = defaultdict(list)
    orphans = []
    for file in files:
        content = read_annotations(Path(file.path))
        with well_formed(file.path, "COCO JSON"):
            _add_categories(content, categories)
            shapes = _shapes_by_image(content, file, findings)
            for image in content["images"]:
                if photo := finder.find(image["file_name"], file, _split(file)):
                    entries[photo].append((file, image, shapes[str(image["id"])]))
                else:
                    orphans.append(f"{file.path}: {image['file_name']}")
    findings.warn("These annotated photos were not found, and are left out.", orphans)
    findings.error(
        "These photos are annotated more than once. Choose one file with data.masks.",
        (f"{p.path}: {', '.join(e[0].path for e in own)}" for p, own in entries.items() if own[1:]),
    )
    used = {label for own in entries.values() for label, _ in own[0][2]}
    # Roboflow puts the project's name at id 0, and draws nothing with it.
    own_classes = {
        n: name for name, n in categories.items() if n > 0 or name in used or is_background(name)
    }
    names, ids = number_labels(used, declared or own_classes)
    if 0 in own_classes and not declared and names[0] != own_classes[0]:
        findings.warn("Category 0 is a class, so every id is raised by 1 and 0 is background.")
    pairs = []
    for name, photo in zip(unique_names(photos), photos, strict=True):
        pair = Pair(name, photo.path, None, photo.folder.split)
        for file, image, drawn in entries.get(photo, [])[:1]:
            pair = pair._replace(split=_split(file) or pair.split)
            if drawn:
                numbered = [(ids[label], segmentation) for label, segmentation in drawn]
                stated = image.get("height"), image.get("width")
                draw = partial(_draw, shapes=numbered, stated=stated, photo=photo.path)
                pair = pair._replace(mask=file.path, read=draw)
        pairs.append(pair)
    return Listing(pairs, names)


def _split(file: File) -> str | None:
    return split_in(file.stem) or file.folder.split


def _add_categories(content: Any, categories: dict[str, int]) -> None:
    """Files may number one class differently: the first number stands."""
    for category in sorted(content["categories"], key=lambda c: -int(c["id"])):
        name, number = label_of(category["name"]), int(category["id"])
        if name not in categories and name != IGNORE_LABEL:
            taken = number in categories.values()
            categories[name] = max(categories.values()) + 1 if taken else number


def _shapes_by_image(content: Any, file: File, findings: Findings) -> dict[str, list[Shape]]:
    labels = {int(c["id"]): label_of(c["name"]) for c in content["categories"]}
    known = {str(image["id"]) for image in content["images"]}
    if len(known) < len(content["images"]):
        raise ValueError("two images have one id")
    shapes = defaultdict(list)
    boxes, strays, crowds, brushed = (list[str]() for _ in range(4))
    all_flagged = all(map(_is_flagged, content["annotations"]))
    for annotation in content["annotations"]:
        image, category = str(annotation["image_id"]), int(annotation["category_id"])
        if category not in labels:
            raise ValueError(f"category {category} is used but not declared")
        where = f"{file.path}: annotation {annotation.get('id')} of image {image}"
        if image not in known:
            strays.append(where)
        elif not annotation.get("segmentation"):
            boxes.append(where)
        else:
            # Some tools flag every mask that they store as run lengths. CVAT, which adds
            # `attributes`, is one.
            flagged = _is_flagged(annotation)
            meant = not (all_flagged or "attributes" in annotation)
            if flagged:
                (crowds if meant else brushed).append(where)
            label = IGNORE_LABEL if flagged and meant else labels[category]
            shapes[image].append((label, annotation["segmentation"]))
    findings.warn("These annotations are crowds (iscrowd), so their pixels are void.", crowds)
    findings.warn("These are flagged iscrowd as brush masks are, and keep their class.", brushed)
    findings.warn("These annotations have no outline, only a box, and are not drawn.", boxes)
    findings.warn("These annotations belong to no image, and are not drawn.", strays)
    return shapes


def _is_flagged(annotation: Any) -> bool:
    return bool(int(annotation.get("iscrowd") or 0))


def _draw(
    path: Path, shapes: list[tuple[int, Any]], stated: tuple[Any, Any], photo: str
) -> np.ndarray:
    with well_formed(f"{path}, for {photo},", "COCO JSON"):
        size = canvas_size(*stated, photo, path)
        canvas = np.zeros(size, np.int32, order="F")  # as pycocotools has its masks
        for number, segmentation in shapes:
            if (runs := _run_lengths(segmentation, size)) is not None:
                np.copyto(canvas, number, where=rle.decode(runs).view(bool))
        return canvas


def _run_lengths(segmentation: Any, size: Size) -> Any:
    if isinstance(segmentation, list):
        parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
        # pycocotools would take a part of two points for a box.
        polygons = [coordinates(part, size).ravel().tolist() for part in parts]
        polygons = [polygon for polygon in polygons if len(polygon) >= 6]
        return rle.merge(rle.frPyObjects(polygons, *size)) if polygons else None
    if tuple(map(int, segmentation["size"])) != size:
        raise ValueError("a run-length mask is not of the image's size")
    if isinstance(segmentation["counts"], str):
        return {"size": size, "counts": segmentation["counts"]}
    counts = list(map(int, segmentation["counts"]))
    if min(counts) < 0 or sum(counts) != size[0] * size[1]:
        raise ValueError("a mask's run lengths do not add up to the image")
    return rle.frPyObjects({"size": size, "counts": counts}, *size)
