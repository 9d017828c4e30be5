"""Several models that predict as one, by the mean of their logits."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from segment.core.bands import Bands, Raster
from segment.core.card import ModelCard
from segment.core.errors import require
from segment.core.geometry import Size
from segment.data.record import Record
from segment.inference.options import Options
from segment.inference.predictor import Predictor


class Ensemble(Predictor):
    """Each member scales and resizes an image its own way. Tiles are those of the first."""

    def __init__(self, members: dict[Path, Predictor], options: Options) -> None:
        (first, lead), *others = members.items()
        for file, member in others:
            for what, own in _traits(member.card).items():
                require(
                    own == (wanted := _traits(lead.card)[what]),
                    f"An ensemble needs the same {what} in all its models, but {first} has "
                    f"{wanted} and {file} has {own}. Leave one out.",
                )
        self.members = list(members.values())
        super().__init__(lead.backend, _joined([one.card for one in self.members]), options)

    def _network_sizes(self, photo: np.ndarray) -> list[Size]:
        return [size for member in self.members for size in member._network_sizes(photo)]

    def _views(self, photos: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [
            view
            for member in self.members
            for view in member._views([self._scaled_for(member, photo) for photo in photos])
        ]

    def _scaled_for(self, member: Predictor, photo: np.ndarray) -> np.ndarray:
        joint, own = self.card.preprocessing.bands, member.card.preprocessing.bands
        if own == joint:
            return photo
        stored = photo * np.float32(np.subtract(joint.white, joint.black) / 255)
        stored += joint.black
        return Bands(photo.shape[2], (), own.black, own.white)(Raster(stored))


def _traits(card: ModelCard) -> dict[str, object]:
    bands = card.preprocessing.bands
    return {
        "classes": dict(zip(card.labels.ids, card.labels.names, strict=True)),
        "bands": f"{replace(bands, black=(), white=())} with {len(bands.white)} ranges",
        "data.resize": "native" if card.preprocessing.resize == "native" else "scale or stretch",
    }


def _joined(cards: Sequence[ModelCard]) -> ModelCard:
    """The first, with the widest range of values, and having learnt from the images of all."""
    first, records = cards[0], [Record.from_json(card.data) for card in cards]
    learnt = Record(ancestors=tuple(trace for one in records for trace in one.learnt))
    data = first.data | {"ancestors": learnt.to_json()["ancestors"]}
    each = [card.preprocessing.bands for card in cards]
    bands = replace(
        each[0],
        black=tuple(map(min, zip(*(one.black for one in each), strict=True))),
        white=tuple(map(max, zip(*(one.white for one in each), strict=True))),
    )
    return replace(first, data=data, preprocessing=replace(first.preprocessing, bands=bands))
