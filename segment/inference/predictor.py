"""From images to predictions: resize, run the network, upsample the logits."""

import logging
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from math import prod
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from segment.core.bands import Raster
from segment.core.card import ModelCard
from segment.core.errors import require
from segment.core.geometry import Size, bilinear, resize_photo
from segment.core.labels import VOID, Labels
from segment.core.scenes import open_scene
from segment.inference.backend import Backend, with_masks
from segment.inference.mosaics import is_mosaic
from segment.inference.objects.cleaning import clean
from segment.inference.objects.ground import Grid
from segment.inference.options import Options
from segment.inference.parallel import parallel_map
from segment.inference.prediction import Prediction
from segment.inference.reading import (
    USE_STREAM,
    ImageFile,
    Photo,
    Strips,
    pixels_of,
    raster_in_memory,
)
from segment.inference.stacks import StackPrediction
from segment.inference.tiling import Tiling

log = logging.getLogger(__name__)

_GPU_BATCH = 8
_SCENE_VALUES = 2**26
"""A georeferenced image with more is read in strips."""
_MOSAIC = (
    "An image of %dx%d looks like a mosaic of the training photos, so such are predicted in tiles "
    "of %dx%d. tile.size=null shrinks them whole."
)


class Input(NamedTuple):
    image: Any = None
    nodata: np.ndarray | None = None
    grid: Grid | None = None
    done: Prediction | StackPrediction | None = None
    """Of a file that is predicted as it is read, part by part."""


