"""The keys of a predictor, checked before any model is loaded."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from math import log
from typing import TYPE_CHECKING, Annotated, Any, Literal

from segment.core.errors import require
from segment.core.keys import Auto, Key, Place, Trust, check_keys

if TYPE_CHECKING:
    from segment.core.card import ModelCard

THRESHOLD = "threshold"
"""Where the provenance of an export has the one that it was given."""

type Checkpoint = Annotated[
    Place | Sequence[Place],
    Key("a run folder, a .ckpt or an .onnx; [a,b] or a sweep of folds for an ensemble"),
]
type Threshold = Annotated[
    float | None,
    Key("two classes only: the probability past which the second wins", 0, 1, strictly=True),
]
type Precision = Annotated[
    Literal["auto", "fp32", "bf16", "fp16"], Key("the number format", option="auto")
]


# fmt: off
@dataclass(frozen=True)
class Options:
    flip: Annotated[bool, Key("also predict the mirror image", name="tta.flip")] = False
    scales: Annotated[Sequence[float], Key(
        "factors on the network's input size, such as [0.75,1,1.25]", 0.05, 4, name="tta.scales"
    )] = (1.0,)
    tile: Annotated[int | tuple[int, int] | Auto | None, Key(
        "a side or [height,width]; auto tiles mosaics and native models; null never",
        least=16, name="tile.size")] = "auto"
    overlap: Annotated[float, Key(
        "the least share of a tile that its neighbour also covers", 0, 0.75, name="tile.overlap"
    )] = 0.25
    threshold: Threshold = None
    pixel_size: Annotated[float | None, Key(
        "a pixel's side in your unit; default: metres if georeferenced, else 1", 0, strictly=True
    )] = None
    close_gaps: Annotated[float, Key("close gaps up to this wide, in pixel_size's unit", 0)] = 0
    split_touching: Annotated[bool, Key("cut round objects apart at their necks")] = False
    min_area: Annotated[float, Key("remove smaller objects, in pixel_size's unit squared", 0)] = 0
    batch_size: Annotated[int | Auto, Key(
        "1 on a CPU, where several images run side by side, and 8 on a GPU", least=1)] = "auto"
    device: Annotated[str, Key("cpu, cuda, cuda:1, mps")] = "auto"
    precision: Precision = "auto"
    trust: Trust = False
    # fmt: on

    def __post_init__(self) -> None:
        check_keys(Options, vars(self))
        require(self.scales, "tta.scales=[] is not valid: give at least one factor.")

    def of(self, card: ModelCard) -> Options:
        """Checked against a model, and with its own threshold where none is given."""
        require(
            self.threshold is None or len(card.labels) == 2,
            f"threshold= needs a model of two classes, and this one has {len(card.labels)}.",
        )
        return replace(self, threshold=self.threshold or card.provenance.get(THRESHOLD))

    @property
    def margin(self) -> float:
        """The threshold as a difference of logits."""
        return 0.0 if self.threshold is None else log(self.threshold / (1 - self.threshold))

    def deciding(self) -> dict[str, Any]:
        """Those that decide a mask, beside the model and its back end."""
        own = asdict(self) | {"scales": list(self.scales)}
        # Only where set, since a stored result is known by a digest of these.
        given = filter(own.get, ("pixel_size", "close_gaps", "split_touching", "min_area"))
        return {key: own[key] for key in ("flip", "scales", "tile", "overlap", "threshold", *given)}
