"""Scoring a model on a set of images, in one pass, and writing what was found."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

from segment.core.bands import as_picture
from segment.core.files import discard, write_json
from segment.core.tables import write_csv
from segment.data.dataset import LEFT_OUT, Dataset, Item, Sample
from segment.data.splits.unseen import Selection
from segment.inference.labelled import examine_each
from segment.inference.prediction import Prediction
from segment.inference.predictor import Predictor
from segment.reports.charts import read_log
from segment.reports.examples import Example, Examples
from segment.reports.objects import OBJECTS_FILE, ObjectReport
from segment.reports.pages import percent, score, signed
from segment.reports.pictures import write_figure
from segment.reports.run_page import write_run_page
from segment.reports.tuning import CURVE_FILE, Tuning
from segment.scoring.objects import ObjectSheet
from segment.scoring.sheet import COUNTS_FILE, Measures, ScoreSheet, measure

WRITES = ("metrics.json", "per_image.csv", "samples.png", "report.html", COUNTS_FILE)
ON_REQUEST = OBJECTS_FILE, CURVE_FILE
_PRINTED_CLASSES = 8


def write_evaluation(
    predictor: Predictor,
    dataset: Dataset,
    selection: Selection,
    folder: Path,
    about: Mapping[str, Any],
    *,
    run: Path | None = None,
    warnings: Sequence[str] = (),
    object_iou: float | None = None,
    tuning: Tuning | None = None,
) -> dict[str, Any]:
    """Write `WRITES` into `folder`, and give the content of metrics.json.

    `about` has the keys of run.json, and the curves are those of `run`, by default `folder`.
    With `object_iou` objects are scored too, and `tuning` is how the threshold was chosen.
    """
    start = monotonic()
    items, groups, notes = selection
    sheet = ScoreSheet(dataset.labels, items, groups)
    objects = None
    if object_iou:
        counts = ObjectSheet(dataset.labels, [item.name for item in items], object_iou)
        objects = ObjectReport(counts, predictor.options)
    examples = _score(predictor, dataset, sheet, objects)
    options = predictor.options.deciding()
    metrics = sheet.metrics() | {
        "threshold": options.pop("threshold") or (0.5 if len(dataset.labels) == 2 else None),
        "options": options,
        "left_out": [item.name for item in dataset.sides.get(LEFT_OUT, ())],
        "warnings": [*notes, *warnings, *(tuning.warnings(items) if tuning else ())],
    }
    for name in ON_REQUEST:
        discard(folder / name)
    if objects:
        metrics["objects"] = objects.sheet.metrics()
        write_csv(folder / OBJECTS_FILE, objects.sheet.rows())
    if tuning:
        metrics["tuning"] = tuning.metrics(items)
        write_csv(folder / CURVE_FILE, tuning.curve.rows())
    about = {**about, "scoring_seconds": monotonic() - start}
    write_csv(folder / "per_image.csv", sheet.rows())
    sheet.save_counts(folder)
    write_figure(folder / "samples.png", examples.sampled, dataset.labels)
    extras = {"mistakes": objects and objects.shown, "curves": tuning and tuning.charts()}
    log = read_log(run or folder)
    write_run_page(folder / "report.html", sheet, metrics, examples, log, about, **extras)
    write_json(folder / "metrics.json", metrics)  # last, so that it stands for all the others
    return metrics


def summary(metrics: Mapping[str, Any]) -> str:
    interval = metrics["miou_interval"]
    spread = f" (95% interval {score(interval[0])} to {score(interval[1])})" if interval else ""
    ranked = sorted((iou, name) for name, iou in metrics["iou"].items() if iou is not None)
    classes = ", ".join(f"{name} {score(iou)}" for iou, name in ranked[:_PRINTED_CLASSES])
    lines = [
        f"mIoU {score(metrics['miou'])}{spread} on {metrics['images']:,} "
        f"image{'s' * (metrics['images'] != 1)}",
        f"Pixel accuracy {score(metrics['pixel_accuracy'])}, mean class accuracy "
        f"{score(metrics['mean_class_accuracy'])}, frequency-weighted IoU "
        f"{score(metrics['fwiou'])}, boundary IoU {score(metrics['mean_boundary_iou'])}",
        f"{'Lowest IoU' if len(ranked) > _PRINTED_CLASSES else 'IoU'}: {classes or 'all is void'}",
    ]
    if len(metrics["iou"]) == 2:
        _, name = metrics["iou"]
        recall, precision = (score(metrics[key][name]) for key in ("class_accuracy", "precision"))
        threshold = metrics["threshold"]
        lines.append(f"{name} at threshold={threshold}: recall {recall}, precision {precision}")
    if own := metrics.get("objects"):
        lines.append(
            f"Objects: {own['found']:,} of {own['true']:,} found and "
            f"{own['predicted'] - own['found']:,} invented, F1 {score(own['f1'])}. An image's "
            f"count is off by {own['count_error']:.1f}, its area by {percent(own['area_error'])} "
            f"and its length by {percent(own['length_error'])}. Over all images, area is off by "
            f"{signed(own['area_bias'])} and length by {signed(own['length_bias'])}"
        )
    if own := metrics.get("tuning"):
        lines.append(
            f"threshold={own['threshold']} was tuned for {own['goal']} on {own['images']:,} "
            "validation images. Give it to predict and export"
        )
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in metrics["warnings"])])


def _score(
    predictor: Predictor, dataset: Dataset, sheet: ScoreSheet, objects: ObjectReport | None
) -> Examples:
    def examine(
        item: Item, sample: Sample, prediction: Prediction
    ) -> tuple[Measures, Example, Any]:
        predicted = prediction.indices
        measures = measure(sample.mask, predicted, prediction.logits)
        photo = as_picture(sample.image)
        example = Example(item.name, measures.scores, photo, sample.mask, predicted)
        return (
            measures,
            example.thumbnail(),
            objects and objects.examine(item.name, sample, predicted),
        )

    examples = Examples(len(sheet.items))
    results = examine_each(predictor, dataset, sheet.items, examine, "Scoring")
    for position, (measures, example, findings) in enumerate(results):
        sheet.add(position, measures)
        examples.offer(position, example)
        if objects:
            objects.add(position, findings)
    return examples
