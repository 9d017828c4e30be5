"""`python -m segment.evaluate`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from segment.core.errors import UserError, require
from segment.core.files import read_json
from segment.core.keys import Auto, Key, Output, Place, checked
from segment.core.outputs import Result, claim
from segment.data.settings import DataChanges, data_config
from segment.inference.options import Checkpoint, Options

if TYPE_CHECKING:
    from segment.core.card import ModelCard
    from segment.data.dataset import Dataset
    from segment.data.splits.unseen import Selection


@dataclass(frozen=True)
class _Keys(Options):
    """Those of a predictor, with a threshold that may be left to tuning."""

    threshold: Annotated[
        float | Auto | None,
        Key("for two classes; auto tunes it on the validation split", 0, 1, strictly=True),
    ] = None  # type: ignore[assignment]


@checked
def evaluate(
    checkpoint: Checkpoint,
    *,
    split: Annotated[Place, Key("a split's name, all, or a list file")] = "val",
    objects: Annotated[bool, Key("also score objects, their counts and their areas")] = False,
    object_iou: Annotated[float, Key("the overlap at which an object is found", 0.01, 1)] = 0.5,
    recall: Annotated[
        float | None,
        Key("tune the threshold to find this share of the second class in new images", 0.01, 1),
    ] = None,
    data: DataChanges = None,
    output: Output = None,
    **options: Annotated[Any, _Keys],
) -> Result:
    """Score a model on a split, and write a report of where it fails.

    python -m segment.evaluate checkpoint=outputs/my_run split=test

    The data is the run's own. A data.KEY= (segment.check --help lists them) changes that one
    setting, and data= replaces them all.
    """
    from segment.inference.loading import find_models

    models, threshold = find_models(checkpoint), options.get("threshold")
    named = ", ".join(
        map(str, checkpoint if isinstance(checkpoint, list | tuple) else [checkpoint])
    )
    tunes = threshold == "auto" or recall is not None
    require(
        not tunes or threshold in ("auto", None),
        f"recall= chooses the threshold, so leave out threshold={threshold}.",
    )

    from segment.data.layouts.tree import SPLITS
    from segment.data.opening import reopen_dataset
    from segment.data.splits.unseen import to_score
    from segment.inference.loading import load_predictor
    from segment.reports.evaluation import ON_REQUEST, WRITES, summary, write_evaluation
    from segment.reports.tuning import Tuning

    predictor = load_predictor(models, **options | {"threshold": None if tunes else threshold})
    card = predictor.card
    require(
        "settings" in card.data or data,
        f"{named} does not say what data it was trained on. Give data= and data.root=.",
    )
    config = data_config(data, card.data.get("settings"))
    dataset, changes = reopen_dataset(card, config, trust=predictor.options.trust)
    on_training = SPLITS.get(str(split)) == "train"
    selection = to_score(dataset, dataset.items(str(split)), card, training=on_training)
    require(
        not (objects and dataset.sparse),
        "Sparse labels do not outline objects, so objects=true cannot score them. Give full masks.",
    )
    tuning = Tuning.on(predictor, dataset, _for_tuning(dataset, card), recall) if tunes else None
    if tuning:
        predictor.options = replace(predictor.options, threshold=tuning.threshold)

    run = None if models[1:] else _run_folder(models[0])
    about = read_json(run / "run.json") if run else {}
    about["subject"] = f"{named} on split {split}"
    about["evaluation"] = f"{about['subject']}, with {predictor.options.deciding()}"
    with claim(output, "evaluate", [*WRITES, *ON_REQUEST]) as folder:
        metrics = write_evaluation(
            predictor,
            dataset,
            selection,
            folder,
            about,
            run=run,
            warnings=changes,
            object_iou=object_iou if objects else None,
            tuning=tuning,
        )
    written = ", ".join(name for name in (*WRITES, *ON_REQUEST) if (folder / name).exists())
    return Result(folder, metrics, f"{summary(metrics)}\nWrote {folder}: {written}.")


def _for_tuning(dataset: Dataset, card: ModelCard) -> Selection:
    from segment.data.splits.unseen import to_score

    try:
        return to_score(dataset, dataset.items("val"), card)
    except UserError as error:
        raise UserError(
            "threshold=auto needs validation images that the model has not trained on. Give "
            "data.val_split=, or for an ensemble of folds, tune one of them."
        ) from error


def _run_folder(model: Path) -> Path | None:
    checkpoints = model.resolve().parent
    in_run = checkpoints.name == "checkpoints" and (checkpoints.parent / "run.json").exists()
    return checkpoints.parent if in_run else None


if __name__ == "__main__":
    from segment.cli.main import run

    run("evaluate")
