"""Predicting files into a folder of results, so that a broken run can continue."""

import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from segment.core.errors import UserError, require
from segment.core.files import atomic, digest
from segment.core.images import stem_of
from segment.core.ledger import Ledger, fingerprint
from segment.core.progress import progress
from segment.core.tables import write_csv
from segment.inference.encoding import MASK_SUFFIXES, PICTURE, jpeg, probability_png
from segment.inference.prediction import Prediction
from segment.inference.predictor import Input, Predictor
from segment.inference.reading import ImageFile, pixels_of
from segment.inference.results.gathered import Gathered, parts_of
from segment.inference.results.journal import Journal, Origin
from segment.inference.results.naming import Namer, result_stems
from segment.inference.results.video import overlay_video
from segment.inference.results.wanted import (
    ANNOTATIONS,
    AREAS,
    CLASSES,
    MASKS,
    OVERLAYS,
    POLYGONS,
    PROBABILITIES,
    Wanted,
)


@dataclass
class Outcome:
    predicted: int = 0
    skipped: int = 0
    failed: int = 0
    removed: int = 0
    written: list[str] = field(default_factory=list)
    """The files of a video."""
    renamed: list[str] = field(default_factory=list)
    """The main results that could not have their usual name, as another input's have it."""
    totals: dict[str, dict[str, float]] = field(default_factory=dict)
    """By class, the sums of this run's rows in areas.csv."""


@dataclass
class _Job:
    """One image, and what became of it."""

    origin: Origin
    suffix: str = PICTURE
    content: str = ""
    source: str = ""
    missing: set[str] = field(default_factory=set)
    stale: list[str] = field(default_factory=list)
    """What was made of it with another model or other options, or before it was changed."""
    predicted: bool = False
    error: str | None = None

    @property
    def mask(self) -> str:
        return f"{MASKS}/{self.origin.stem}{self.suffix}"

    @property
    def photo(self) -> str:
        """What its copy among the annotations is called."""
        return self.origin.stem + self.origin.name.removeprefix(stem_of(self.origin.name))


