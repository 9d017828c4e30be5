"""`python -m segment.export`."""

import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from segment.core.errors import UserError, require
from segment.core.excerpts import evenly
from segment.core.files import atomic
from segment.core.keys import Key, Output, Place, Trust, checked
from segment.core.model_files import EXPORT_FILE, find_model
from segment.core.outputs import Result, claim
from segment.core.progress import waiting
from segment.data.settings import DataChanges, data_config
from segment.inference.options import THRESHOLD, Options, Threshold

if TYPE_CHECKING:
    import numpy as np

    from segment.core.card import ModelCard
    from segment.data.dataset import Dataset

log = logging.getLogger("segment")

CHECKED_PHOTOS = 3


@checked
def export(
    checkpoint: Annotated[Place, Key("a .ckpt or a run folder")],
    *,
    threshold: Threshold = None,
    int8: Annotated[bool, Key("calibrate on the training images and quantise")] = False,
    max_loss: Annotated[float, Key("the points of validation mIoU that int8 may cost", 0)] = 1.0,
    data: DataChanges = None,
    trust: Trust = False,
    output: Output = None,
) -> Result:
    """Write model.onnx, from a photo to its mask, and check it against the checkpoint.

    python -m segment.export checkpoint=outputs/my-run int8=true output=deploy

    If that data has moved, give data.root=; for other data, give data= too.
    """
    checkpoint = find_model(checkpoint)
    require(
        checkpoint.suffix.lower() != ".onnx", f"{checkpoint} is exported already. Give a .ckpt."
    )

    with waiting("Loading the model"):
        import onnx

        from segment.inference.exporting.quantization import quantize
        from segment.inference.exporting.standalone import make_standalone
        from segment.inference.exporting.tracing import write_approximate, write_verified
        from segment.models.checkpoint import load_model

        segmenter, card = load_model(checkpoint, trust=trust)
    options = Options(threshold=threshold).of(card)
    card = replace(card, provenance=card.provenance | {THRESHOLD: options.threshold})
    dataset = _dataset(data, card, trust, needed=int8 or bool(data))
    with claim(output, "export", [EXPORT_FILE]) as folder, TemporaryDirectory() as name:
        scratch, exported = Path(name), folder / EXPORT_FILE
        if dataset:
            items = evenly(dataset.splits["val"] or dataset.splits["train"], CHECKED_PHOTOS)
            photos = [dataset.read(item).image for item in items]
        else:
            photos = _generated_photos(scratch, segmenter.channels)
        file, replaces = scratch / "float.onnx", exported.exists()
        with waiting("Converting to ONNX, which takes 10 to 30 seconds"):
            report = [write_verified(file, segmenter, card, photos)]
        if dataset and int8:
            source, file = file, scratch / "int8.onnx"
            with waiting("Converting to ONNX"):
                approximate = write_approximate(scratch / "approximate.onnx", segmenter, card)
            report.append(str(quantize(source, file, card, dataset, max_loss, approximate)))
        model = onnx.load(file)
        report.append(make_standalone(model, card, options.margin))
        with atomic(exported) as target:
            target.write_bytes(model.SerializeToString())
    if options.threshold:
        report.append(f"Its mask has {card.labels.names[1]} past threshold={options.threshold}.")
    if card.preprocessing.resize == "native":
        tile = "x".join(map(str, card.preprocessing.tile))
        report.append(f"predict cuts a larger image into tiles of {tile}; the file takes it whole.")
    size = f"{exported.stat().st_size / 1e6:.1f} MB"
    report.append(f"Wrote {exported} ({size}){', in place of the earlier export' * replaces}.")
    return Result(folder, {"file": str(exported)}, "\n".join(report))


def _dataset(data: Any, card: ModelCard, trust: bool, needed: bool) -> Dataset | None:
    """The run's own data, or what was typed. A float export can do without."""
    from segment.data.opening import reopen_dataset

    stored = card.data.get("settings", {})
    try:
        require(stored or data, "This checkpoint names no data. Give data=.")
        dataset, changes = reopen_dataset(card, data_config(data, stored), trust=trust)
    except UserError as error:
        if needed:
            raise
        log.warning(f"{error}\nThe export will be checked on generated images instead.")
        return None
    for change in changes:
        log.warning(change)
    return dataset


def _generated_photos(scratch: Path, bands: int) -> list[np.ndarray]:
    from segment.core.images import read_photo
    from segment.core.inputs import list_images
    from segment.data.shapes import write_shapes

    write_shapes(scratch, images=CHECKED_PHOTOS, size=(240, 320))
    return [
        read_photo(path)[..., [band % 3 for band in range(bands)]]
        for path in list_images(scratch / "images")
    ]


if __name__ == "__main__":
    from segment.cli.main import run

    run("export")
