"""Distillation: a stronger model labels what the data leaves void."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image

from segment.core.errors import require
from segment.core.excerpts import some
from segment.core.files import atomic, cache_folder, digest
from segment.core.labels import VOID
from segment.core.ledger import fingerprint
from segment.core.progress import progress
from segment.data.dataset import UNLABELLED_SPLIT, Dataset, Entry, Item
from segment.inference.loading import find_models
from segment.inference.predictor import Predictor

log = logging.getLogger(__name__)

TEACHING_SHARE = 0.35
"""The most of a time budget that goes to the teacher."""


def taught(
    dataset: Dataset, teacher: Predictor, file: Path | str, seconds: float, count: int | None
) -> tuple[Dataset, float]:
    """With the teacher's masks for `count` photos, or as many as `seconds` allow, and their cost.

    The masks are kept in the cache, for a resumed run and for other students.
    """
    own, theirs = dataset.labels.names, teacher.labels.names
    require(set(own) <= set(theirs), f"teacher={file} lacks classes: it has {some(theirs)}.")
    table = np.array([own.index(name) if name in own else VOID for name in theirs], np.uint8)
    folder = cache_folder("teachers", digest(*map(fingerprint, find_models(file)), own))
    as_taught = replace(dataset, bands=teacher.card.preprocessing.bands)
    partial = dataset.sides["train"] if dataset.sparse else []
    wanted = partial + sorted(dataset.sides.get(UNLABELLED_SPLIT, []), key=lambda e: e.photo_digest)
    require(wanted, "A teacher needs something to label. Give data.unlabelled=DIR.")

    def label(batch: Sequence[Entry]) -> list[Entry]:
        files = {entry: folder / f"{entry.photo_digest}.png" for entry in batch}
        due = [entry for entry in batch if not files[entry].exists()]
        predictions = teacher.prepared([as_taught.read(entry).image for entry in due])
        for entry, prediction in zip(due, predictions, strict=True):
            with atomic(files[entry]) as scratch:
                Image.fromarray(table[prediction.indices]).save(scratch, compress_level=1)
        return [replace(entry, filling=file) for entry, file in files.items()]

    start, done = perf_counter(), {}
    with closing(teacher.map(label, wanted[:count], Item.area)) as entries:
        for entry in progress(entries, "The teacher labels", total=len(wanted[:count])):
            done[entry.name] = entry
            if count is None and perf_counter() - start > seconds:
                break
    spent = perf_counter() - start
    log.info("The teacher labelled %d of %d photos in %.0f s.", len(done), len(wanted), spent)
    sides = {
        side: [done.get(e.name, e) for e in entries if side != UNLABELLED_SPLIT or e.name in done]
        for side, entries in dataset.sides.items()
    }
    return replace(dataset, sides=sides, entries=dataset.entries | done), spent
