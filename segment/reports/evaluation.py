"""Scoring a model on a set of images, in one pass, and writing what was found."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

from segment.core.bands import as_picture
from segment.core.files import write_json
from segment.core.progress import progress
from segment.core.tables import write_csv
from segment.data.dataset import LEFT_OUT, Dataset, Item
from segment.data.splits.unseen import Selection
from segment.inference.predictor import Predictor
from segment.reports.charts import read_log
from segment.reports.examples import Example, Examples
from segment.reports.pages import score
from segment.reports.pictures import write_figure
from segment.reports.run_page import write_run_page
from segment.scoring.sheet import COUNTS_FILE, Measures, ScoreSheet, measure

WRITES = ("metrics.json", "per_image.csv", "samples.png", "report.html", COUNTS_FILE)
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
) -> dict[str, Any]:
    """Write `WRITES` into `folder`, and give the content of metrics.json.

    `about` has the keys of run.json, and the curves are those of `run`, by default `folder`.
    """
    start = monotonic()
    items, groups, notes = selection
    sheet = ScoreSheet(dataset.labels, items, groups)
    examples = _score(predictor, dataset, sheet)
    options = predictor.options.deciding()
    metrics = sheet.metrics() | {
        "threshold": options.pop("threshold") or (0.5 if len(dataset.labels) == 2 else None),
        "options": options,
        "left_out": [item.name for item in dataset.sides.get(LEFT_OUT, ())],
        "warnings": [*notes, *warnings],
    }
    about = {**about, "scoring_seconds": monotonic() - start}
    write_csv(folder / "per_image.csv", sheet.rows())
    sheet.save_counts(folder)
    write_figure(folder / "samples.png", examples.sampled, dataset.labels)
    write_run_page(folder / "report.html", sheet, metrics, examples, read_log(run or folder), about)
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
        *(f"Warning: {warning}" for warning in metrics["warnings"]),
    ]
    return "\n".join(lines)


def _score(predictor: Predictor, dataset: Dataset, sheet: ScoreSheet) -> Examples:
    def examine(batch: Sequence[Item]) -> list[tuple[Measures, Example]]:
        """All the work on full-size pixels, so that it runs in the predictor's threads."""
        samples = [dataset.read(item) for item in batch]
        predictions = predictor.prepared([sample.image for sample in samples])
        results = []
        for item, sample, prediction in zip(batch, samples, predictions, strict=True):
            measures = measure(sample.mask, prediction.indices, prediction.logits)
            example = Example(
                item.name,
                measures.scores,
                as_picture(sample.image),
                sample.mask,
                prediction.indices,
            )
            results.append((measures, example.thumbnail()))
        return results

    items, examples = sheet.items, Examples(len(sheet.items))
    results = predictor.map(examine, items, Item.area)
    shown = progress(results, "Scoring", total=len(items), unit="image")
    for position, (measures, example) in enumerate(shown):
        sheet.add(position, measures)
        examples.offer(position, example)
    return examples
