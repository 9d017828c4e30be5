"""`python -m segment.predict`."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

from segment.core.errors import require
from segment.core.excerpts import some
from segment.core.files import digest
from segment.core.installation import require_extra
from segment.core.keys import Key, Output, Place, checked
from segment.core.ledger import Ledger, fingerprint
from segment.core.model_files import find_model
from segment.core.outputs import Incomplete, Result, claim, claimed_ledger
from segment.inference.options import Checkpoint, Options

if TYPE_CHECKING:
    from segment.inference.results.writer import Outcome

log = logging.getLogger("segment")


@checked
def predict(
    checkpoint: Checkpoint,
    input: Annotated[Place, Key("an image, a folder tree of images, or a video")],
    *,
    overlays: Annotated[bool, Key("overlays/NAME.jpg, beside masks/NAME.png")] = True,
    probabilities: Annotated[bool, Key("probabilities/CLASS_ID/NAME.png, 255 for certain")] = False,
    areas: Annotated[bool, Key("areas.csv: the pixels of each class in each image")] = False,
    output: Output = None,
    **options: Annotated[Any, Options],
) -> Result:
    """Write masks and overlays for an image, a folder tree or a video.

    python -m segment.predict checkpoint=outputs/my-run input=photos output=results
    """
    from segment.inference.predictor import load_predictor
    from segment.inference.results.areas import AREAS
    from segment.inference.results.inputs import find_images, is_video, require_apart
    from segment.inference.results.journal import Journal
    from segment.inference.results.writer import ResultWriter, Wanted

    source = Path(input).expanduser()
    wanted = Wanted(not is_video(source), overlays, probabilities, areas)
    require(
        wanted.masks or (wanted.overlays and not wanted.probabilities),
        "A video gives only an overlay and areas. Keep overlays=true and probabilities=false.",
    )
    if not wanted.masks:
        require_extra("video", "av", "A video")
    if output is not None:
        output = Path(output).expanduser()
        require_apart(source, output)
        if (output / AREAS).exists() and Ledger(output).writer(AREAS):
            wanted = replace(wanted, areas=True)  # a table that is there stays true to the masks
    root, names, left_out = find_images(source)
    predictor = load_predictor(checkpoint, **options)
    settings = digest(
        fingerprint(find_model(checkpoint)),
        predictor.backend.description,
        predictor.options.deciding() | {"batch_size": None},
    )

    with (
        claim(output, "predict", wanted.writes()) as folder,
        closing(Journal(folder)) as journal,
    ):
        writer = ResultWriter(predictor, claimed_ledger(folder), journal, settings, wanted)
        start = perf_counter()
        try:
            outcome = writer.images(root, names) if wanted.masks else writer.video(source)
        except KeyboardInterrupt:
            log.warning(
                f"Interrupted. To continue, add {shlex.quote(f'output={folder}')} to the command."
            )
            raise
        seconds = perf_counter() - start
        failures = f"{outcome.failed} of {len(names)} failed, as listed above."
        lines = [*left_out, *_remarks(outcome)]
        require(outcome.predicted or outcome.skipped, "\n".join([failures, *lines]))

    places = ", ".join(str(folder / name) for name in outcome.written or wanted.writes())
    verb = "Wrote" if outcome.predicted else "Nothing new in"
    lines.append(f"{outcome.predicted} images in {seconds:.3f} s. {verb} {places}")
    result = Result(folder, asdict(outcome), "\n".join(lines))
    if outcome.failed:
        raise Incomplete(failures, result)
    return result


def _remarks(outcome: Outcome) -> Iterator[str]:
    if outcome.renamed:
        yield f"Named apart from the results of another input: {some(outcome.renamed)}"
    if outcome.removed:
        yield f"Removed {outcome.removed} overlays or probability maps of earlier masks."
    if outcome.skipped:
        yield f"Skipped {outcome.skipped} already done with this model and these options."


if __name__ == "__main__":
    from segment.cli.command import run

    run("predict")
