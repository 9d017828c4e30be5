"""Learning-rate factors as functions of progress, 0..1, which epochs and minutes both give."""

from dataclasses import dataclass
from math import cos, pi

from segment.core.errors import require


@dataclass(frozen=True)
class Constant:
    warmup: float = 0.0

    def __post_init__(self) -> None:
        valid = isinstance(self.warmup, int | float) and 0 <= self.warmup < 1
        require(valid, "scheduler.warmup is a share of the run: at least 0, and below 1.")

    def __call__(self, progress: float) -> float:
        if progress < self.warmup:
            return max(0.01, progress / self.warmup)
        return self.decay(min(1.0, (progress - self.warmup) / (1 - self.warmup)))

    def decay(self, progress: float) -> float:
        return 1.0


@dataclass(frozen=True)
class Polynomial(Constant):
    power: float = 0.9

    def decay(self, progress: float) -> float:
        return (1 - progress) ** self.power


class Cosine(Constant):
    def decay(self, progress: float) -> float:
        return (1 + cos(pi * progress)) / 2
