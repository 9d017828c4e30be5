"""Everything that is counted over a set of images, in memory that does not grow with them."""

from collections.abc import Iterator, Sequence
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile
from zlib import crc32

import numpy as np

from segment.core.errors import UserError
from segment.core.files import atomic, digest
from segment.core.labels import Labels
from segment.data.dataset import Item
from segment.scoring.bootstrap import miou_interval
from segment.scoring.boundary import band_width, boundary_tally
from segment.scoring.confidence import contradiction
from segment.scoring.pools import Pools, pool_of
from segment.scoring.scores import Tally, confusion, mean_of_known

COUNTS_FILE = "counts.npz"


class ImageScores(NamedTuple):
    pixel_accuracy: float
    miou: float
    contradiction: float


class Measures(NamedTuple):
    """What is kept of one image."""

    matrix: np.ndarray
    boundary: Tally
    scores: ImageScores
    mask_checksum: int


def measure(truth: np.ndarray, predicted: np.ndarray, logits: np.ndarray) -> Measures:
    classes = logits.shape[-1]
    matrix = confusion(truth, predicted, classes)
    tally = Tally.of(matrix)
    return Measures(
        matrix,
        boundary_tally(truth, predicted, classes, band_width(truth.shape)),
        ImageScores(float(tally.pixel_accuracy), float(tally.miou), contradiction(truth, logits)),
        crc32(np.ascontiguousarray(truth).data),
    )


class ScoreSheet:
    def __init__(
        self, labels: Labels, items: Sequence[Item], groups: Sequence[int] | None = None
    ) -> None:
        """`groups` has a number for each item, equal for items that are not independent."""
        self.labels, self.items = labels, items
        classes = len(labels)
        self.matrix = np.zeros((classes, classes), np.int64)
        self._boundary = np.zeros((3, classes), np.int64)
        self._images = np.full((len(items), len(ImageScores._fields)), np.nan)
        self._mask_checksums = np.zeros(len(items), np.uint32)
        # Dealing by digest mixes the pools, and pairs runs whatever their files' names or order.
        self._by_digest = np.argsort([item.photo_digest + item.mask_digest for item in items])
        self._groups = np.asarray(range(len(items)) if groups is None else groups)[self._by_digest]
        self._pool_of = pool_of(self._groups)[self._by_digest.argsort()]
        self._pools = np.zeros((3, self._pool_of.max() + 1, classes), np.int64)

    def add(self, position: int, measures: Measures) -> None:
        """Count `items[position]`."""
        self.matrix += measures.matrix
        self._pools[:, self._pool_of[position]] += Tally.of(measures.matrix)
        self._boundary += measures.boundary
        self._mask_checksums[position] = measures.mask_checksum
        self._images[position] = measures.scores

    def image_scores(self, name: str) -> np.ndarray:
        return self._images[:, ImageScores._fields.index(name)]

    def rows(self) -> Iterator[dict[str, Any]]:
        for item, scores in zip(self.items, self._images, strict=True):
            yield {"image": item.name, **ImageScores(*scores.round(6).tolist())._asdict()}

    def metrics(self) -> dict[str, Any]:
        """Plain JSON, with null for a score that has nothing to measure."""
        tally, boundary = Tally.of(self.matrix), Tally(*self._boundary)
        interval = miou_interval(Tally(*self._pools))
        overall = {
            "miou": tally.miou,
            "pixel_accuracy": tally.pixel_accuracy,
            "mean_class_accuracy": mean_of_known(tally.recall),
            "fwiou": tally.fwiou,
            "mean_dice": mean_of_known(tally.dice),
            "mean_boundary_iou": boundary.miou,
            "mean_image_miou": mean_of_known(self.image_scores("miou")),
            "mean_image_accuracy": mean_of_known(self.image_scores("pixel_accuracy")),
        }
        by_class = {
            "iou": tally.iou,
            "dice": tally.dice,
            "precision": tally.precision,
            "class_accuracy": tally.recall,
            "boundary_iou": boundary.iou,
            "pixel_share": tally.share,
        }
        return {
            **{name: _plain(score) for name, score in overall.items()},
            "miou_interval": interval and list(interval),
            "images": len(self.items),
            "groups": len(np.unique(self._groups)),
            **{
                name: dict(zip(self.labels.names, map(_plain, scores), strict=True))
                for name, scores in by_class.items()
            },
            "scored_on": self._scored_on(),
        }

    def save_counts(self, folder: Path) -> None:
        with atomic(folder / COUNTS_FILE) as scratch:
            np.savez_compressed(
                scratch, confusion=self.matrix, pools=self._pools, groups=self._groups
            )

    def _scored_on(self) -> dict[str, str]:
        """Equal digests mean that two sheets' scores can be compared."""
        return {
            "images": digest([self.items[i].photo_digest for i in self._by_digest.tolist()]),
            "masks": digest(self._mask_checksums[self._by_digest].tolist()),
            "classes": digest(self.labels.names),
        }


def load_pools(folder: Path, images: int) -> Pools:
    """What `ScoreSheet.save_counts` wrote. In a run of 0.2.0, each of the `images` is a group."""
    try:
        with np.load(folder / COUNTS_FILE) as counts:
            return Pools(Tally(*counts["pools"]), counts.get("groups", np.arange(images)))
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise UserError(
            f"{folder / COUNTS_FILE} is missing or damaged. Restore it, or move that run away."
        ) from error


def _plain(score: np.ndarray) -> float | None:
    return None if isnan(score) else float(score)
