"""`python -m segment.export`: one ONNX file that holds all that prediction needs."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from segment.cli.command import Invocation, run
from segment.core.card import ModelCard
from segment.core.errors import UserError, require, require_choice, require_number
from segment.core.excerpts import evenly
from segment.core.files import atomic
from segment.core.images import list_images, read_photo
from segment.core.model_files import EXPORT_FILE, find_model
from segment.core.outputs import claim
from segment.core.progress import waiting

if TYPE_CHECKING:
    import numpy as np

    from segment.data.dataset import Dataset

log = logging.getLogger("segment")

CHECKED_PHOTOS = 3


def export(invocation: Invocation) -> Path:
    config = invocation.config
    require_choice("int8", str(config["int8"]).lower(), ["true", "false"])
    require_number("max_loss", config["max_loss"], 0)
    checkpoint = find_model(config["checkpoint"])
    require(
        checkpoint.suffix.lower() != ".onnx", f"{checkpoint} is exported already. Give a .ckpt."
    )

    with waiting("Loading the model"):
        from segment.inference.onnx_export import write_verified
        from segment.inference.quantization import quantize
        from segment.models.checkpoint import load_model

        segmenter, card = load_model(checkpoint, trust=config["trust"])
    dataset = _dataset(invocation, card)
    with claim(config["output"], "export", [EXPORT_FILE]) as folder, TemporaryDirectory() as name:
        scratch, exported = Path(name), folder / EXPORT_FILE
        if dataset:
            items = evenly(dataset.splits["val"] or dataset.splits["train"], CHECKED_PHOTOS)
            photos = [dataset.read(item).image for item in items]
        else:
            photos = _generated_photos(scratch)
        file, replaces = scratch / "float.onnx", exported.exists()
        with waiting("Converting to ONNX, which takes 10 to 30 seconds"):
            report = [write_verified(file, segmenter, card, photos)]
        if dataset and config["int8"]:
            source, file = file, scratch / "int8.onnx"
            report.append(str(quantize(source, file, card, dataset, config["max_loss"])))
        with atomic(exported) as target:
            file.copy(target)
    print(*report, sep="\n")
    size = f"{exported.stat().st_size / 1e6:.1f} MB"
    print(f"Wrote {exported} ({size}){', in place of the earlier export' * replaces}.")
    return folder


def _dataset(invocation: Invocation, card: ModelCard) -> Dataset | None:
    """The run's own data, or what was typed. A float export can do without."""
    from segment.data.opening import reopen_dataset

    stored = card.data.get("settings", {})
    settings = invocation.layered("data", stored)
    try:
        require(stored or invocation.typed("data"), "This checkpoint names no data. Give data=.")
        dataset, changes = reopen_dataset(card, settings, trust=invocation.config["trust"])
    except UserError as error:
        if invocation.config["int8"] or settings != stored:
            raise
        log.warning(f"{error}\nThe export will be checked on generated images instead.")
        return None
    for change in changes:
        log.warning(change)
    return dataset


def _generated_photos(scratch: Path) -> list[np.ndarray]:
    from segment.data.shapes import write_shapes

    write_shapes(scratch, images=CHECKED_PHOTOS, size=(240, 320))
    return [read_photo(path) for path in list_images(scratch / "images")]


if __name__ == "__main__":
    run("export", export)
