"""`python -m segment.predict`: masks and overlays for an image, a folder tree or a video."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from time import perf_counter

from segment.cli.command import Invocation, run
from segment.core.errors import require, require_choice
from segment.core.files import digest
from segment.core.installation import require_extra
from segment.core.model_files import find_model
from segment.core.outputs import claim
from segment.inference.options import Options
from segment.inference.predictor import predictor_from
from segment.inference.results.inputs import find_images, is_video, require_apart
from segment.inference.results.journal import Journal, fingerprint
from segment.inference.results.writer import ResultWriter, Wanted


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
        require_apart(source, Path(config["output"]).expanduser())
    root, names = find_images(source)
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
        writer = ResultWriter(predictor, journal, settings, wanted)
        if wanted.masks:
            writer.require_one_model()
        writer.remove_partial_files()
        start = perf_counter()
        try:
            outcome = writer.images(root, names) if wanted.masks else writer.video(source)
        except KeyboardInterrupt:
            print(f"Interrupted. To continue, run the same command with output={folder}")
            raise
        seconds = perf_counter() - start

    if outcome.skipped:
        print(f"Skipped {outcome.skipped} already done with this model and these options.")
    written = wanted.writes() if wanted.masks else writer.video_files(source)
    places = ", ".join(str(folder / name) for name in written)
    verb = "Wrote" if outcome.predicted else "Nothing new in"
    print(f"{outcome.predicted} images in {seconds:.3f} s. {verb} {places}")
    require(not outcome.failed, f"{outcome.failed} of {len(names)} failed, as listed above.")
    return folder


if __name__ == "__main__":
    run("predict", predict)
