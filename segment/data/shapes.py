"""A generated data set of textured shapes among clutter, for trying things with no download."""

from colorsys import hsv_to_rgb
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from segment.core.geometry import Size
from segment.core.labels import VOID, Labels

CLASSES = ("background", "disc", "box", "triangle", "star")
_HUES = {"disc": 0.0, "box": 0.33, "triangle": 0.14, "star": 0.62}
_RADII = {"disc": [1.0] * 32, "box": [1.2] * 4, "triangle": [1.4] * 3, "star": [1.35, 0.75] * 5}
"""Each outline's corners, as distances from its centre at equal angles."""


def write_shapes(folder: Path, images: int = 400, seed: int = 0, size: Size = (128, 128)) -> None:
    """Write `images/NNNN.jpg`, `masks/NNNN.png` and `classes.txt`."""
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(CLASSES) + "\n", encoding="utf-8")
    palette = Labels.of(CLASSES).palette().tobytes()
    for index in range(images):
        # Each class in turn lies on top, so that even four images show them all.
        on_top = 1 + index % (len(CLASSES) - 1)
        photo, mask = _scene(np.random.default_rng([seed, index]), size, on_top)
        Image.fromarray(photo).save(folder / "images" / f"{index:04}.jpg", quality=92)
        indexed = Image.fromarray(mask)
        indexed.putpalette(palette)
        indexed.save(folder / "masks" / f"{index:04}.png")


def _scene(random: np.random.Generator, size: Size, on_top: int) -> tuple[np.ndarray, np.ndarray]:
    photo, mask = _clutter(random, size), np.zeros(size, np.uint8)
    for index in [*random.integers(1, len(CLASSES), random.integers(1, 4)), on_top]:
        region = _outline(random, size, CLASSES[index])
        photo[region > 0] = _texture(random, size, CLASSES[index])[region > 0]
        mask[region > 0] = index
        mask[cv2.morphologyEx(region, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0] = VOID
    lit = photo * random.uniform(0.8, 1.1) + random.normal(0, 5, photo.shape)
    return lit.clip(0, 255).astype(np.uint8), mask


def _clutter(random: np.random.Generator, size: Size) -> np.ndarray:
    """Dull clouds under dull blots and thin lines of any colour."""
    clouds = random.uniform(60, 190, (4, 4, 1)) + random.uniform(-14, 14, (4, 4, 3))
    photo = cv2.resize(clouds.astype(np.uint8), size[::-1], interpolation=cv2.INTER_CUBIC)
    for _ in range(6):
        centre, start, end = (random.random((3, 2)) * size[::-1]).astype(int).tolist()
        dull = _colour(random.random(), random.uniform(0, 0.2), random.uniform(0.2, 0.9))
        cv2.circle(photo, centre, int(min(size) * random.uniform(0.02, 0.1)), dull.tolist(), -1)
        cv2.line(photo, start, end, _colour(random.random(), 0.5, 0.8).tolist(), 1, cv2.LINE_AA)
    return photo


def _outline(random: np.random.Generator, size: Size, name: str) -> np.ndarray:
    radii = np.array(_RADII[name]) * min(size) * random.uniform(0.13, 0.24)
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False) + random.uniform(0, 2 * np.pi)
    centre = random.uniform(0.15, 0.85, 2) * size[::-1]
    corners = centre + np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]
    return cv2.fillPoly(np.zeros(size, np.uint8), [corners.round().astype(np.int32)], [1])


def _texture(random: np.random.Generator, size: Size, name: str) -> np.ndarray:
    """A class shows in its hue and its pattern, so a small receptive field is enough."""
    rows, columns = np.indices(size) * random.uniform(0.7, 1.1)
    angle = random.uniform(0, np.pi)
    along = np.sin(columns * np.cos(angle) + rows * np.sin(angle))
    across = np.sin(rows * np.cos(angle) - columns * np.sin(angle))
    dark = {
        "disc": along > 0,
        "box": along * across > 0,
        "triangle": along + across > 1,
        "star": np.maximum(along, across) > 0.8,
    }[name]
    hue = _HUES[name] + random.uniform(-0.04, 0.04)
    colour = _colour(hue, random.uniform(0.6, 0.95), random.uniform(0.7, 1))
    return colour * np.where(dark, 0.65, 1)[..., None]


def _colour(hue: float, saturation: float, value: float) -> np.ndarray:
    return 255 * np.array(hsv_to_rgb(hue % 1, saturation, value))
