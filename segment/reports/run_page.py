"""The page that shows where one model fails."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from segment.core.labels import VOID, Labels
from segment.reports import pictures
from segment.reports.charts import COLOURS, Log, chart, curve
from segment.reports.examples import Example, Examples
from segment.reports.pages import mask_uri, picture_uri, write_page
from segment.scoring.scores import ratio
from segment.scoring.sheet import ScoreSheet

_NAMED_CLASSES, _LISTED_CONFUSIONS = 12, 8


def write_run_page(
    path: Path,
    sheet: ScoreSheet,
    metrics: Mapping[str, Any],
    examples: Examples,
    log: Log,
    about: Mapping[str, Any],
    **extras: Any,
) -> None:
    scores = sheet.image_scores("miou")
    median = float(np.nanmedian(scores)) if np.isfinite(scores).any() else np.nan
    galleries = {
        "worst": examples.worst(),
        "typical": examples.typical(median),
        "best": examples.best(),
        "contradicted": examples.contradicted(),
    }
    write_page(
        path,
        "run.html",
        name=path.resolve().parent.name,
        metrics=metrics,
        about=about,
        labels=sheet.labels,
        charts=_charts(log),
        colours=COLOURS,
        confusion=_confusion(sheet.matrix, sheet.labels),
        median=median,
        outlines=[("truth", pictures.FALSE_NEGATIVE), ("prediction", pictures.FALSE_POSITIVE)],
        **extras,
        galleries={
            kind: [_panels(example, sheet.labels) for example in shown]
            for kind, shown in galleries.items()
        },
    )


def _charts(log: Log) -> dict[str, str | None]:
    def draw(**colours: str) -> str | None:
        return chart((curve(log, "step", y, colour) for y, colour in colours.items()), "step")

    training, validation = COLOURS[:2]
    return {
        "loss": draw(train_loss=training, val_loss=validation),
        "miou": draw(val_miou=validation),
        "lr": draw(lr=training),
    }


def _confusion(matrix: np.ndarray, labels: Labels) -> dict[str, Any]:
    """The matrix in whole percent of each true class, and its largest mistakes."""
    present = np.flatnonzero(matrix.sum(0) + matrix.sum(1))
    names = [labels.names[index] for index in present]
    counts = matrix[np.ix_(present, present)]
    shares = np.nan_to_num(ratio(counts, counts.sum(1, keepdims=True)))
    mistakes = shares * (1 - np.eye(len(present)))
    largest = np.argsort(-mistakes, None, stable=True)[:_LISTED_CONFUSIONS]
    return {
        "names": names,
        "percents": (100 * shares).round().astype(int).tolist(),
        "largest": [
            (names[true], names[predicted], mistakes[true, predicted])
            for true, predicted in zip(*np.divmod(largest, max(1, len(present))), strict=True)
            if mistakes[true, predicted]
        ],
    }


def _panels(example: Example, labels: Labels) -> dict[str, Any]:
    example = example.thumbnail(enlarge=True)  # or JPEG would smear a small image's errors
    errors, focus, other_errors = pictures.error_map(example)
    areas = np.bincount(np.append(example.truth, example.predicted))
    classes = np.argsort(-areas, stable=True)[: np.count_nonzero(areas)]
    palette = labels.palette()
    error_legend = []
    if focus is not None:
        error_legend = [
            (f"false positive: {labels.names[focus]}", pictures.FALSE_POSITIVE),
            (f"false negative: {labels.names[focus]}", pictures.FALSE_NEGATIVE),
            *[("other errors", pictures.OTHER_ERROR)] * other_errors,
        ]
    return {
        "name": example.name,
        "scores": example.scores,
        "pictures": {
            "photo": picture_uri(example.photo),
            "truth": mask_uri(example.truth, labels),
            "prediction": mask_uri(example.predicted, labels),
            "errors": picture_uri(errors),
        },
        "legend": [
            ("void" if index == VOID else labels.names[index], palette[index])
            for index in classes[:_NAMED_CLASSES]
        ],
        "unnamed": len(classes[_NAMED_CLASSES:]),
        "error_legend": error_legend,
    }
