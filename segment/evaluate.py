"""`python -m segment.evaluate`: score a model on a split, and report where it fails."""

from pathlib import Path

from segment.cli.command import Invocation, run
from segment.core.card import find_model
from segment.core.errors import require
from segment.core.files import read_json
from segment.core.outputs import claim
from segment.inference.options import Options


def evaluate(invocation: Invocation) -> Path:
    config = invocation.config
    Options.from_config(config)
    model = find_model(config["checkpoint"])

    from segment.data.opening import reopen_dataset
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
    items = dataset.items(str(config["split"]))
    require(items, f"split={config['split']} has no images. Choose another.")

    run_folder = model.resolve().parent.parent
    has_run = model.parent.name == "checkpoints" and (run_folder / "run.json").exists()
    about = (read_json(run_folder / "run.json") if has_run else {}) | {
        "subject": f"{config['checkpoint']} on {config['split']}",
        "evaluation": " ".join(["python -m segment.evaluate", *invocation.overrides]),
    }
    with claim(config["output"], "evaluate", WRITES) as folder:
        metrics = write_evaluation(
            predictor,
            dataset,
            items,
            folder,
            about,
            run=run_folder if has_run else None,
            warnings=changes,
        )
    print(summary(metrics))
    print(f"Wrote {', '.join(WRITES)} to {folder}")
    return folder


if __name__ == "__main__":
    run("evaluate", evaluate)
