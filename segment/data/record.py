"""What a model card remembers of its training data: settings and digests, and no file names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from segment.core.errors import UserError
from segment.data.decoding.encoding import Encoding


class PairDigest(NamedTuple):
    """Enough to know a pair again under any name, and a copy of its photo too."""

    photo: str
    mask: str
    fingerprint: str


@dataclass(frozen=True)
class Record:
    settings: dict[str, Any] = field(default_factory=dict)
    encoding: Encoding | None = None
    train: tuple[PairDigest, ...] = ()
    val: tuple[PairDigest, ...] = ()
    ancestors: tuple[PairDigest, ...] = ()
    """What else the model has learnt from: through earlier models, or without labels."""
    left_out: tuple[PairDigest, ...] = ()

    @property
    def learnt(self) -> tuple[PairDigest, ...]:
        """All that the model must not be scored on."""
        return self.ancestors + self.train

    def to_json(self) -> dict[str, Any]:
        traces = {key: " ".join(map(":".join, getattr(self, key))) for key in _TRACES}
        encoding = self.encoding and self.encoding.to_json()
        return {"settings": self.settings, "encoding": encoding, **traces}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        try:
            encoding = Encoding.from_json(stored["encoding"]) if stored.get("encoding") else None
            traces = (
                tuple(PairDigest(*entry.split(":")) for entry in stored.get(key, "").split())
                for key in _TRACES
            )
            return cls(dict(stored.get("settings", {})), encoding, *traces)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UserError(
                "The model's record of its data is damaged. Use another copy."
            ) from error


_TRACES = ("train", "val", "ancestors", "left_out")
