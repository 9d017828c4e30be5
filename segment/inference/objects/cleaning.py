"""Cleaning a mask up, so that what touches is one object. The first class lies between them."""

from math import ceil

import cv2
import numpy as np

from segment.core.labels import VOID, Labels
from segment.inference.objects.ground import Ground
from segment.inference.options import Options
from segment.scoring.components import Components, classes_in, object_classes

_NEIGHBOURS = np.ones((3, 3), np.uint8)
_DIRECTIONS = 8
_NECK = 0.15
"""How much narrower than the parts on both sides of it a neck must be, as a log ratio."""


def clean(indices: np.ndarray, labels: Labels, ground: Ground, options: Options) -> None:
    """In place."""
    if options.close_gaps:
        gap = min(options.close_gaps / ground.sides.mean(), max(indices.shape))
        for index in classes_in(indices, range(1, len(labels))):
            indices[_closed(indices == index, gap) & (indices == 0)] = index
    if options.split_touching:
        split_touching(indices)
    if options.min_area:
        specks = np.zeros(indices.shape, bool)
        for index in classes_in(indices, object_classes(labels)):
            found = Components.of(indices == index)
            specks |= found.where(
                found.pixels * ground.at(found.centres).prod(1) < options.min_area
            )
            del found  # the largest array here
        around = nearest(indices, specks) if len(labels) > 2 and not specks.all() else 0
        indices[specks] = np.where(around == VOID, 0, around)


def nearest(indices: np.ndarray, specks: np.ndarray) -> np.ndarray:
    """For each pixel of `specks`, the class of the nearest one outside them."""
    sources = cv2.distanceTransformWithLabels(
        specks.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    return indices[~specks][sources[specks] - 1]


def split_touching(indices: np.ndarray) -> None:
    """In place, by a watershed of the distance to the outline."""
    for index in classes_in(indices, range(1, VOID)):
        _split(indices, index)


def _closed(own: np.ndarray, gap: float) -> np.ndarray:
    """Along lines, since closing with a disc bridges no gap in a thin crack."""
    reach, closed = ceil(gap / 2), own.copy()
    for angle in np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS:
        x, y = round(reach * np.cos(angle)), round(reach * np.sin(angle))
        line = np.zeros((2 * reach + 1,) * 2, np.uint8)
        cv2.line(line, (reach, reach), (reach + x, reach + y), 1)
        line |= line[::-1, ::-1]
        closed |= cv2.morphologyEx(own.view(np.uint8), cv2.MORPH_CLOSE, line, borderValue=0) > 0
    return closed


def _split(indices: np.ndarray, index: int) -> None:
    from skimage.measure import label
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    own = indices == index
    depth = cv2.distanceTransform(own.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    peaks = own & (depth == cv2.dilate(depth, _NEIGHBOURS))
    _, firsts = np.unique(Components.of(peaks).numbers[peaks], return_index=True)
    found = Components.of(own)
    # The watershed is slow, and only an object with several peaks can have a neck.
    for row in np.flatnonzero(np.bincount(found.numbers[peaks][firsts])[1:] > 1).tolist():
        window, inside = found.window(row), found.crop(row)
        height = np.log1p(depth[window]) * inside
        markers = label(local_maxima(reconstruction(height - _NECK, height)))
        if markers.max() > 1:
            parts = watershed(-height, markers, 2, mask=inside).astype(np.float32)
            indices[window][inside & (cv2.dilate(parts, _NEIGHBOURS) > parts)] = 0