@dataclass(frozen=True)
class ResultWriter:
    predictor: Predictor
    ledger: Ledger
    journal: Journal
    settings: str
    """A digest of the model file and of every option that changes a result."""
    wanted: Wanted
    _naming_classes: threading.Lock = field(default_factory=threading.Lock)

    def images(self, root: Path, names: list[str]) -> Outcome:
        """Each image goes from its file to its results in one thread. A bad one stops no other."""
        outcome = Outcome()
        namer, origins = self._named(root, names, f"{MASKS}/{{}}.png", outcome)
        gathered = self._gathered([origin.label for origin in origins])
        jobs = self.predictor.map(
            partial(self._complete, root, namer, gathered),
            map(_Job, origins),
            lambda job: pixels_of(root / job.origin.name),
        )
        with closing(jobs):  # no thread may outlive the journal
            for job in progress(jobs, "Predicting", total=len(names), unit="image"):
                if job.error:
                    tqdm.write(job.error, file=sys.stderr)
                    outcome.failed += 1
                    if not self.ledger.version(job.mask):  # it was corrected, or is gone
                        gathered.drop(job.origin.label)
                    continue
                outcome.predicted += job.predicted
                outcome.skipped += not job.predicted
                outcome.removed += len(set(job.stale) - job.missing)
        if outcome.skipped:
            self._name_classes()
        gathered.write()
        outcome.totals = gathered.totals() if self.wanted.areas else {}
        return outcome

    def video(self, path: Path) -> Outcome:
        outcome, pattern, content = Outcome(), f"{OVERLAYS}/{{}}.mp4", fingerprint(path)
        namer, [origin] = self._named(path.parent, [path.name], pattern, outcome)
        overlay, source = pattern.format(origin.stem), digest(self.settings, content)
        earlier, areas = self.ledger.require_ours(overlay), self.ledger.version(AREAS)
        # A table of version 0.2 does not name its video, but has the overlay's source.
        labels = [origin.label, *[""] * bool(earlier and areas and areas.source == earlier.source)]
        gathered = self._gathered(labels)
        outcome.written = [overlay, *self.wanted.gathered()]
        namer.keep(origin._replace(content=content))

        def parts() -> Generator[tuple[str, Any]]:
            with (
                atomic(self.ledger.folder / overlay, source) as scratch,
                closing(overlay_video(self.predictor, path, scratch)) as predictions,
            ):
                for frame, prediction in enumerate(predictions):
                    outcome.predicted += 1
                    for file, table in parts_of(prediction, self.wanted.gathered(), "").items():
                        yield file, {"frame": [frame] * len(table["id"])} | table

        if earlier and earlier.source == source and not gathered.lacks(origin.label):
            outcome.skipped = 1
        else:
            for label in labels:
                gathered.drop(label)
            with closing(parts()) as of_frames:
                gathered.add(origin.label, of_frames)
        gathered.write()
        return outcome

    def _gathered(self, labels: list[str]) -> Gathered:
        return Gathered(self.ledger.folder, self.journal, self.wanted.gathered(), labels)

    def _named(
        self, root: Path, names: list[str], pattern: str, outcome: Outcome
    ) -> tuple[Namer, list[Origin]]:
        namer = Namer(root, pattern, self.ledger, self.journal, self.settings)
        origins = list(namer.origins(names))
        outcome.renamed = [
            pattern.format(origin.stem)
            for origin, usual in zip(origins, result_stems(names), strict=True)
            if origin.stem != usual
        ]
        return namer, origins

    def _complete(
        self, root: Path, namer: Namer, gathered: Gathered, jobs: Sequence[_Job]
    ) -> Sequence[_Job]:
        due, photos = [], []
        for job in jobs:
            try:
                self._inspect(job, path := root / job.origin.name)
                if job.missing or gathered.lacks(job.origin.label):
                    photos.append(self._read(path))
                    due.append(job)
            except UserError as error:
                job.error = str(error)
        for job, prediction in zip(due, self.predictor.finish(photos), strict=True):
            namer.keep(job.origin._replace(content=job.content))
            self._write(job, root / job.origin.name, prediction, gathered)
        for job in jobs:
            if not (job.predicted or job.error) and job.content != job.origin.content:
                namer.keep(job.origin._replace(content=job.content))
        return jobs

    def _inspect(self, job: _Job, path: Path) -> None:
        """Find which of its files are missing, and which are stale."""
        image = ImageFile(path, self.predictor.card.preprocessing.bands)
        job.content, *other_bands = map(fingerprint, image.parts)
        job.source = digest(self.settings, job.content, *other_bands)
        job.suffix = image.mask_suffix
        files = list(self._files(job))
        for name in files:
            version = self.ledger.require_ours(name)
            if not version or version.source != job.source:
                job.missing.add(name)
                job.stale += [name] * bool(version)
        if job.mask in job.missing:
            for name in set(self._earlier_files(job)).difference(files):
                version = self.ledger.require_ours(name)
                job.stale += [name] * bool(version and version.source != job.source)

    def _read(self, path: Path) -> Input:
        read = self.predictor.read(path)
        require(
            not (read.done and (self.wanted.probabilities or self.wanted.format)),
            f"{path} is a stack or a large scene, of which neither probabilities nor annotations "
            "are written. polygons=true gives its outlines.",
        )
        return read

    def _write(self, job: _Job, photo: Path, prediction: Prediction, gathered: Gathered) -> None:
        """What is stale goes first, so that not even a kill leaves it beside the new mask."""
        label = job.origin.label
        if renews := job.mask in job.missing or gathered.lacks(label):
            gathered.drop(label)
        for name in job.stale:
            if name != job.mask:
                self.ledger.discard(name)
        self._name_classes()
        contents = self._contents(job, photo, prediction)
        for name, content in zip(self._files(job), contents, strict=True):
            if name in job.missing:
                with atomic(self.ledger.folder / name, job.source) as scratch:
                    scratch.write_bytes(content)
        if renews:
            gathered.add(label, parts_of(prediction, self.wanted.gathered(), job.photo).items())
        job.predicted = True

    def _name_classes(self) -> None:
        """Once, and only when there is a mask to go with them."""
        if self._naming_classes.acquire(blocking=False):
            labels = self.predictor.labels
            rows = (
                {"id": number, "name": name} | dict(zip("rgb", colour, strict=True))
                for number, name, colour in zip(
                    labels.ids, labels.names, labels.colours, strict=True
                )
            )
            write_csv(self.ledger.folder / CLASSES, rows)

    def _files(self, job: _Job, wanted: Wanted | None = None) -> Iterator[str]:
        wanted, stem = wanted or self.wanted, job.origin.stem
        yield job.mask
        if wanted.overlays:
            yield f"{OVERLAYS}/{stem}.jpg"
        if wanted.probabilities:
            yield from (f"{PROBABILITIES}/{n}/{stem}.png" for n in self.predictor.labels.ids)
        if wanted.polygons:
            yield f"{POLYGONS}/{stem}.geojson"
        if wanted.format:
            yield f"{ANNOTATIONS}/{job.photo}"
        if wanted.format == "labelme":
            yield f"{ANNOTATIONS}/{stem}.json"

    def _contents(self, job: _Job, photo: Path, prediction: Prediction) -> Iterator[bytes]:
        """Of `_files`. shapely is imported only where it is needed."""
        yield prediction.mask_file(job.suffix)
        if self.wanted.overlays:
            yield jpeg(prediction.overlay)
        if self.wanted.probabilities:
            yield from map(probability_png, prediction.probability_maps())
        if self.wanted.polygons:
            from segment.inference.objects.polygons import geojson

            yield geojson(prediction.planes)
        if self.wanted.format:
            yield photo.read_bytes()
        if self.wanted.format == "labelme":
            from segment.inference.results.annotations import labelme, trace

            labels = prediction.labels
            yield labelme(trace(prediction.indices, labels, job.photo), labels).encode()

    def _earlier_files(self, job: _Job) -> Iterator[str]:
        """Beside the mask, under whichever options and classes they were written."""
        masks = (f"{MASKS}/{job.origin.stem}{suffix}" for suffix in MASK_SUFFIXES)
        maps = (f"{PROBABILITIES}/{folder}/{job.origin.stem}.png" for folder in self._class_folders)
        every = replace(self.wanted, overlays=True, polygons=True, format="labelme")
        return filter(self.ledger.writer, (*self._files(job, every), *masks, *maps))

    @cached_property
    def _class_folders(self) -> list[str]:
        return [folder.name for folder in (self.ledger.folder / PROBABILITIES).glob("*/")]
