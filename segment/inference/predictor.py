"""From images to predictions: resize, run the network, upsample the logits."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields
from itertools import batched
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from segment.core.card import ModelCard
from segment.core.errors import UserError, require
from segment.core.geometry import Size, resize_photo
from segment.core.images import open_image, read_photo, to_rgb
from segment.core.keys import Place, require_known
from segment.core.labels import Labels
from segment.core.model_files import find_model
from segment.core.progress import waiting
from segment.inference.backend import Backend
from segment.inference.options import Options
from segment.inference.parallel import parallel_map
from segment.inference.prediction import Prediction
from segment.inference.tiling import Tiling
from segment.inference.upsampling import resize_logits, upsampled_argmax

type Photo = str | PathLike[str] | Image.Image | np.ndarray

_GPU_BATCH = 8
_MANY = "For many images, use stream, as in predictor.stream(Path('photos').glob('*.jpg'))."


class Predictor:
    """Call it on a path, a PIL image or an RGB array, or `stream` many through it."""

    def __init__(self, backend: Backend, card: ModelCard, options: Options | None = None) -> None:
        self.backend, self.card, self.options = backend, card, options or Options()
        require(
            self.options.threshold is None or len(card.labels) == 2,
            f"threshold= needs a model of two classes, and this one has {len(card.labels)}.",
        )
        self.tiling = self._tiling()
        automatic = 1 if backend.on_cpu else _GPU_BATCH
        size = self.options.batch_size
        self.batch_size = size if isinstance(size, int) else automatic

    def __repr__(self) -> str:
        return f"Predictor({', '.join(self.card.labels.names)}; {self.backend.description})"

    @property
    def labels(self) -> Labels:
        return self.card.labels

    def __call__(self, image: Photo) -> Prediction:
        return self.batch([image])[0]

    def stream(self, images: Iterable[Photo]) -> Iterator[Prediction]:
        """The predictions in order, with several images in flight and flat memory."""
        require(not isinstance(images, str | PathLike), _MANY)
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

    def batch(self, images: Sequence[Photo]) -> list[Prediction]:
        """Images of one shape go through the network together. Nothing is padded."""
        photos = [self._read(image) for image in images]
        groups = defaultdict(list)
        for position, photo in enumerate(photos):
            shape = photo.shape if self.tiling else tuple(self._network_sizes(photo))
            groups[shape].append(position)
        results: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for positions in groups.values():
            results.update(
                zip(positions, self._segment([photos[p] for p in positions]), strict=True)
            )
        return [Prediction(photo, self.card.labels, *results[p]) for p, photo in enumerate(photos)]

    def _segment(self, photos: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        margin, sizes = self.options.margin, [_size(photo) for photo in photos]
        if self.tiling and self.tiling.splits(photos[0]):
            classes = len(self.card.labels)
            return [self.tiling.predict(p, self._tile_logits, classes, margin) for p in photos]
        first, *others = self._network_sizes(photos[0])
        if others or self.options.flip:
            pairs = zip(self._mean_logits(photos), sizes, strict=True)
            return [(logits, upsampled_argmax(logits, size, margin)) for logits, size in pairs]
        return self.backend.segment(_resized(photos, first), sizes, margin)

    def _mean_logits(self, photos: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Over the scales and mirror images asked for, on the finest of their grids."""
        views = []
        for size in self._network_sizes(photos[0]):
            inputs = _resized(photos, size)
            views.append(self.backend.logits(inputs))
            if self.options.flip:
                views.append(self.backend.logits(inputs[:, :, ::-1].copy())[:, :, ::-1])
        if len(views) == 1:
            return list(views[0])
        grid = max(_size(view[0]) for view in views)
        return [
            np.divide(sum(resize_logits(logits, grid) for logits in of_photo), len(views))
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
            return Tiling(preprocessing.size, self.options.overlap) if wanted else None
        height, width = (tile, tile) if isinstance(tile, int) else tile
        return Tiling((height, width), self.options.overlap)

    def _read(self, image: Photo) -> np.ndarray:
        white = self.card.preprocessing.white
        if isinstance(image, str | PathLike):
            require(not Path(image).expanduser().is_dir(), f"{image} is a folder. {_MANY}")
            return read_photo(Path(image).expanduser(), white)
        if isinstance(image, Image.Image):
            return to_rgb(image, white)
        if isinstance(image, list | tuple):
            require(all(isinstance(row, list) for row in image), _MANY)
        array = np.asarray(image)
        require(
            array.dtype == np.uint8 and array.shape[2:] == (3,) and array.size,
            f"An image must be a path, a PIL image or an HxWx3 uint8 RGB array, and this is "
            f"{array.dtype} of shape {array.shape}.",
        )
        return array


def load_predictor(path: Place, **keys: Any) -> Predictor:
    """Open a checkpoint, an ONNX export or a run folder. `keys` are those of `Options`."""
    require_known(keys, [field.name for field in fields(Options)])
    keys["device"] = str(keys.get("device", "auto"))  # it may be torch's
    options = Options(**keys)
    file, engine = find_model(path), (options.device, options.precision)
    # Each engine takes long to import, so only the one in use is.
    with waiting("Loading the model"):
        if file.suffix.lower() == ".onnx":
            from segment.inference.onnx_backend import open_export

            return Predictor(*open_export(file, *engine), options)
        from segment.inference.torch_backend import open_checkpoint

        return Predictor(*open_checkpoint(file, options.trust, *engine), options)


def pixels_of(image: Photo) -> int:
    """Without decoding it. What is wrong with an image is told when it is read."""
    if isinstance(image, str | PathLike):
        with suppress(UserError), open_image(Path(image).expanduser()) as opened:
            return prod(opened.size)
    return prod(image.size if isinstance(image, Image.Image) else getattr(image, "shape", ())[:2])


def _size(array: np.ndarray) -> Size:
    return array.shape[0], array.shape[1]


def _resized(photos: Sequence[np.ndarray], size: Size) -> np.ndarray:
    return np.stack([resize_photo(photo, size) for photo in photos])
