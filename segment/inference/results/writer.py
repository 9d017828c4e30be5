"""Predicting files into a folder of results, so that a broken run can continue."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from segment.core.errors import UserError, require
from segment.core.files import digest, remove_partial_files
from segment.core.images import read_photo
from segment.core.progress import progress
from segment.core.tables import write_csv
from segment.inference.encoding import jpeg, mask_png, probability_png
from segment.inference.prediction import Prediction
from segment.inference.predictor import Predictor, pixels_of
from segment.inference.results.inputs import (
    MASKS,
    OVERLAYS,
    PROBABILITIES,
    RESULT_FOLDERS,
    result_stems,
)
from segment.inference.results.journal import Journal, fingerprint

AREAS = "areas.csv"


@dataclass(frozen=True)
class Wanted:
    masks: bool
    overlays: bool
    probabilities: bool
    areas: bool

    def writes(self) -> list[str]:
        flags = self.masks, self.overlays, self.probabilities, self.areas
        return list(compress((MASKS, OVERLAYS, PROBABILITIES, AREAS), flags))


@dataclass
class Outcome:
    predicted: int = 0
    skipped: int = 0
    failed: int = 0


@dataclass
class _Job:
    """One image, and what became of it."""

    name: str
    stem: str
    source: str = ""
    missing: set[str] = field(default_factory=set)
    predicted: bool = False
    areas: list[int] | None = None
    error: str | None = None


@dataclass(frozen=True)
class ResultWriter:
    predictor: Predictor
    journal: Journal
    settings: str
    """A digest of the model file and of every option that changes a result."""
    wanted: Wanted

    def require_one_model(self) -> None:
        """New masks must not come to stand beside what another model made of the same images."""
        earlier = self.journal.settings()
        for name, settings in earlier.items():
            path = self.journal.folder / name
            require(
                name in self.wanted.writes() or settings == self.settings or not path.exists(),
                f"{path} is from another model or other options, and would not match the masks. "
                f"Renew it with {path.stem}=true, remove it, or choose another output=.",
            )
        for name in self.wanted.writes():  # until the last image, what is renewed is of neither
            same = earlier.get(name, self.settings) == self.settings
            self.journal.keep_settings(name, self.settings if same else "mixed")

    def remove_partial_files(self) -> None:
        """Only our own: other commands may be writing elsewhere under the folder."""
        for name in RESULT_FOLDERS:
            remove_partial_files(self.journal.folder / name)
        for scratch in self.journal.folder.glob(f".*.partial.{AREAS}"):
            scratch.unlink()

    def images(self, root: Path, names: list[str]) -> Outcome:
        """Each image goes from its file to its results in one lane. A bad one stops no other."""
        outcome = Outcome()
        jobs = self.predictor.map(
            partial(self._complete, root),
            map(_Job, names, result_stems(names), strict=True),
            lambda job: pixels_of(root / job.name),
        )

        def areas() -> Iterator[tuple[str, list[int]]]:
            for job in progress(jobs, "Predicting", total=len(names), unit="image"):
                if job.error:
                    tqdm.write(job.error, file=sys.stderr)
                    outcome.failed += 1
                    continue
                outcome.predicted += job.predicted
                outcome.skipped += not job.predicted
                yield job.name, job.areas or []

        with closing(jobs):  # no lane may outlive the journal
            self._tabulate("image", areas(), self.settings)
        for name in self.wanted.writes():
            self.journal.keep_settings(name, self.settings)
        return outcome

    def video(self, path: Path) -> Outcome:
        from segment.inference.results.video import overlay_video  # an optional extra

        outcome, source = Outcome(), digest(self.settings, fingerprint(path))
        files = self.video_files(path)
        if not self._missing(files, source):
            return Outcome(skipped=1)

        def areas(predictions: Iterable[Prediction]) -> Iterator[tuple[int, list[int]]]:
            for frame, prediction in enumerate(predictions):
                outcome.predicted += 1
                yield frame, list(prediction.areas.values()) if self.wanted.areas else []

        with (
            self.journal.writing(files[0], source) as scratch,
            closing(overlay_video(self.predictor, path, scratch)) as predictions,
        ):
            self._tabulate("frame", areas(predictions), source)
        return outcome

    def video_files(self, path: Path) -> list[str]:
        return [f"{OVERLAYS}/{path.stem}.mp4", *[AREAS] * self.wanted.areas]

    def _tabulate(self, key: str, areas: Iterable[tuple[object, list[int]]], source: str) -> None:
        """Drive the work behind `areas` to its end, and write the table on the way if wanted."""
        if not self.wanted.areas:
            deque(areas, maxlen=0)
            return
        labels = self.predictor.card.labels
        rows = (
            {key: item, "id": id_, "class": name, "pixels": count, "share": count / total}
            for item, pixels in areas
            for total in [sum(pixels)]
            for id_, name, count in zip(labels.ids, labels.names, pixels, strict=True)
        )
        self.journal.is_current(AREAS, source)  # refuses a table that is not ours
        with self.journal.writing(AREAS, source) as scratch:
            write_csv(scratch, rows)

    def _complete(self, root: Path, jobs: Sequence[_Job]) -> Sequence[_Job]:
        due, photos = [], []
        for job in jobs:
            try:
                if (photo := self._read_if_due(job, root / job.name)) is not None:
                    due.append(job)
                    photos.append(photo)
            except UserError as error:
                job.error = str(error)
        for job, prediction in zip(due, self.predictor.batch(photos), strict=True):
            self._write(job, prediction)
        return jobs

    def _read_if_due(self, job: _Job, path: Path) -> np.ndarray | None:
        job.source = digest(self.settings, fingerprint(path))
        job.missing = self._missing(self._files(job), job.source)
        if self.wanted.areas:
            job.areas = self.journal.areas(job.source)
        if job.missing or (self.wanted.areas and job.areas is None):
            return read_photo(path, self.predictor.card.preprocessing.white)
        return None

    def _missing(self, files: Iterable[str], source: str) -> set[str]:
        return {name for name in files if not self.journal.is_current(name, source)}

    def _write(self, job: _Job, prediction: Prediction) -> None:
        for name, content in zip(self._files(job), self._contents(prediction), strict=True):
            if name in job.missing:
                with self.journal.writing(name, job.source) as scratch:
                    scratch.write_bytes(content)
        if self.wanted.areas:
            job.areas = list(prediction.areas.values())
            self.journal.keep_areas(job.source, job.areas)
        job.predicted = True

    def _files(self, job: _Job) -> Iterator[str]:
        yield f"{MASKS}/{job.stem}.png"
        if self.wanted.overlays:
            yield f"{OVERLAYS}/{job.stem}.jpg"
        if self.wanted.probabilities:
            for class_id in self.predictor.card.labels.ids:
                yield f"{PROBABILITIES}/{class_id}/{job.stem}.png"

    def _contents(self, prediction: Prediction) -> Iterator[bytes]:
        yield mask_png(prediction.indices, prediction.labels)
        if self.wanted.overlays:
            yield jpeg(prediction.overlay)
        if self.wanted.probabilities:
            yield from map(probability_png, prediction.probability_maps())
