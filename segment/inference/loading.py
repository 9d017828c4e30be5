"""From what `checkpoint=` names to a predictor: of one model, or of an ensemble."""

from collections.abc import Sequence
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

from segment.core.card import ModelCard
from segment.core.errors import require
from segment.core.keys import Place, require_known
from segment.core.model_files import find_model
from segment.core.progress import waiting
from segment.inference.backend import Backend
from segment.inference.ensemble import Ensemble
from segment.inference.options import Options
from segment.inference.predictor import Predictor


def load_predictor(path: Place | Sequence[Place], **keys: Any) -> Predictor:
    """Open a checkpoint, an export or a run folder, or several as one. `keys` are `Options`."""
    require_known(keys, [field.name for field in fields(Options)])
    keys["device"] = str(keys.get("device", "auto"))  # it may be torch's
    options, files = Options(**keys), find_models(path)
    with waiting("Loading the model"):
        members = {file: Predictor(*_open(file, options), options) for file in files}
    return Ensemble(members, options) if files[1:] else members[files[0]]


def _open(file: Path, options: Options) -> tuple[Backend, ModelCard]:
    """Each engine takes long to import, so only the one in use is."""
    if file.suffix.lower() == ".onnx":
        from segment.inference.onnx_backend import open_export

        return open_export(file, options.device, options.precision)
    from segment.inference.torch_backend import open_checkpoint

    return open_checkpoint(file, options.trust, options.device, options.precision)


def find_models(checkpoint: Place | Sequence[Place]) -> list[Path]:
    places = [checkpoint] if isinstance(checkpoint, str | PathLike) else checkpoint
    require(places, "checkpoint=[] is not valid: give at least one model.")
    runs = (run for place in places for run in _folds(Path(place).expanduser()) or [Path(place)])
    return list(dict.fromkeys(map(find_model, runs)))


def _folds(sweep: Path) -> list[Path]:
    """Its runs, if each is another fold. Those of other sweeps are rivals, to be chosen among."""
    files = sorted(sweep.glob("*/card.json"))
    cards = (ModelCard.from_json(file.read_text(encoding="utf-8"), file) for file in files)
    settings = (card.data.get("settings", {}) for card in cards)
    folds = {own.get("fold") for own in settings if own.get("folds")}
    is_sweep = len(folds) == len(files) > 1 and not (sweep / "card.json").exists()
    return [file.parent for file in files] if is_sweep else []
