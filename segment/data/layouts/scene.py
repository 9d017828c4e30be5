"""One large scene, with polygons or a raster of classes in any CRS, as a set of blocks."""

import logging
from functools import partial
from itertools import pairwise, product
from math import sqrt
from pathlib import Path
from typing import Any

import numpy as np

from segment.core.errors import UserError, choices, require
from segment.core.images import is_image, pages_of
from segment.core.installation import require_extra
from segment.core.scenes import Window, bounds_of, muting, open_scene
from segment.core.spelling import canonical
from segment.data.findings import Findings
from segment.data.layouts import UNLABELLED, Listing, Pair, is_background
from segment.data.settings import Settings

_BLOCKS, _SIDES = 50, (32, 1024)
"""A split by blocks needs a few dozen of them."""
_NAME_FIELDS = ("label", "class", "classname", "class_name", "classification", "category", "name")
_ID_FIELDS = ("class_id", "classid", "classvalue", "value", "code", "id")


def list_scene(settings: Settings, findings: Findings) -> Listing | None:
    """None unless `data.images` and `data.masks` are one file each."""
    photo, labels = (settings.root / (name or "") for name in (settings.images, settings.masks))
    if not (photo.is_file() and labels.is_file()):
        return None
    if is_image(labels.name) and pages_of(labels) > 1:
        return Listing([Pair(photo.stem, photo, labels)])
    with open_scene(photo) as scene:
        blocks = _blocks(scene.height, scene.width)
        if is_image(labels.name):
            return _from_raster(scene, photo, labels, blocks)
        return _from_shapes(scene, photo, labels, blocks, settings, findings)


def _blocks(height: int, width: int) -> dict[str, Window]:
    side = np.clip(sqrt(height * width / _BLOCKS), *_SIDES)
    rows, columns = (
        pairwise(np.linspace(0, length, max(1, round(length / side)) + 1).astype(int).tolist())
        for length in (height, width)
    )
    return {
        f"row{top}_column{left}": (top, left, bottom - top, right - left)
        for (top, bottom), (left, right) in product(rows, columns)
    }


def _from_raster(scene: Any, photo: Path, labels: Path, blocks: dict[str, Window]) -> Listing:
    with open_scene(labels) as classes:
        require(classes.count == 1, f"{labels} has {classes.count} bands. Give one of class ids.")
        is_mapped = bool(scene.crs and classes.crs)
        require(
            is_mapped or classes.shape == scene.shape,
            f"{labels} and {photo} differ in size, and one has no CRS. Give both a CRS.",
        )
    grid = {key: getattr(scene, key) for key in ("crs", "transform", "height", "width")}
    read = partial(_read_classes, grid=grid if is_mapped else None)
    return Listing(
        [
            Pair(name, photo, labels, read=partial(read, window=window), part=window)
            for name, window in blocks.items()
        ]
    )


def _read_classes(path: Path, grid: dict[str, Any] | None, window: Window) -> np.ndarray:
    from rasterio.vrt import WarpedVRT

    with open_scene(path) as classes:
        void = {"dtype": "float64", "nodata": np.nan}  # also for what the raster does not cover
        with WarpedVRT(classes, **grid, **void) if grid else classes as source:
            ids = source.read(1, window=bounds_of(window), masked=True).astype(float)
    ids = np.nan_to_num(ids.filled(UNLABELLED), nan=UNLABELLED)
    require((ids == ids.round()).all(), f"{path} holds fractions. Give a raster of class ids.")
    return ids.astype(np.int32)


