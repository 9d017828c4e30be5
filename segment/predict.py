"""`python -m segment.predict`: masks and overlays for an image, a folder tree or a video."""

import shlex
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter

from segment.cli.command import Invocation, run
from segment.core.errors import require, require_choice
from segment.core.excerpts import some
from segment.core.files import digest
from segment.core.installation import require_extra
from segment.core.ledger import Ledger, fingerprint
from segment.core.model_files import find_model
from segment.core.outputs import claim, claimed_ledger
from segment.inference.options import Options
from segment.inference.predictor import predictor_from
from segment.inference.results.areas import AREAS
from segment.inference.results.inputs import find_images, is_video, require_apart
from segment.inference.results.journal import Journal
from segment.inference.results.writer import Outcome, ResultWriter, Wanted


def predict(invocation: Invocation) -> Path:
    config = invocation.config
    options, source = Options.from_config(config), Path(config["input"]).expanduser()
    for key in ("overlays", "probabilities", "areas"):
        require_choice(key, str(config[key]).lower(), ["true", "false"])
    wanted = Wanted(
        not is_video(source), config["overlays"], config["probabilities"], config["areas"]
    )
    require(
        wanted.masks or (wanted.overlays and not wanted.probabilities),
        "A video gives only an overlay and areas. Keep overlays=true and probabilities=false.",
    )
    if not wanted.masks:
        require_extra("video", "av", "A video")
    if config["output"] is not None:
        output = Path(config["output"]).expanduser()
        require_apart(source, output)
        if (output / AREAS).exists() and Ledger(output).writer(AREAS):
            wanted = replace(wanted, areas=True)  # a table that is there stays true to the masks
    root, names, left_out = find_images(source)
    predictor = predictor_from(config)
    settings = digest(
        fingerprint(find_model(config["checkpoint"])),
        predictor.backend.description,
        asdict(options) | {"batch_size": None},
    )

    with (
        claim(config["output"], "predict", wanted.writes()) as folder,
        closing(Journal(folder)) as journal,
    ):
        writer = ResultWriter(predictor, claimed_ledger(folder), journal, settings, wanted)
        start = perf_counter()
        try:
            outcome = writer.images(root, names) if wanted.masks else writer.video(source)
        except KeyboardInterrupt:
            print(
                f"Interrupted. To continue, add {shlex.quote(f'output={folder}')} to the command."
            )
            raise
        seconds = perf_counter() - start
        failures = f"{outcome.failed} of {len(names)} failed, as listed above."
        for line in (*left_out, *_remarks(outcome)):
            print(line)
        require(outcome.predicted or outcome.skipped, failures)

    places = ", ".join(str(folder / name) for name in outcome.written or wanted.writes())
    verb = "Wrote" if outcome.predicted else "Nothing new in"
    print(f"{outcome.predicted} images in {seconds:.3f} s. {verb} {places}")
    require(not outcome.failed, failures)
    return folder


def _remarks(outcome: Outcome) -> Iterator[str]:
    if outcome.renamed:
        yield f"Named apart from the results of another input: {some(outcome.renamed)}"
    if outcome.removed:
        yield f"Removed {outcome.removed} overlays or probability maps of earlier masks."
    if outcome.skipped:
        yield f"Skipped {outcome.skipped} already done with this model and these options."


if __name__ == "__main__":
    run("predict", predict)
