"""`python -m segment.predict`."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any, Literal

from segment.core.errors import require
from segment.core.excerpts import some
from segment.core.files import digest
from segment.core.keys import Key, Output, Place, checked
from segment.core.ledger import Ledger, fingerprint
from segment.core.outputs import Incomplete, Result, claim, claimed_ledger
from segment.inference.options import Checkpoint, Options

if TYPE_CHECKING:
    from segment.inference.results.writer import Outcome

log = logging.getLogger("segment")


@checked
def predict(
    checkpoint: Checkpoint,
    input: Annotated[Place, Key("an image, a folder tree or a .txt list of images, or a video")],
    *,
    overlays: Annotated[bool, Key("overlays/NAME.jpg, beside masks/NAME.png")] = True,
    probabilities: Annotated[bool, Key("probabilities/CLASS_ID/NAME.png, 255 for certain")] = False,
    areas: Annotated[bool, Key("areas.csv: the area of each class in each image")] = False,
    objects: Annotated[bool, Key("objects.csv: the size, shape and place of each object")] = False,
    polygons: Annotated[bool, Key("polygons/NAME.geojson, for QGIS or QuPath")] = False,
    format: Annotated[
        Literal["labelme", "coco", "cvat"] | None,
        Key("annotations/, to correct in labelme, coco or cvat, and to train on"),
    ] = None,
    output: Output = None,
    **options: Annotated[Any, Options],
) -> Result:
    """Write masks, and what follows from them, for an image, a folder tree or a video.

    python -m segment.predict checkpoint=outputs/my-run input=photos output=results
    """
    from segment.inference.loading import find_models, load_predictor
    from segment.inference.reading import first_parts
    from segment.inference.results.inputs import find_images, is_video, require_apart
    from segment.inference.results.journal import Journal
    from segment.inference.results.wanted import Wanted
    from segment.inference.results.writer import ResultWriter

    source = Path(input).expanduser()
    areas |= objects
    wanted = Wanted(not is_video(source), overlays, probabilities, polygons, format, areas, objects)
    require(
        wanted.masks or (overlays and not (probabilities or polygons or format)),
        "A video gives only an overlay, areas and objects. Keep overlays=true, and leave out "
        "probabilities, polygons and format.",
    )
    if output is not None:
        output = Path(output).expanduser()
        require_apart(source, output)
        wanted = wanted.beside(Ledger(output, "predict"))
    root, names, left_out = find_images(source)
    predictor = load_predictor(checkpoint, **options)
    names = first_parts(names, predictor.card.preprocessing.bands)
    settings = digest(
        *map(fingerprint, find_models(checkpoint)),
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
    for name, sums in outcome.totals.items():
        shown = (f"{key} {_short(value)}" for key, value in sums.items() if value)
        if sums["pixels"]:
            yield f"{name}: {', '.join(shown)}"
    if outcome.renamed:
        yield f"Named apart from the results of another input: {some(outcome.renamed)}"
    if outcome.removed:
        yield f"Removed {outcome.removed} files that went with earlier masks."
    if outcome.skipped:
        yield f"Skipped {outcome.skipped} already done with this model and these options."


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 1000 else f"{number:.4g}"


if __name__ == "__main__":
    from segment.cli.main import run

    run("predict")
