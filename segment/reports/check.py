"""The audit of a data set as check.json and as a page."""

from collections import Counter
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tabulate import tabulate

from segment.core.bands import Bands, as_picture
from segment.core.excerpts import evenly
from segment.core.files import write_json
from segment.core.geometry import with_longer_side
from segment.core.labels import VOID, Labels
from segment.data.dataset import Dataset, Entry, Sample, histogram_of
from segment.data.loading.transforms import Augmentation
from segment.data.opening import Audit
from segment.reports.pages import percent, picture_uri, write_page

WRITES = ("check.json", "report.html")

_PICTURE_SIDE = 256
_CLASS_PICTURES = 150
"""For all the classes together, though each gets at least one."""
_MOST_TURNED = 48
_MOST_CASES = 200


def write_check(audit: Audit, augment: Augmentation, folder: Path) -> dict[str, Any]:
    """Write both files, and give the content of check.json."""
    dataset, findings = audit.dataset, audit.findings
    content = {
        "root": str(audit.settings.root),
        **(_figures(dataset) if dataset else {"pairs": 0, "classes": [], "void_pixels": 0}),
        "errors": [error.text() for error in findings.errors],
        "warnings": [warning.text() for warning in findings.warnings],
    }
    write_json(folder / "check.json", content)
    write_page(
        folder / "report.html",
        "check.html",
        check=content,
        bands=dataset and dataset.bands != Bands() and str(dataset.bands),
        findings=findings,
        most_cases=_MOST_CASES,
        pictures=dataset and _pictures(dataset, augment),
        colours=dataset and dataset.labels.colours,
    )
    return content


def _figures(dataset: Dataset) -> dict[str, Any]:
    used, labels = dataset.in_use(), dataset.labels
    total, images = histogram_of(used), Counter(i for entry in used for i in set(entry.classes))
    histograms = {split: histogram_of(entries) for split, entries in dataset.sides.items()}
    sizes = Counter(entry.size for entry in used)
    return {
        "pairs": len(used),
        "encoding": str(dataset.decoder.encoding),
        "bands": asdict(dataset.bands),
        "white": max(dataset.bands.white, default=None),
        "classes": [
            {"id": number, "name": name, "pixels": int(total[i]), "images": images[i]}
            for i, (number, name) in enumerate(zip(labels.ids, labels.names, strict=True))
        ],
        "void_pixels": int(total[VOID]),
        "splits": {
            split: {
                "pairs": len(dataset.sides[split]),
                "pixels": histogram[: len(labels)].tolist(),
                "void_pixels": int(histogram[VOID]),
            }
            for split, histogram in histograms.items()
        },
        "sizes": [
            {"height": height, "width": width, "pairs": pairs}
            for (height, width), pairs in sizes.most_common()
        ],
    }


def class_table(content: dict[str, Any]) -> str:
    classes = content["classes"]
    labelled = sum(row["pixels"] for row in classes) or 1
    rows = [
        (c["id"], c["images"], f"{c['pixels']:,}", percent(c["pixels"] / labelled), c["name"])
        for c in classes
    ]
    rows.append(("", "", f"{content['void_pixels']:,}", "", "(void)"))
    header, sides = ("id", "images", "pixels", "share", "class"), ("right",) * 4 + ("left",)
    return tabulate(rows, header, colalign=sides, disable_numparse=True)


def _pictures(dataset: Dataset, augment: Augmentation) -> dict[str, Any]:
    used, labels = dataset.in_use(), dataset.labels

    each = min(6, max(1, _CLASS_PICTURES // max(1, len(labels))))
    train = dataset.sides["train"]
    showing = [_showing(index, used, each) for index in range(len(labels))]
    banded = evenly(used, 3 * (dataset.bands.channels != 3))
    turned = [entry for entry in used if entry.info.exif_doubt == "both"][:_MOST_TURNED]
    augmented = {place: train[place] for place in evenly(range(len(train)), 3)}

    def read(entry: Entry) -> Sample:
        return dataset.read(entry, with_longer_side(entry.size, _PICTURE_SIDE))

    def figure(entry: Entry, shown: Sample, only: int | None = None) -> dict[str, str]:
        return {"name": entry.name, "uri": picture_uri(_tinted(shown, labels, only))}

    def class_figure(index: int, entry: Entry) -> dict[str, str]:
        return figure(entry, samples[entry], index)

    with dataset.mapping() as map_entries:
        wanted = [*{*chain(*showing, banded, turned, augmented.values())}]
        samples = dict(zip(wanted, map_entries(read, wanted), strict=True))
        started = [map_entries(partial(class_figure, i), own) for i, own in enumerate(showing)]
        classes = list(map(list, started))
    return {
        "classes": classes,
        "bands": [
            [figure(entry, samples[entry]), *_band_figures(samples[entry].image, dataset.bands)]
            for entry in banded
        ],
        "turned": [figure(entry, samples[entry]) for entry in turned],
        "augmented": [
            figure(entry, augment(samples[entry], (0, copy, place)))
            for place, entry in augmented.items()
            for copy in range(6)
        ],
    }


def _band_figures(image: np.ndarray, bands: Bands) -> list[dict[str, str]]:
    numbers = bands.chosen or range(1, bands.count + 1)
    return [
        {"name": f"band {numbers[place]}", "uri": picture_uri(image[..., place])}
        for place in evenly(range(len(numbers)), 17)
    ]


def _showing(index: int, entries: list[Entry], count: int) -> list[Entry]:
    """Entries with the class, from where it is largest to where it is smallest."""

    def share(entry: Entry) -> float:
        counts = zip(entry.classes, entry.info.counts, strict=False)
        return sum(n for own, n in counts if own == index) / (entry.size[0] * entry.size[1])

    ranked = sorted((e for e in entries if index in e.classes), key=share, reverse=True)
    return evenly(ranked, count)


def _tinted(sample: Sample, labels: Labels, only: int | None) -> np.ndarray:
    """The classes over the photo, outlined, so that a mask that is off shows."""
    image, mask = as_picture(sample.image), sample.mask
    colours = labels.palette()
    if only is not None:
        colours[np.arange(len(colours)) != only] = 0
    picture = cv2.addWeighted(image, 0.6, cv2.applyColorMap(mask, colours[:, None]), 0.4, 0)
    parts = mask if only is None else mask == only
    edges = np.zeros(mask.shape, bool)
    edges[1:] |= parts[1:] != parts[:-1]
    edges[:, 1:] |= parts[:, 1:] != parts[:, :-1]
    picture[edges] = 255
    return picture
