"""Joint augmentation of a photo and its mask. The only module that knows albumentations."""

import logging
import os
import random
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import exp, log
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np

from segment.core.configs import build
from segment.core.errors import UserError, require, require_number
from segment.core.geometry import Size, resize_mask, resize_photo, snap
from segment.core.labels import VOID
from segment.core.process import unless_loaded
from segment.data.dataset import Sample

with (
    patch.dict(os.environ, NO_ALBUMENTATIONS_UPDATE="1"),  # or it asks the network for updates
    unless_loaded("torch"),  # which check and augment would wait two seconds for, and never use
):
    import albumentations as A

GREY = (124, 116, 104)
CONVERSIONS = ("Normalize", "ToFloat", "ToTensorV2")
"""The model does these itself, so that validation, prediction and exports get them too."""


@dataclass(frozen=True, eq=False)
class Augmentation:
    """Cuts a random window from a sample. conf/augment/none.yaml explains each setting."""

    scale: Sequence[float] = (1.0, 1.0)
    scale_probability: float = 1.0
    aspect: float = 1.0
    area: Sequence[float] | None = None
    focus: float = 0.0
    rotate: float = 0.0
    shear: float = 0.0
    horizontal_flip: float = 0.0
    vertical_flip: float = 0.0
    colour: float = 0.0
    transforms: Sequence[Any] = ()

    def __post_init__(self) -> None:
        for key, bounds in (("scale", self.scale), ("area", self.area or (1, 1))):
            valid = isinstance(bounds, list | tuple) and len(bounds) == 2
            require(valid, f"augment.{key}={bounds} is not valid: give [least,most].")
            require_number(f"augment.{key}[0]", bounds[0], 0.01)
            require_number(f"augment.{key}[1]", bounds[1], bounds[0])
        for key, least in (("aspect", 1), ("rotate", 0), ("shear", 0)):
            require_number(f"augment.{key}", getattr(self, key), least)
        for key in ("scale_probability", "focus", "horizontal_flip", "vertical_flip", "colour"):
            require_number(f"augment.{key}", getattr(self, key), 0)
            require(getattr(self, key) <= 1, f"augment.{key} must lie between 0 and 1.")
        require(
            isinstance(self.transforms, list | tuple),
            "augment.transforms is a list, as in [{_target_:albumentations.Blur,p:0.5}].",
        )
        object.__setattr__(self, "transforms", _without_conversions(_built(self.transforms)))

    @cached_property
    def output_size(self) -> Size | None:
        """The size that `transforms` bring any image to, if they do."""
        sizes = []
        for side in (1200, 1280) if self.transforms else ():
            blank = Sample(np.zeros((side, side, 3), np.uint8), np.zeros((side, side), np.uint8))
            with suppress(UserError):  # to be told of a real window
                sizes.append(self._transformed(blank, np.random.default_rng(0)).mask.shape)
        return sizes[0] if len(sizes) == 2 and sizes[0] == sizes[1] else None

    @property
    def magnification(self) -> float:
        """The most by which a window enlarges the frame."""
        return self.area[0] ** -0.5 if self.area else max(1.0, self.scale[1])

    def __call__(
        self,
        sample: Sample,
        seed: Sequence[int],
        size: Size | None = None,
        frame: Size | None = None,
    ) -> Sample:
        """A window of `size` on the sample as it would look at the size `frame`.

        Both default to the sample's own size. What lies past its edge is void. `seed` alone
        decides the result, whichever worker asks.
        """
        rng = np.random.default_rng(seed)
        own: Size = sample.mask.shape[:2]
        if not self.area:
            sample = self._window(sample, size or own, frame or own, rng)
        pipeline = _pipeline(self, (size or own) if self.area else None, threading.get_ident())
        for step in pipeline.transforms:  # seeded through Compose, all would draw the same numbers
            step.set_random_seed(int(rng.integers(2**31)))
        result = pipeline(image=sample.image, mask=sample.mask)
        sample = Sample(result["image"], result["mask"])
        if self.transforms:
            sample = self._transformed(sample, rng)
            if size and sample.mask.shape != size:  # a batch has one size
                sample = Augmentation()._window(sample, size, sample.mask.shape[:2], rng)
        return Sample(*map(np.ascontiguousarray, sample))

    def _transformed(self, sample: Sample, rng: np.random.Generator) -> Sample:
        for step in _own_transforms(self, threading.get_ident()):
            if isinstance(step, A.BasicTransform | A.BaseCompose):
                step.set_random_state(rng, random.Random(int(rng.integers(2**31))))
            name, (height, width) = type(step).__name__, sample.mask.shape
            try:
                result = step(image=sample.image, mask=sample.mask)
            except Exception as error:  # the user's code may raise any
                raise UserError(f"{name} fails on a {height}x{width} image: {error}") from error
            image, mask = result["image"], result["mask"]
            require(
                image.dtype == np.uint8 and image.shape == (*mask.shape, 3),
                f"{name} gives {image.dtype} images of the shape {tuple(image.shape)}. Transforms "
                "must give uint8 RGB of HxWx3: the model scales and normalises it.",
            )
            sample = Sample(image, mask.astype(np.uint8, copy=False))
        return sample

    def _window(self, sample: Sample, size: Size, frame: Size, rng: np.random.Generator) -> Sample:
        # Cutting before resizing keeps the cost independent of the photo's size.
        scale = _log_uniform(self.scale, rng) if rng.random() < self.scale_probability else 1.0
        stretch = _log_uniform((1 / self.aspect, self.aspect), rng) ** np.array([0.5, -0.5])
        sides = np.array(sample.mask.shape)
        gain = np.array(frame) / sides * scale * stretch
        extent = np.clip(np.rint(size / gain), 1, sides).astype(int)
        corner = rng.integers(sides - extent + 1)
        if rng.random() < self.focus and (extent < sides).any():
            corner = _class_pixel(sample.mask, rng) - rng.integers(extent)
            corner = np.clip(corner, 0, sides - extent)
        cut = tuple(map(slice, corner, corner + extent, strict=True))
        shown = np.where(extent < sides, size, np.minimum(snap(tuple(sides * gain), 1), size))
        height, width = map(int, shown)
        image = resize_photo(sample.image[cut], (height, width))
        mask = resize_mask(sample.mask[cut], (height, width))
        top, left = map(int, rng.integers((size[0] - height + 1, size[1] - width + 1)))
        margins = (top, size[0] - height - top, left, size[1] - width - left)
        return Sample(
            cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=GREY),
            cv2.copyMakeBorder(mask, *margins, cv2.BORDER_CONSTANT, value=[VOID]),
        )


