"""Warnings about data that can be read, but may not teach or score as its owner hopes."""

from collections import defaultdict
from unicodedata import normalize

from segment.core.excerpts import some
from segment.core.labels import VOID
from segment.data.dataset import Dataset, Entry
from segment.data.findings import Findings

_HEAVY_IMBALANCE = 100


def review(dataset: Dataset, findings: Findings) -> None:
    used = dataset.in_use()
    _review_orientations(used, findings)
    _review_masks(used, dataset, findings)
    _review_classes(dataset, findings)
    placed = {item.name for items in dataset.sides.values() for item in items}
    findings.warn(
        "These pairs are in no split, and are not used.",
        (item.name for item in dataset.entries.values() if item.name not in placed),
    )


def _review_orientations(items: list[Entry], findings: Findings) -> None:
    findings.warn(
        "These photos have an EXIF rotation, but their masks fit only the stored orientation, "
        "which is therefore used.",
        (str(item.pair.photo) for item in items if item.info.exif_doubt == "stored"),
    )
    findings.warn(
        "These photos have an EXIF rotation, and their masks fit either way. They are turned "
        "upright. Look at their overlays in the report of segment.check: if the masks were drawn "
        "on the stored orientation, give data.exif=false.",
        (str(item.pair.photo) for item in items if item.info.exif_doubt == "both"),
    )


def _review_masks(items: list[Entry], dataset: Dataset, findings: Findings) -> None:
    nothing = {dataset.decoder.classes.background, VOID}
    findings.warn(
        "These masks are empty: they hold only background or void.",
        (
            str(item.pair.photo if item.pair.read else item.pair.mask)
            for item in items
            if item.pair.mask is not None and nothing.issuperset(item.classes)
        ),
    )


def _review_classes(dataset: Dataset, findings: Findings) -> None:
    names = dataset.labels.names
    alike = defaultdict(list)
    for name in names:
        alike[normalize("NFKC", name).casefold().rstrip(".")].append(name)
    findings.warn(
        "These classes are spelled nearly alike. If they are one, merge them with data.map.",
        (some(own) for own in alike.values() if own[1:]),
    )
    pixels = {split: dict(zip(names, dataset.pixels(split), strict=True)) for split in _IN_USE}
    for split, counts in pixels.items():
        missing = [name for name, count in counts.items() if not count]
        if missing and dataset.sides[split]:
            findings.warn(f"These classes are missing from {split}: {some(missing, 30)}.")
    train = pixels["train"]
    commonest, total = max(train, key=train.__getitem__), sum(train.values())
    rare = [name for name in names if 0 < train[name] * _HEAVY_IMBALANCE < train[commonest]]
    if rare:
        shares = some(f"{name} ({train[name] / total:.2%})" for name in rare)
        findings.warn(
            f"Heavy imbalance: {commonest} has over {_HEAVY_IMBALANCE} times the training pixels "
            f"of {shares}."
        )


_IN_USE = ("train", "val")
