"""labelme: one JSON file of shapes for each photo."""

import io
import math
from base64 import b64decode
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from segment.core.files import atomic, cache_folder, digest
from segment.core.images import require_readable_size
from segment.data.findings import Findings
from segment.data.layouts import Listing, Pair
from segment.data.layouts.drawn import (
    PhotoFinder,
    canvas_size,
    coordinates,
    label_of,
    number_labels,
    well_formed,
)
from segment.data.layouts.tree import File, unique_names
from segment.data.remembered import stamp
from segment.data.text_files import read_annotations

_NO_AREA = ("point", "points", "line", "linestrip")


def summarise(content: Any, path: str) -> dict[str, Any]:
    """What the listing needs of a file, which may be large with its photo inside."""
    with well_formed(path, "labelme JSON"):
        areas = list(filter(_has_area, content["shapes"]))
        return {
            "labels": sorted({label_of(shape["label"]) for shape in areas}),
            "skipped": len(content["shapes"]) - len(areas),
            "photo": str(content.get("imagePath") or ""),
            "embeds": bool(content.get("imageData")),
        }


def list_labelme(
    summaries: Mapping[File, dict[str, Any]],
    photos: Sequence[File],
    declared: Mapping[int, str],
    findings: Findings,
) -> Listing:
    names, ids = number_labels(
        {label for s in summaries.values() for label in s["labels"]}, declared
    )
    finder = PhotoFinder(photos)
    annotations: dict[File, list[File]] = {photo: [] for photo in photos}
    orphans = []
    for file, summary in summaries.items():
        # The file's own name comes first, since renaming both files leaves imagePath behind.
        suffix = Path(summary["photo"]).suffix or ".jpg"
        photo = (
            finder.find(file.stem + suffix, file, file.folder.split)
            or finder.find(summary["photo"], file, file.folder.split)
            or (summary["embeds"] and _extract_photo(file, suffix))
        )
        if photo:
            annotations.setdefault(photo, []).append(file)
        else:
            orphans.append(file.path)
    findings.warn("These annotations have no photo, and are left out.", orphans)
    findings.warn(
        "These files have points or lines, which have no area and are not drawn.",
        (file.path for file, summary in summaries.items() if summary["skipped"]),
    )
    findings.error(
        "These photos have more than one annotation file. Remove one, or give data.masks.",
        (
            f"{p.path}: {', '.join(f.path for f in own)}"
            for p, own in annotations.items()
            if own[1:]
        ),
    )
    pairs = []
    for name, (photo, own) in zip(unique_names([*annotations]), annotations.items(), strict=True):
        if own and (labels := summaries[own[0]]["labels"]):
            draw = partial(_draw, ids={label: ids[label] for label in labels}, photo=photo.path)
            split = photo.folder.split or own[0].folder.split
            pairs.append(Pair(name, photo.path, own[0].path, split, draw))
        else:
            pairs.append(Pair(name, photo.path, None, photo.folder.split))
    return Listing(pairs, names)


def _extract_photo(file: File, suffix: str) -> File:
    """Nothing is ever written into the data's folder, so the photo goes to the cache."""
    photo = cache_folder("labelme", digest(stamp(file.path)), file.stem + suffix)
    if not photo.exists():
        with well_formed(file.path, "labelme JSON"), atomic(photo) as scratch:
            scratch.write_bytes(b64decode(read_annotations(Path(file.path))["imageData"]))
    return file._replace(path=photo.as_posix())


def _has_area(shape: Any) -> bool:
    kind = shape.get("shape_type") or "polygon"
    return kind not in _NO_AREA and (kind != "polygon" or len(shape["points"]) > 2)


def _draw(path: Path, ids: Mapping[str, int], photo: str) -> np.ndarray:
    content = read_annotations(path)
    with well_formed(path, "labelme JSON"):
        size = canvas_size(content.get("imageHeight"), content.get("imageWidth"), photo, path)
        canvas = Image.new("I", size[::-1])
        pen = ImageDraw.Draw(canvas)
        for shape in filter(_has_area, content["shapes"]):
            points = [(x, y) for x, y in coordinates(shape["points"], size).tolist()]
            kind, fill = shape.get("shape_type") or "polygon", ids[label_of(shape["label"])]
            low, high = np.min(points, axis=0).tolist(), np.max(points, axis=0).tolist()
            if kind in ("polygon", "oriented_rectangle", "rotation"):
                pen.polygon(points, fill)
            elif kind == "rectangle":
                pen.rectangle([*low, *high], fill)
            elif kind == "circle":
                pen.circle(points[0], math.dist(*points), fill)
            elif kind == "mask":
                patch = Image.open(io.BytesIO(b64decode(shape["mask"])))
                require_readable_size(path, patch.height, patch.width)
                corner = int(low[0]), int(low[1])
                canvas.paste(fill, corner, Image.fromarray(np.asarray(patch.convert("L")) > 0))
            else:
                raise ValueError(f"the shape type {kind} is unknown")
        return np.asarray(canvas)