class Predictor:
    """Call it on a path, a file's bytes, a PIL image or an array, or `stream` many through it."""

    def __init__(self, backend: Backend, card: ModelCard, options: Options | None = None) -> None:
        self.backend, self.card, self.options = backend, card, (options or Options()).of(card)
        self.tiling, self._said_mosaic = self._tiling(), False
        automatic = 1 if backend.on_cpu else _GPU_BATCH
        size = self.options.batch_size
        self.batch_size = size if isinstance(size, int) else automatic

    def __repr__(self) -> str:
        return f"Predictor({', '.join(self.card.labels.names)}; {self.backend.description})"

    @property
    def labels(self) -> Labels:
        return self.card.labels

    def __call__(self, image: Photo) -> Any:
        """A `Prediction`, or for a stack of slices a `StackPrediction`."""
        return self.batch([image])[0]

    def stream(self, images: Iterable[Photo]) -> Iterator[Prediction]:
        """The predictions in order, with several images in flight and flat memory."""
        require(not isinstance(images, str | PathLike), USE_STREAM)
        return self.map(self.batch, images, pixels_of)

    def map[Item, Result](
        self,
        work: Callable[[Sequence[Item]], Sequence[Result]],
        items: Iterable[Item],
        pixels: Callable[[Item], int],
    ) -> Generator[Result]:
        """Like `stream`, for `work` that does more around its call of `batch`."""
        if self.tiling:  # one large image at a time: its tiles fill the threads
            for item in items:
                yield from work([item])
        else:
            yield from self._in_parallel(work, items, pixels)

    def batch(self, images: Sequence[Photo]) -> list[Any]:
        return self.finish([self.read(image) for image in images])

    def read(self, image: Photo) -> Input:
        """The part of the work that can fail for one image alone."""
        if isinstance(image, str | PathLike):
            return self._read_file(Path(image).expanduser())
        if isinstance(image, bytes):
            with TemporaryDirectory() as folder:  # the readers of deep images take only files
                file = Path(folder, "image.tif" if image[:2] in (b"II", b"MM") else "image")
                file.write_bytes(image)
                return self._read_file(file)
        return self._input(raster_in_memory(image))

    def finish(self, inputs: Sequence[Input]) -> list[Any]:
        """The predictions of what `read` gave."""
        predictions = iter(self.prepared([one.image for one in inputs if not one.done]))
        return [one.done or self._placed(next(predictions), one.grid, one.nodata) for one in inputs]

    def prepared(self, photos: Sequence[np.ndarray]) -> list[Prediction]:
        """Of uint8 HxWxC images whose bands are chosen and scaled already.

        Images of one shape go through the network together. Nothing is padded or cleaned up.
        """
        results: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        groups = defaultdict(list)
        for position, photo in enumerate(photos):
            if tiling := self._tiling_for(photo):
                results[position] = self._tiled(photo, tiling)
            else:
                groups[tuple(self._network_sizes(photo))].append(position)
        for positions in groups.values():
            found = self._segment([photos[position] for position in positions])
            results.update(zip(positions, found, strict=True))
        return [Prediction(photo, self.card.labels, *results[p]) for p, photo in enumerate(photos)]

    def _read_file(self, path: Path) -> Input:
        require(not path.is_dir(), f"{path} is a folder. {USE_STREAM}")
        file = ImageFile(path, self.card.preprocessing.bands)
        if file.slices:
            slices = (self._input(file.read(page), path) for page in range(file.slices))
            found = self.map(self.finish, slices, lambda one: pixels_of(one.image))
            return Input(done=StackPrediction(list(found), path))
        if file.grid and len(file.parts) == 1 and (prediction := self._in_strips(file)):
            return Input(done=self._placed(prediction, file.grid))
        return self._input(file.read(), path)._replace(grid=file.grid)

    def _in_strips(self, file: ImageFile) -> Prediction | None:
        """None for a scene that is to be read whole."""
        with open_scene(file.path) as scene:
            strips = Strips(scene, file.bands)
            if prod(strips.shape) > _SCENE_VALUES and (tiling := self._tiling_for(strips)):
                logits, indices = self._tiled(strips, tiling)
                return Prediction(strips.finish(indices), self.labels, logits, indices)
        return None

    def _placed(
        self, prediction: Prediction, grid: Grid | None, nodata: np.ndarray | None = None
    ) -> Prediction:
        if nodata is not None:
            prediction.indices[nodata] = VOID
        prediction = replace(prediction, grid=grid, pixel_size=self.options.pixel_size)
        clean(prediction.indices, self.labels, prediction.ground, self.options)
        return prediction

    def _input(self, raster: Raster, source: object = "The image") -> Input:
        return Input(self.card.preprocessing.bands(raster, source), raster.nodata)

    def _tiling_for(self, image: Any) -> Tiling | None:
        tiling, preprocessing = self.tiling, self.card.preprocessing
        if not tiling and self.options.tile == "auto" and is_mosaic(image, preprocessing):
            assert preprocessing.photo
            tiling = Tiling(preprocessing.photo, self.options.overlap)
            if not self._said_mosaic:
                self._said_mosaic = True
                log.info(_MOSAIC, *image.shape[1::-1], *tiling.size[::-1])
        return tiling if tiling and tiling.splits(image) else None

    def _tiled(self, image: Any, tiling: Tiling) -> tuple[np.ndarray, np.ndarray]:
        return tiling.predict(image, self._tile_logits, len(self.labels), self.options.margin)

    def _segment(self, photos: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        margin, sizes = self.options.margin, [_size(photo) for photo in photos]
        first, *others = self._network_sizes(photos[0])
        if others or self.options.flip:
            return with_masks(self._mean_logits(photos), sizes, margin)
        return self.backend.segment(_resized(photos, first), sizes, margin)

    def _views(self, photos: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The logits at each scale, and of the mirror images if asked for."""
        views = []
        for size in self._network_sizes(photos[0]):
            inputs = _resized(photos, size)
            views.append(self.backend.logits(inputs))
            if self.options.flip:
                views.append(self.backend.logits(inputs[:, :, ::-1].copy())[:, :, ::-1])
        return views

    def _mean_logits(self, photos: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Over the views, on the finest of their grids."""
        views = self._views(photos)
        if len(views) == 1:
            return list(views[0])
        grid = max(_size(view[0]) for view in views)
        return [
            np.divide(sum(bilinear(logits, grid) for logits in of_photo), len(views))
            for of_photo in zip(*views, strict=True)
        ]

    def _tile_logits(self, tiles: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return self._in_parallel(self._mean_logits, tiles, pixels_of)

    def _in_parallel[Item, Result](
        self,
        work: Callable[[Sequence[Item]], Sequence[Result]],
        items: Iterable[Item],
        pixels: Callable[[Item], int],
    ) -> Iterator[Result]:
        batches = batched(items, self.batch_size, strict=False)
        for results in parallel_map(
            work, batches, self.backend, lambda some: sum(map(pixels, some))
        ):
            yield from results

    def _network_sizes(self, photo: np.ndarray) -> list[Size]:
        return [self.card.preprocessing.network_size(_size(photo), s) for s in self.options.scales]

    def _tiling(self) -> Tiling | None:
        tile, preprocessing = self.options.tile, self.card.preprocessing
        if tile is None or isinstance(tile, str):
            wanted = tile is not None and preprocessing.resize == "native"
            return Tiling(preprocessing.tile, self.options.overlap) if wanted else None
        height, width = (tile, tile) if isinstance(tile, int) else tile
        return Tiling((height, width), self.options.overlap)


def _size(array: np.ndarray) -> Size:
    return array.shape[0], array.shape[1]


def _resized(photos: Sequence[np.ndarray], size: Size) -> np.ndarray:
    return np.stack([resize_photo(photo, size) for photo in photos])