@lru_cache(maxsize=64)
def _pipeline(settings: Augmentation, crop: Size | None, thread: int) -> A.Compose:
    """One for each thread, because a pipeline holds its random state."""
    steps: list[A.BasicTransform] = []
    if crop and settings.area:
        ratio = (1 / settings.aspect, settings.aspect)
        exact = cv2.INTER_NEAREST_EXACT
        steps.append(A.RandomResizedCrop(crop, settings.area, ratio, mask_interpolation=exact))
    if settings.rotate or settings.shear:
        rotate, shear = (-settings.rotate, settings.rotate), (-settings.shear, settings.shear)
        steps.append(A.Affine(rotate=rotate, shear=shear, fill=GREY, fill_mask=VOID, p=1))
    steps += [
        A.HorizontalFlip(p=settings.horizontal_flip),
        A.VerticalFlip(p=settings.vertical_flip),
        A.RandomBrightnessContrast(settings.colour, settings.colour, p=float(settings.colour > 0)),
    ]
    return A.Compose([step for step in steps if step.p > 0])


@lru_cache(maxsize=64)
def _own_transforms(settings: Augmentation, thread: int) -> Sequence[Any]:
    return deepcopy(settings.transforms)


def _built(node: Any) -> Any:
    """Each `_target_` becomes its transform, also within another, such as OneOf."""
    if isinstance(node, list | tuple):
        return [_built(part) for part in node]
    if not (isinstance(node, Mapping) and "_target_" in node):
        return node
    try:
        return build({key: _built(value) for key, value in node.items()})
    except ValueError as error:
        raise UserError(f"{node['_target_']} in augment.transforms: {error}") from error


def _without_conversions(steps: Sequence[Any]) -> list[Any]:
    kept = []
    for step in steps:
        require(callable(step), f"{step} in augment.transforms is no transform: give a _target_.")
        if isinstance(step, A.BaseCompose):
            step = copy(step)
            step.transforms = _without_conversions(step.transforms)
        if (name := type(step).__name__) in CONVERSIONS:
            logging.getLogger(__name__).info("%s is left out: the model does that itself.", name)
        else:
            kept.append(step)
    return kept


def _log_uniform(bounds: Sequence[float], rng: np.random.Generator) -> float:
    return exp(rng.uniform(log(bounds[0]), log(bounds[1])))


def _class_pixel(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A pixel of one of the mask's classes, the rare as likely as the common."""
    step = max(1, max(mask.shape) // 128)
    offset = rng.integers(np.minimum(step, mask.shape))
    coarse = mask[offset[0] :: step, offset[1] :: step]
    present = np.flatnonzero(np.bincount(coarse.ravel())[:VOID])
    if not present.size:
        return offset
    place = rng.choice(np.flatnonzero(coarse == rng.choice(present)))
    return offset + step * np.array(divmod(place, coarse.shape[1]))
