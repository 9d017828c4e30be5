"""The shapes that annotation tools store, and the pixels that each covers."""

import io
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as rle

from segment.core.geometry import Size
from segment.core.images import require_readable_size

_MARK_RADIUS = 0.005
"""Of points and lines, as a share of the image's diagonal."""


class Patch(NamedTuple):
    pixels: np.ndarray
    """Boolean."""
    left: int = 0
    top: int = 0

    @classmethod
    def of(cls, whole: np.ndarray) -> Self:
        """Just the box that matters, since a photo may have hundreds of shapes."""
        rows, columns = (np.flatnonzero(whole.any(axis)) for axis in (1, 0))
        if not rows.size:
            return cls(np.zeros((0, 0), bool))
        box = whole[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return cls(box.astype(bool), int(columns[0]), int(rows[0]))


class Shape(NamedTuple):
    label: str
    painter: Callable[[Any, Size], Patch]
    """From `data` and the image's size. A function of this module, or a layout's own."""
    data: Any

    @property
    def is_mark(self) -> bool:
        """Whether it only points at its class, and has no area."""
        return self.painter in (dots, stroke)


def paint(patches: Iterable[tuple[Any, Patch]], size: Size, blank: int) -> np.ndarray:
    """Each patch in its id, later ones on top."""
    canvas = np.full(size, blank, np.int32)
    for number, (pixels, left, top) in patches:
        pixels = pixels[max(-top, 0) :, max(-left, 0) :]
        window = canvas[max(top, 0) :, max(left, 0) :][: pixels.shape[0], : pixels.shape[1]]
        np.copyto(window, number, where=pixels[: window.shape[0], : window.shape[1]])
    return canvas


def largest_first(patches: Iterable[tuple[int, Patch]]) -> list[tuple[int, Patch]]:
    """For formats with no order of their own: a small shape survives under a large one."""
    return sorted(patches, key=lambda item: -np.count_nonzero(item[1].pixels))


def polygons(parts: Any, size: Size) -> Patch:
    """The pixels whose centres lie inside, as COCO has it: (0, 0) is a corner of the image."""
    # pycocotools would take a part of two points for a box.
    rings = [ring for part in parts if len(ring := _points(part, size)) > 2]
    if not rings:
        return Patch(np.zeros((0, 0), bool))
    corner, (width, height) = _box(np.concatenate(rings), 1, size)
    runs = rle.frPyObjects([(ring - corner).ravel().tolist() for ring in rings], height, width)
    return Patch(rle.decode(rle.merge(runs)).view(bool), *corner)


def outline(rings: Any, size: Size) -> Patch:
    """A polygon and then its holes. The points are pixels, which belong to it, as in labelme."""
    rings = [_points(ring, size) for ring in rings]
    image, pen, corner = _sketch(rings[0], 1, size)
    for place, ring in enumerate(rings):
        pen.polygon((ring - corner).ravel().tolist(), fill=not place)
    return Patch(np.asarray(image), *corner)


def circle(centre_and_edge: Any, size: Size) -> Patch:
    centre, edge = _points(centre_and_edge, size)
    return _discs(centre[None], math.dist(centre, edge), size)


def dots(points: Any, size: Size) -> Patch:
    return _discs(_points(points, size), _radius(size), size)


def stroke(points: Any, size: Size) -> Patch:
    return _discs(_points(points, size), _radius(size), size, joined=True)


def picture(file_and_corner: tuple[bytes, float, float], size: Size) -> Patch:
    """An image file whose alpha, or else whose brightness, is the shape."""
    content, left, top = file_and_corner
    image = Image.open(io.BytesIO(content))
    require_readable_size("A shape's mask", image.height, image.width)
    if image.has_transparency_data:
        levels = np.asarray(image.convert("RGBA"))[..., 3]
    else:
        levels = np.asarray(image if image.mode == "P" else image.convert("L"))
    return Patch(levels > levels.max() // 2, int(left), int(top))


def corners(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def oval(x: float, y: float, across: float, down: float) -> np.ndarray:
    angles = np.linspace(0, math.tau, 128, endpoint=False)
    return np.column_stack([x + across * np.cos(angles), y + down * np.sin(angles)])


def turned(points: np.ndarray, degrees: float, pivot: Any) -> np.ndarray:
    """Clockwise, as one sees it."""
    matrix = cv2.getRotationMatrix2D(tuple(map(float, pivot)), -degrees, 1)
    return cv2.transform(points[None], matrix)[0]


def _radius(size: Size) -> int:
    return max(1, round(_MARK_RADIUS * math.hypot(*size)))


def _discs(centres: np.ndarray, radius: float, size: Size, *, joined: bool = False) -> Patch:
    image, pen, corner = _sketch(centres, radius + 2, size)
    for x, y in centres - corner:
        pen.circle((x, y), radius, fill=1)
    if joined:
        pen.line((centres - corner).ravel().tolist(), fill=1, width=int(2 * radius + 1))
    return Patch(np.asarray(image), *corner)


def _sketch(
    points: np.ndarray, margin: float, size: Size
) -> tuple[Image.Image, ImageDraw.ImageDraw, list[int]]:
    corner, (width, height) = _box(points, margin, size)
    image = Image.new("1", (width, height))
    return image, ImageDraw.Draw(image), corner


def _box(points: np.ndarray, margin: float, size: Size) -> tuple[list[int], list[int]]:
    """The corner and the extent of the part of the image around `points`."""
    last = np.subtract(size[::-1], 1)
    low = np.clip(points.min(0) - margin, 0, last).astype(int)
    high = np.clip(points.max(0) + margin, 0, last).astype(int)
    return low.tolist(), (high - low + 1).tolist()


def _points(values: object, size: Size) -> np.ndarray:
    """Rows of x and y. Drawing far outside the image would take all the memory there is."""
    points = np.array(values, float).reshape(-1, 2)
    if not (np.abs(points) <= 10 * max(size)).all():
        raise ValueError("a coordinate is no number, or lies far outside the image")
    return points
