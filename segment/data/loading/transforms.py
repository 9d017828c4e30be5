"""Joint augmentation of a photo and its mask. The only module that knows albumentations."""

import logging
import os
import random
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from importlib import import_module
from math import exp, log
from operator import itemgetter
from typing import Any

import cv2
import numpy as np

from segment.core.configs import build
from segment.core.errors import UserError, require
from segment.core.geometry import Size, by_bands, resize_mask, resize_photo
from segment.core.labels import VOID
from segment.data.dataset import Sample
from segment.data.settings import AugmentSettings

GREY = (124, 116, 104)
CONVERSIONS = ("Normalize", "ToFloat", "ToTensorV2")
"""The model does these itself, so that validation, prediction and exports get them too."""


@dataclass(frozen=True, eq=False)
class Augmentation(AugmentSettings):
    """Cuts a random window from a sample."""

    def __post_init__(self) -> None:
        for key, (least, most) in (("scale", self.scale), ("area", self.area or (1, 1))):
            require(
                least <= most, f"augment.{key}=[{least},{most}] is not valid: give [least,most]."
            )
        if self.transforms:
            _albumentations()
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
        if self.area or self.rotate or self.shear:
            crop = (size or own) if self.area else None
            for step in _warps(self, crop, sample.image.shape[2], threading.get_ident()):
                step.set_random_seed(int(rng.integers(2**31)))
                sample = Sample(*itemgetter("image", "mask")(step(**sample._asdict())))
        for axis, probability in (1, self.horizontal_flip), (0, self.vertical_flip):
            if rng.random() < float(probability):
                sample = Sample(
                    *(by_bands(partial(cv2.flip, flipCode=axis), part) for part in sample)
                )
        if self.colour:
            contrast, brightness = rng.uniform(-self.colour, self.colour, 2)
            levels = (np.arange(256) * (1 + contrast) + 255 * brightness).clip(0, 255)
            sample = sample._replace(
                image=by_bands(partial(cv2.LUT, lut=levels.astype(np.uint8)), sample.image)
            )
        if self.transforms:
            sample = self._transformed(sample, rng)
            if size and sample.mask.shape != size:  # a batch has one size
                sample = Augmentation()._window(sample, size, sample.mask.shape[:2], rng)
        return Sample(*map(np.ascontiguousarray, sample))

    def _transformed(self, sample: Sample, rng: np.random.Generator) -> Sample:
        for step in _own_transforms(self, threading.get_ident()):
            if hasattr(step, "set_random_state"):
                step.set_random_state(rng, random.Random(int(rng.integers(2**31))))
            name, (height, width) = type(step).__name__, sample.mask.shape
            try:
                result = step(image=sample.image, mask=sample.mask)
            except Exception as error:  # the user's code may raise any
                raise UserError(f"{name} fails on a {height}x{width} image: {error}") from error
            image, mask = result["image"], result["mask"]
            require(
                image.dtype == np.uint8 and image.shape == (*mask.shape, sample.image.shape[2]),
                f"{name} gives {image.dtype} images of the shape {tuple(image.shape)}. Transforms "
                "must give uint8 of HxWxC: the model scales and normalises it.",
            )
            sample = Sample(image, mask.astype(np.uint8, copy=False))
        return sample

    def _window(self, sample: Sample, size: Size, frame: Size, rng: np.random.Generator) -> Sample:
        # Cutting before resizing keeps the cost independent of the photo's size.
        scale = _log_uniform(self.scale, rng) if rng.random() < self.scale_probability else 1.0
        stretch = _log_uniform((1 / self.aspect, self.aspect), rng)
        sides = sample.mask.shape
        scaled = frame[0] * scale * stretch**0.5, frame[1] * scale * stretch**-0.5
        extent, shown = zip(*map(_span, sides, scaled, size, strict=True), strict=True)
        corner = _corner(extent, sides, rng)
        if rng.random() < self.focus and extent != sides:
            inner = _class_pixel(sample.mask, rng) - rng.integers(extent)
            corner = np.clip(inner, 0, np.subtract(sides, extent)).tolist()
        cut = _box(corner, extent)
        image, mask = resize_photo(sample.image[cut], shown), resize_mask(sample.mask[cut], shown)
        window = Sample(_blank(size, image.shape[2]).copy(), np.full(size, VOID, np.uint8))
        place = _box(_corner(shown, size, rng), shown)
        window.image[place], window.mask[place] = image, mask
        return window


def _span(side: int, scaled: float, window: int) -> tuple[int, int]:
    """Of a `side` that is `scaled` long: how much a `window` takes, and how long that is there."""
    extent = min(max(round(window * side / scaled), 1), side)
    return extent, window if extent < side else min(max(1, round(scaled)), window)


def _corner(inner: Sequence[int], outer: Sequence[int], rng: np.random.Generator) -> list[int]:
    """Anywhere that the one size lies within the other."""
    return [int(rng.integers(room - side + 1)) for side, room in zip(inner, outer, strict=True)]


def _box(corner: Sequence[int], size: Sequence[int]) -> tuple[slice, slice]:
    return slice(corner[0], corner[0] + size[0]), slice(corner[1], corner[1] + size[1])


@lru_cache(4)
def _blank(size: Size, bands: int) -> np.ndarray:
    return np.full((*size, bands), np.resize(GREY, bands), np.uint8)


def _albumentations() -> Any:
    """It takes seconds to import, which the default augmentation is spared."""
    if "albumentations" not in sys.modules:
        from unittest.mock import patch

        with patch.dict(os.environ, NO_ALBUMENTATIONS_UPDATE="1"):  # or it asks for updates
            return import_module("albumentations")
    return import_module("albumentations")


@lru_cache(maxsize=64)
def _warps(settings: Augmentation, crop: Size | None, bands: int, thread: int) -> list[Any]:
    """For each thread, because a transform holds its random state."""
    A, steps = _albumentations(), []
    if crop and settings.area:
        ratio = (1 / settings.aspect, settings.aspect)
        exact = cv2.INTER_NEAREST_EXACT
        steps.append(A.RandomResizedCrop(crop, settings.area, ratio, mask_interpolation=exact))
    if settings.rotate or settings.shear:
        rotate, shear = (-settings.rotate, settings.rotate), (-settings.shear, settings.shear)
        steps.append(
            A.Affine(
                rotate=rotate,
                shear=shear,
                fill=GREY if bands == 3 else GREY[1],
                fill_mask=VOID,
                p=1,
            )
        )
    return steps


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
        if isinstance(step, _albumentations().BaseCompose):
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
