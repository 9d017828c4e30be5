"""The model files that `checkpoint=` stands for: one, or the members of an ensemble."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from segment.core.card import ModelCard, find_model
from segment.core.errors import require
from segment.core.keys import Place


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
