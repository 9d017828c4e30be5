"""Pictures of examples: the image/truth/prediction figure, and the map of errors."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from segment.core.excerpts import evenly
from segment.core.files import atomic
from segment.core.labels import VOID, Labels
from segment.core.overlay import colourise
from segment.reports.examples import Example

FALSE_POSITIVE, FALSE_NEGATIVE, OTHER_ERROR = (230, 60, 30), (20, 110, 235), (250, 200, 40)
_ROWS, _COLUMNS = ("image", "truth", "prediction"), 8
_CELL_WIDTH, _GAP, _MARGIN = 224, 6, 110


def write_figure(path: Path, examples: Sequence[Example], labels: Labels) -> None:
    """Three rows by eight samples."""
    shown = evenly(examples, _COLUMNS)
    aspect = np.median([example.truth.shape[0] / example.truth.shape[1] for example in shown])
    cell = _CELL_WIDTH, round(_CELL_WIDTH * np.clip(aspect, 0.25, 2))
    across, down = cell[0] + _GAP, cell[1] + _GAP
    figure = Image.new("RGB", (_MARGIN + len(shown) * across, _GAP + len(_ROWS) * down), "white")
    for row, title in enumerate(_ROWS):
        middle = _MARGIN - 2 * _GAP, (row + 0.5) * down
        ImageDraw.Draw(figure).text(middle, title, "black", anchor="rm", font_size=18)
    for column, example in enumerate(shown):
        masks = (colourise(mask, labels) for mask in (example.truth, example.predicted))
        for row, picture in enumerate((example.photo, *masks)):
            method = Image.Resampling.NEAREST if row else Image.Resampling.BILINEAR
            fitted = ImageOps.pad(Image.fromarray(picture), cell, method, "white")
            figure.paste(fitted, (_MARGIN + column * across, _GAP + row * down))
    with atomic(path) as scratch:
        figure.save(scratch, compress_level=1)


def error_map(example: Example) -> tuple[np.ndarray, int | None, bool]:
    """Errors over the faded photo, the class that they are told for, and whether others remain.

    A wrong pixel is a false negative of one class and a false positive of another, so the map
    takes the view of the class with most errors. Class 0, usually background, is never that class.
    """
    truth, predicted = example.truth, example.predicted
    picture = cv2.cvtColor(example.photo, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, -1) // 3 + 165
    wrong = (truth != predicted) & (truth != VOID)
    if not wrong.any():
        return picture, None, False
    focus = 1 + int(np.bincount(np.append(truth[wrong], predicted[wrong]))[1:].argmax())
    other = wrong & (truth != focus) & (predicted != focus)
    picture[wrong & (predicted == focus)] = FALSE_POSITIVE
    picture[wrong & (truth == focus)] = FALSE_NEGATIVE
    picture[other] = OTHER_ERROR
    return picture, focus, bool(other.any())
