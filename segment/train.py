"""`python -m segment.train`: one run, or with -m a sweep of them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from segment.core.keys import Auto, Key, Output, Place, Trust, checked, keys_of
from segment.core.outputs import Result
from segment.inference.options import Precision

type Option = str | Mapping[str, Any]
"""The name of an option in conf/, or changes to the default one's keys."""


# fmt: off
@checked
def train(
    data: Annotated[Place | list[Place] | Mapping[str, Any] | None, Key(
        "the data's folder, or the data.* keys", option="shapes")] = None,
    *,
    model: Annotated[Option | None, Key("the network", option="auto")] = None,
    optimizer: Annotated[Option | None, Key("the optimizer", option="muon")] = None,
    scheduler: Annotated[Option | None, Key("the rate's schedule", option="poly")] = None,
    loss: Annotated[Option | None, Key("the loss", option="ce_dice")] = None,
    augment: Annotated[Option | None, Key("the augmentation", option="default")] = None,
    logger: Annotated[Option | None, Key("the experiment logger", option="tensorboard")] = None,
    precision: Precision = "auto",
    epochs: Annotated[int | None, Key(
        "the length: this or minutes. With neither, model.recipe.minutes", least=1)] = None,
    minutes: Annotated[float | None, Key(
        "the length in time; start-up and the final scores come on top", least=0.001)] = None,
    seed: Annotated[int, Key(
        "of the weights, the order and the augmentation, but not of the split", least=0)] = 0,
    init_from: Annotated[Place | None, Key(
        "a checkpoint or run folder to start from, also with other classes")] = None,
    teacher: Annotated[Place | None, Key(
        "a stronger run, whose predictions on data.unlabelled are learnt too")] = None,
    resume: Annotated[Place | None, Key("a run folder to continue")] = None,
    trust: Trust = False,
    monitor: Annotated[str, Key(
        "what best.ckpt is best at: loss, mean_dice, iou_CLASS or another logged score")] = "miou",
    monitor_mode: Annotated[Literal["auto", "min", "max"], Key(
        "min or max; auto is min for a name with loss in it")] = "auto",
    patience: Annotated[int | None, Key(
        "stop after this many validations with no new best", least=1)] = None,
    validate_every: Annotated[int | Auto, Key("epochs between validations", least=1)] = "auto",
    compile: Annotated[bool, Key("use torch.compile, which pays only in long runs")] = False,
    callbacks: Annotated[Any, Key(
        "more of Lightning's, as in +callbacks.NAME={_target_:module.Class}")] = None,
    output: Output = None,
) -> Result:
    # fmt: on
    """Train a model, and write its checkpoints, scores and report.

    python -m segment.train data=folder data.root=my_data minutes=2
    python -m segment.train -m optimizer=adam,sgd seed=0,1,2 output=my_sweep
    python -m segment.train resume=outputs/my_run
    """
    given = dict(locals())

    from segment.cli.overrides import overrides_for
    from segment.cli.training import fit

    changed = {k.name: given[k.name] for k in keys_of(train) if given[k.name] != k.default}
    if data is not None:
        changed["data"] = data if isinstance(data, Mapping) else {"root": data}
    return fit(["data=folder"] * (data is not None and not resume) + [*overrides_for(changed)])


if __name__ == "__main__":
    from segment.cli.main import run

    run("train")
