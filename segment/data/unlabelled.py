"""Photos with no labels: training samples that are all void."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from segment.core.errors import UserError, require
from segment.core.images import is_image, stem_of
from segment.core.inputs import users_files, why_unread
from segment.core.labels import VOID
from segment.data.dataset import UNLABELLED_SPLIT, Dataset, Entry, digests_of
from segment.data.decoding.survey import survey
from segment.data.findings import Findings
from segment.data.layouts import Pair
from segment.data.layouts.tree import list_left_out
from segment.data.likeness.copies import original_name
from segment.data.settings import Settings
from segment.data.splits.groups import Groups

log = logging.getLogger(__name__)


def read_unlabelled(folder: Path, findings: Findings, but: Iterable[object] = ()) -> list[Entry]:
    """The images under `folder`, `but` some files."""
    require(folder.is_dir(), f"{folder} is not a folder. Give the one with the photos.")
    taken, files = set(map(str, but)), [str(folder / name) for name in users_files(folder)[0]]
    files = [file for file in files if file not in taken]
    list_left_out(why_unread((f for f in files if not is_image(f)), "are not images"), findings)
    pairs = [_pair(file, number) for number, file in enumerate(filter(is_image, files))]
    entries, faults = [], []
    for pair, info in zip(pairs, survey(pairs, Settings(folder)), strict=True):
        if isinstance(info, UserError):
            faults.append(str(info))
        else:
            digests = info.photo_digest, ""
            entries.append(Entry(pair.name, info.size, *digests, pair, info, bytes([VOID])))
    findings.warn("These photos cannot be read, and are left out.", faults)
    return entries


def _pair(file: str, number: int) -> Pair:
    """Named so that `data.group`, and the marks of copies, find what they do in labelled photos."""
    stem = stem_of(Path(file).name)
    original = original_name(stem)
    return Pair(
        f"{stem}@unlabelled{number}", file, None, group=original if original != stem else None
    )


def with_unlabelled(dataset: Dataset) -> Dataset:
    """With those of `data.unlabelled` that show nothing that is labelled or held out."""
    settings, findings = dataset.settings, Findings()
    if not settings.unlabelled or UNLABELLED_SPLIT in dataset.sides:
        return dataset
    labelled = list(dataset.entries.values())
    files = [file for entry in labelled for file in (entry.pair.photo, entry.pair.mask)]
    found = read_unlabelled(settings.root / settings.unlabelled, findings, but=files)
    require(found, f"data.unlabelled={settings.unlabelled} holds no photo without labels.")
    held = dataset.sides["val"] + dataset.sides.get("test", [])
    groups = Groups([*labelled, *found], settings)
    digests = {entry.photo_digest for entry in labelled}
    barred = groups.copies_of(digests_of(held)) | groups.overlapping(found, held)
    reasons = {
        "show what a photo for validation or testing does": lambda e: e.name in barred,
        "are labelled already": lambda e: e.photo_digest in digests,
        "have other bands": lambda e: not dataset.bands.fits(e.info.bands, e.info.alpha),
    }
    for reason, applies in reasons.items():
        list_left_out({reason: [str(e.pair.photo) for e in found if applies(e)]}, findings)
        found = [entry for entry in found if not applies(entry)]
    findings.log_warnings()
    log.info("Unlabelled: %d photos", len(found))
    sides, entries = {UNLABELLED_SPLIT: found}, {entry.name: entry for entry in found}
    return replace(dataset, sides=dataset.sides | sides, entries=dataset.entries | entries)
