"""`python -m segment.evaluate`."""

from os import fspath
from pathlib import Path
from typing import Annotated, Any

from segment.core.errors import require
from segment.core.files import read_json
from segment.core.keys import Key, Output, Place, checked
from segment.core.model_files import find_model
from segment.core.outputs import Result, claim
from segment.data.settings import DataChanges, data_config
from segment.inference.options import Checkpoint, Options


@checked
def evaluate(
    checkpoint: Checkpoint,
    *,
    split: Annotated[Place, Key("a split's name, all, or a list file")] = "val",
    data: DataChanges = None,
    output: Output = None,
    **options: Annotated[Any, Options],
) -> Result:
    """Score a model on a split, and write a report of where it fails.

    python -m segment.evaluate checkpoint=outputs/my_run split=test

    The data is the run's own. A data.KEY= (segment.check --help lists them) changes that one
    setting, and data= replaces them all.
    """
    model = find_model(checkpoint)

    from segment.data.layouts.tree import SPLITS
    from segment.data.opening import reopen_dataset
    from segment.data.splits.unseen import to_score
    from segment.inference.predictor import load_predictor
    from segment.reports.evaluation import WRITES, summary, write_evaluation

    predictor = load_predictor(checkpoint, **options)
    card = predictor.card
    require(
        "settings" in card.data or data,
        f"{model} does not say what data it was trained on. Give data= and data.root=.",
    )
    config = data_config(data, card.data.get("settings"))
    dataset, changes = reopen_dataset(card, config, trust=predictor.options.trust)
    on_training = SPLITS.get(str(split)) == "train"
    selection = to_score(dataset, dataset.items(str(split)), card, training=on_training)

    run = _run_folder(model)
    about = read_json(run / "run.json") if run else {}
    about["subject"] = f"{fspath(checkpoint)} on split {split}"
    about["evaluation"] = f"{about['subject']}, with {predictor.options.deciding()}"
    with claim(output, "evaluate", WRITES) as folder:
        metrics = write_evaluation(
            predictor, dataset, selection, folder, about, run=run, warnings=changes
        )
    return Result(folder, metrics, f"{summary(metrics)}\nWrote {folder}: {', '.join(WRITES)}.")


def _run_folder(model: Path) -> Path | None:
    checkpoints = model.resolve().parent
    in_run = checkpoints.name == "checkpoints" and (checkpoints.parent / "run.json").exists()
    return checkpoints.parent if in_run else None


if __name__ == "__main__":
    from segment.cli.command import run

    run("evaluate")