def _from_shapes(
    scene: Any,
    photo: Path,
    labels: Path,
    blocks: dict[str, Window],
    settings: Settings,
    findings: Findings,
) -> Listing:
    import shapely

    shapes, fields = _read_shapes(labels, scene)
    names, ids = _classes(fields, len(shapes), labels, settings.field)
    sparse = settings.sparse or not shapely.area(shapes).any()
    if not sparse and not any(map(is_background, names.values())):
        shift = int(0 in names)
        names, ids = {0: "background"} | {n + shift: name for n, name in names.items()}, ids + shift
    blank = UNLABELLED if sparse else next(n for n in names if is_background(names[n]))
    tree, pairs, used = shapely.STRtree(shapes), [], set()
    for name, window in blocks.items():
        (top, bottom), (left, right) = bounds_of(window)
        inside = tree.query(shapely.box(left, top, right, bottom), "intersects")
        inside = sorted(inside.tolist(), key=lambda place: (-shapes[place].area, place))
        used.update(inside)
        if inside or not sparse:
            own = [(shapes[place], int(ids[place])) for place in inside]
            burn = partial(_burn, shapes=own, window=window, blank=blank)
            pairs.append(Pair(name, photo, labels, read=burn, part=window))
    require(used, f"No shape of {labels} lies on {photo}. Check that each has the right CRS.")
    findings.warn(
        "These shapes are empty or lie outside the scene, and are left out.",
        (f"{labels}: feature {place + 1}" for place in range(len(shapes)) if place not in used),
    )
    return Listing(pairs, names, sparse=sparse)


def _read_shapes(path: Path, scene: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """In the scene's pixels, and their attributes by field."""
    require_extra("geo", "pyogrio", str(path))
    import pyogrio
    import shapely
    from rasterio.warp import transform

    try:
        layers = [name for name, kind in pyogrio.list_layers(path) if kind]
        require(
            len(layers) == 1, f"{path} has the layers {layers}. Export the one with the labels."
        )
        about, _, geometries, values = pyogrio.raw.read(path, layers[0], force_2d=True)
    except RuntimeError as error:
        raise UserError(f"Cannot read {path}: {error} Export it again.") from error

    def to_pixels(x: np.ndarray, y: np.ndarray) -> Any:
        if about["crs"] and scene.crs:
            x, y = map(np.array, transform(about["crs"], scene.crs, x, y))
        return ~scene.transform @ (x, y)

    shapes = shapely.from_wkb(geometries, on_invalid="fix")  # which closes open rings
    require(
        np.isfinite(shapely.get_coordinates(shapes)).all(),
        f"{path} has coordinates that are no numbers. Export it again.",
    )
    shapes = shapely.transform(shapes, to_pixels, interleaved=False)
    return shapes, dict(zip(about["fields"], values, strict=True))


def _classes(
    fields: dict[str, np.ndarray], count: int, path: Path, typed: str | None
) -> tuple[dict[int, str], np.ndarray]:
    """The names by id, and each shape's id."""
    known = {name.lower(): name for name in fields}
    if not typed and known.keys() <= {"id", "fid"}:
        return {1: "foreground"}, np.ones(count, int)
    usual = (known[name] for name in (*_NAME_FIELDS, *_ID_FIELDS[:-1]) if name in known)
    field = typed or next(usual, next(iter(fields)) if len(fields) == 1 else "")
    require(
        field in fields,
        f"Say with data.field= which field of {path} holds the class. {choices(typed, fields)}",
    )
    logging.getLogger(__name__).info("Classes: the field %s of %s", field, path)
    values = fields[field]
    blank = [
        place + 1 for place, value in enumerate(values) if value in (None, "") or value != value
    ]
    require(not blank, f"In {path}, the features {blank[:12]} have no {field}. Fill it in.")
    if values.dtype.kind in "iuf":
        require(
            (values % 1 == 0).all(),
            f"The field {field} of {path} holds fractions. Name the class's with data.field=.",
        )
        return {int(number): f"{number:g}" for number in np.unique(values)}, values.astype(int)
    texts, places = np.unique([canonical(str(value)) for value in values], return_inverse=True)
    ids = places + 1
    for numbers in (fields[known[name]] for name in _ID_FIELDS if name in known):
        pairs = set(zip(places, numbers, strict=True))
        if numbers.dtype.kind == "i" and len(pairs) == len(texts) == len(set(numbers)):
            ids = numbers
    return dict(sorted(zip(ids.tolist(), texts[places].tolist(), strict=True))), ids


def _burn(_: Path, shapes: list[tuple[Any, int]], window: Window, blank: int) -> np.ndarray:
    from rasterio import Affine
    from rasterio.features import rasterize

    top, left, height, width = window
    canvas = np.full((height, width), blank, np.int32)
    # A shift of nothing would make GDAL warn that the canvas is not georeferenced.
    shift = Affine.translation(left + 1e-9, top)
    with muting:
        return rasterize(shapes, out=canvas, transform=shift) if shapes else canvas
