"""The model card: plain JSON from which a model is rebuilt, in every checkpoint and export."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from segment.core.errors import UserError, require
from segment.core.geometry import Preprocessing
from segment.core.labels import Labels

FORMAT = 2
CARD_KEY = "segment_card"
"""Where the card stands in a checkpoint, and in an ONNX file's metadata."""


@dataclass(frozen=True)
class ModelCard:
    network: dict[str, Any]
    """`_target_` and its arguments, apart from `num_classes`."""
    labels: Labels
    preprocessing: Preprocessing
    data: dict[str, Any] = field(default_factory=dict)
    """The training data's settings, mask encoding and digests: `Dataset.record()`."""
    provenance: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @classmethod
    def from_json(cls, text: str, source: Path | str) -> Self:
        try:
            stored = json.loads(text)
            require(
                stored["format"] <= FORMAT,
                f"{source} has format {stored['format']}, and this version of segment reads up to "
                f"format {FORMAT}. Upgrade segment.",
            )
            return cls(
                dict(stored["network"]),
                Labels.from_json(stored["labels"]),
                Preprocessing.from_json(stored["preprocessing"]),
                dict(stored["data"]),
                dict(stored["provenance"]),
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{source} has a damaged model card. Use another copy.") from error
