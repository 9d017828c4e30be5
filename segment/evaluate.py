"""`python -m segment.evaluate`: score a model on a split, and report where it fails."""

from pathlib import Path

from segment.cli.command import Invocation, run
from segment.core.errors import require
from segment.core.files import read_json
from segment.core.model_files import find_model
from segment.core.outputs import claim
from segment.inference.options import Options


def evaluate(invocation: Invocation) -> Path:
    config = invocation.config
    Options.from_config(config)  # refuses a mistake before the slow imports
    model = find_model(config["checkpoint"])

    from segment.data.layouts.tree import SPLITS
    from segment.data.opening import reopen_dataset
    from segment.data.splits.unseen import to_score
    from segment.inference.predictor import predictor_from
    from segment.reports.evaluation import WRITES, summary, write_evaluation

    predictor = predictor_from(config)
    card = predictor.card
    require(
        "settings" in card.data or invocation.typed("data"),
        f"{model} does not say what data it was trained on. Give data= and data.root=.",
    )
    settings = invocation.layered("data", card.data.get("settings", {}))
    dataset, changes = reopen_dataset(card, settings, trust=config["trust"])
    on_training = SPLITS.get(config["split"]) == "train"
    selection = to_score(dataset, dataset.items(config["split"]), card, training=on_training)

    training = _run_folder(model)
    about = (read_json(training / "run.json") if training else {}) | {
        "subject": f"{config['checkpoint']} on split {config['split']}",
        "evaluation": " ".join(["python -m segment.evaluate", *invocation.overrides]),
    }
    with claim(config["output"], "evaluate", WRITES) as folder:
        metrics = write_evaluation(
            predictor,
            dataset,
            selection,
            folder,
            about,
            run=training,
            warnings=changes,
        )
    print(summary(metrics))
    print(f"Wrote {folder}: {', '.join(WRITES)}.")
    return folder


def _run_folder(model: Path) -> Path | None:
    checkpoints = model.resolve().parent
    in_run = checkpoints.name == "checkpoints" and (checkpoints.parent / "run.json").exists()
    return checkpoints.parent if in_run else None


if __name__ == "__main__":
    run("evaluate", evaluate)
