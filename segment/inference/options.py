"""The keys of a predictor, checked before any model is loaded."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import log
from typing import Annotated, Any, Literal

from segment.core.errors import require
from segment.core.keys import Auto, Key, Place, Trust, check_keys

type Checkpoint = Annotated[Place, Key("a run folder, a .ckpt, or an .onnx from segment.export")]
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
    threshold: Annotated[float | None, Key(
        "two classes only: the probability past which the second wins", 0, 1, strictly=True)] = None
    batch_size: Annotated[int | Auto, Key(
        "1 on a CPU, where several images run side by side, and 8 on a GPU", least=1)] = "auto"
    device: Annotated[str, Key("cpu, cuda, cuda:1, mps")] = "auto"
    precision: Precision = "auto"
    trust: Trust = False
    # fmt: on

    def __post_init__(self) -> None:
        check_keys(Options, vars(self))
        require(self.scales, "tta.scales=[] is not valid: give at least one factor.")

    @property
    def margin(self) -> float:
        """The threshold as a difference of logits."""
        return 0.0 if self.threshold is None else log(self.threshold / (1 - self.threshold))

    def deciding(self) -> dict[str, Any]:
        """Those that decide a mask, beside the model and its back end."""
        own = asdict(self) | {"scales": list(self.scales)}
        return {key: own[key] for key in ("flip", "scales", "tile", "overlap", "threshold")}
