"""COCO: JSON files that each hold the polygons and run lengths of many photos."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from pycocotools import mask as rle

from segment.core.geometry import Size
from segment.core.marks import PREDICTION_KEY
from segment.data.findings import Findings
from segment.data.layouts import Listing, is_background
from segment.data.layouts.class_files import IGNORE_LABEL, label_of
from segment.data.layouts.drawn import Drawings, Format, Sheet
from segment.data.layouts.painting import Patch, Shape, polygons
from segment.data.layouts.source import Source, typed_names
from segment.data.layouts.tree import File, split_in
from segment.data.text_files import read_annotations, well_formed

PRIORITY = 61
_FORMAT = Format("COCO JSON", layered=False)


def recognise(source: Source) -> Listing | None:
    if not (files := source.json_with("images", "annotations", "categories")):
        return None
    source.report_unreadable_json()
    drawings, categories = Drawings(source, _FORMAT), dict[str, int]()
    # COCO's own download has keypoints and stuff for the same photos beside its instances.
    for file in [file for file in files if file.stem.startswith("instances")] or files:
        content = read_annotations(Path(file.path))
        with well_formed(file.path, _FORMAT.name):
            _add_categories(content, categories)
            shapes = _shapes_by_image(content, file, source.findings)
            # Tools that drop an image's extra fields keep an annotation's attributes.
            kept = {
                str(annotation["image_id"]): attributes[PREDICTION_KEY]
                for annotation in content["annotations"]
                if PREDICTION_KEY in (attributes := annotation.get("attributes") or {})
            }
            split = split_in(file.stem) or file.folder.split
            for image in content["images"]:
                key, size = str(image["id"]), (image.get("height"), image.get("width"))
                digests = image.get(PREDICTION_KEY), kept.get(key)
                drawings.add(
                    file, Sheet([label_of(image["file_name"])], shapes[key], size, split, digests)
                )
    # Roboflow puts the project's name at id 0, and draws nothing with it.
    used = drawings.labels()
    own = {
        n: name for name, n in categories.items() if n > 0 or name in used or is_background(name)
    }
    listing = drawings.listing(own)
    if 0 in own and not typed_names(source.settings) and listing.names[0] != own[0]:
        source.findings.warn(
            "Category 0 is a class, so every id is raised by 1 and 0 is background."
        )
    return listing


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
            shapes[image].append(_shape(label, annotation["segmentation"]))
    findings.warn("These annotations are crowds (iscrowd), so their pixels are void.", crowds)
    findings.warn("These are flagged iscrowd as brush masks are, and keep their class.", brushed)
    findings.warn("These annotations have no outline, only a box, and are not drawn.", boxes)
    findings.warn("These annotations belong to no image, and are not drawn.", strays)
    return shapes


def _is_flagged(annotation: Any) -> bool:
    return bool(int(annotation.get("iscrowd") or 0))


def _shape(label: str, segmentation: Any) -> Shape:
    if not isinstance(segmentation, list):
        return Shape(label, _run_lengths, segmentation)
    return Shape(
        label, polygons, segmentation if isinstance(segmentation[0], list) else [segmentation]
    )


def _run_lengths(segmentation: Any, size: Size) -> Patch:
    if tuple(map(int, segmentation["size"])) != size:
        raise ValueError("a run-length mask is not of the image's size")
    runs = {"size": size, "counts": segmentation["counts"]}
    if not isinstance(runs["counts"], str):
        counts = list(map(int, runs["counts"]))
        if min(counts) < 0 or sum(counts) != size[0] * size[1]:
            raise ValueError("a mask's run lengths do not add up to the image")
        runs = rle.frPyObjects(runs | {"counts": counts}, *size)
    return Patch.of(rle.decode(runs))
