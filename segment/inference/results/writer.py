"""Predicting files into a folder of results, so that a broken run can continue."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path

from tqdm import tqdm

from segment.core.errors import UserError, require
from segment.core.files import atomic, digest
from segment.core.ledger import Ledger, fingerprint
from segment.core.progress import progress
from segment.inference.encoding import jpeg, probability_png
from segment.inference.prediction import Prediction
from segment.inference.predictor import Input, Predictor, pixels_of
from segment.inference.rasters import MASK_SUFFIXES, PICTURE, mask_suffix
from segment.inference.results.areas import AREAS, AreaTable, Row, rows_of
from segment.inference.results.inputs import MASKS, OVERLAYS, PROBABILITIES
from segment.inference.results.journal import Journal, Origin
from segment.inference.results.naming import Namer, result_stems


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
    removed: int = 0
    written: list[str] = field(default_factory=list)
    """The files of a video."""
    renamed: list[str] = field(default_factory=list)
    """The main results that could not have their usual name, as another input's have it."""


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
    renews: bool = False
    predicted: bool = False
    areas: list[int] | None = None
    error: str | None = None


@dataclass(frozen=True)
class ResultWriter:
    predictor: Predictor
    ledger: Ledger
    journal: Journal
    settings: str
    """A digest of the model file and of every option that changes a result."""
    wanted: Wanted

    def images(self, root: Path, names: list[str]) -> Outcome:
        """Each image goes from its file to its results in one thread. A bad one stops no other."""
        outcome = Outcome()
        namer, origins = self._named(root, names, f"{MASKS}/{{}}.png", outcome)
        table = AreaTable(self.ledger.folder, [origin.label for origin in origins])
        jobs = self.predictor.map(
            partial(self._complete, root, namer, table),
            map(_Job, origins),
            lambda job: pixels_of(root / job.origin.name),
        )

        def rows() -> Iterator[Row]:
            for job in progress(jobs, "Predicting", total=len(names), unit="image"):
                if job.error:
                    tqdm.write(job.error, file=sys.stderr)
                    outcome.failed += 1
                    continue
                outcome.predicted += job.predicted
                outcome.skipped += not job.predicted
                outcome.removed += len(set(job.stale) - job.missing)
                if job.areas:
                    yield from rows_of(self.predictor.labels, job.areas, image=job.origin.label)

        with closing(jobs):  # no thread may outlive the journal
            self._tabulate(table, rows())
        return outcome

    def video(self, path: Path) -> Outcome:
        from segment.inference.results.video import overlay_video  # an optional extra

        outcome, pattern, content = Outcome(), f"{OVERLAYS}/{{}}.mp4", fingerprint(path)
        namer, [origin] = self._named(path.parent, [path.name], pattern, outcome)
        overlay, source = pattern.format(origin.stem), digest(self.settings, content)
        earlier, areas = self.ledger.require_ours(overlay), self.ledger.version(AREAS)
        # A table of version 0.2 does not name its video, but has the overlay's source.
        unnamed = [""] if earlier and areas and areas.source == earlier.source else []
        table = AreaTable(self.ledger.folder, [origin.label, *unnamed])
        outcome.written = [overlay, *[AREAS] * self.wanted.areas]
        namer.keep(origin._replace(content=content))
        if earlier and earlier.source == source and (not self.wanted.areas or table.has_rows()):
            return replace(outcome, skipped=1)

        def rows(predictions: Iterable[Prediction]) -> Iterator[Row]:
            for frame, prediction in enumerate(predictions):
                outcome.predicted += 1
                if self.wanted.areas:
                    pixels = list(prediction.areas.values())
                    yield from rows_of(prediction.labels, pixels, image=origin.label, frame=frame)

        with (
            atomic(self.ledger.folder / overlay, source) as scratch,
            closing(overlay_video(self.predictor, path, scratch)) as predictions,
        ):
            self._tabulate(table, rows(predictions), frames=True)
        return outcome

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

    def _tabulate(self, table: AreaTable, rows: Iterable[Row], *, frames: bool = False) -> None:
        """Drive the work behind `rows` to its end, and write the table on the way if wanted."""
        if self.wanted.areas:
            table.write(rows, frames=frames)
        else:
            deque(rows, maxlen=0)

    def _complete(
        self, root: Path, namer: Namer, table: AreaTable, jobs: Sequence[_Job]
    ) -> Sequence[_Job]:
        due, photos = [], []
        for job in jobs:
            try:
                if (photo := self._read_if_due(job, root / job.origin.name)) is not None:
                    due.append(job)
                    photos.append(photo)
            except UserError as error:
                job.error = str(error)
        for job, prediction in zip(due, self.predictor.finish(photos), strict=True):
            if job.renews and self.wanted.areas:
                table.drop_rows()
            namer.keep(job.origin._replace(content=job.content))
            self._write(job, prediction)
        for job in jobs:
            if not (job.predicted or job.error) and job.content != job.origin.content:
                namer.keep(job.origin._replace(content=job.content))
        return jobs

    def _read_if_due(self, job: _Job, path: Path) -> Input | None:
        job.content = fingerprint(path)
        job.suffix = mask_suffix(path, self.predictor.card.preprocessing.bands)
        job.source, files = digest(self.settings, job.content), list(self._files(job))
        for name in files:
            version = self.ledger.require_ours(name)
            if not version or version.source != job.source:
                job.missing.add(name)
                job.stale += [name] * bool(version)
        if files[0] in job.missing:
            job.renews = bool(self.ledger.writer(files[0]))
            for name in set(self._earlier_files(job)).difference(files):
                version = self.ledger.require_ours(name)
                job.stale += [name] * bool(version and version.source != job.source)
        if self.wanted.areas:
            job.areas = self.journal.areas(job.source)
        if job.missing or (self.wanted.areas and job.areas is None):
            read = self.predictor.read(path)
            require(
                not (read.done and self.wanted.probabilities),
                f"{path} is a stack or a large scene, of which no probabilities are written.",
            )
            return read
        return None

    def _write(self, job: _Job, prediction: Prediction) -> None:
        """What is stale goes first, so that not even a kill leaves it beside the new mask."""
        files = list(self._files(job))
        for name in job.stale:
            if name != files[0]:
                self.ledger.discard(name)
        for name, content in zip(files, self._contents(job, prediction), strict=True):
            if name in job.missing:
                with atomic(self.ledger.folder / name, job.source) as scratch:
                    scratch.write_bytes(content)
        if self.wanted.areas:
            job.areas = list(prediction.areas.values())
            self.journal.keep_areas(job.source, job.areas)
        job.predicted = True

    def _files(self, job: _Job) -> Iterator[str]:
        yield f"{MASKS}/{job.origin.stem}{job.suffix}"
        if self.wanted.overlays:
            yield f"{OVERLAYS}/{job.origin.stem}.jpg"
        if self.wanted.probabilities:
            for class_id in self.predictor.card.labels.ids:
                yield f"{PROBABILITIES}/{class_id}/{job.origin.stem}.png"

    def _earlier_files(self, job: _Job) -> Iterator[str]:
        """Beside the mask, under whichever options and classes they were written."""
        masks = (f"{MASKS}/{job.origin.stem}{suffix}" for suffix in MASK_SUFFIXES)
        maps = (f"{PROBABILITIES}/{folder}/{job.origin.stem}.png" for folder in self._class_folders)
        return filter(self.ledger.writer, (f"{OVERLAYS}/{job.origin.stem}.jpg", *masks, *maps))

    @cached_property
    def _class_folders(self) -> list[str]:
        return [folder.name for folder in (self.ledger.folder / PROBABILITIES).glob("*/")]

    def _contents(self, job: _Job, prediction: Prediction) -> Iterator[bytes]:
        yield prediction.mask_file(job.suffix)
        if self.wanted.overlays:
            yield jpeg(prediction.overlay)
        if self.wanted.probabilities:
            yield from map(probability_png, prediction.probability_maps())
