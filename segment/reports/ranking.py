"""From runs to a decision: seeds and folds grouped into variants, and variants into rankings."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from segment.core.files import digest
from segment.reports.runs import SEED, Run
from segment.scoring.bootstrap import Folds, Interval, difference_interval
from segment.scoring.pools import paired
from segment.scoring.sheet import load_pools


@dataclass(frozen=True)
class Variant:
    """Finished runs with one recipe, which differ in seed and fold."""

    runs: list[Run]

    @property
    def folds(self) -> list[list[Run]]:
        """For each validation set, one run a seed: a repeated seed is no further evidence."""
        ordered = sorted(self.runs, key=lambda run: str(run.validation_set))
        return [
            [repeats[-1] for repeats in _grouped(fold, lambda run: run.settings.get(SEED))]
            for fold in _grouped(ordered, lambda run: run.validation_set)
        ]

    @property
    def miou(self) -> float:
        """Each fold weighs the same, however many of its seeds have finished."""
        return fmean(fmean(map(_miou, seeds)) for seeds in self.folds)

    @property
    def spread(self) -> float | None:
        scores = [_miou(run) for seeds in self.folds for run in seeds]
        return stdev(scores) if len(scores) > 1 else None

    @property
    def has_seeds(self) -> bool:
        return any(len(seeds) > 1 for seeds in self.folds)

    @property
    def train_seconds(self) -> float:
        return fmean(run.about.get("train_seconds") or 0 for run in self.runs)

    @property
    def best_run(self) -> Run:
        return max(self.runs, key=_miou)


@dataclass(frozen=True)
class Standing:
    variant: Variant
    difference: float | None = None
    """In mIoU, from the best variant. None for that variant itself."""
    interval: Interval | None = None
    covers_seeds: bool = True

    @property
    def is_settled(self) -> bool:
        return self.difference is None or bool(self.interval and self.interval.high < 0)

    @property
    def verdict(self) -> str:
        if self.difference is None:
            return "best"
        if self.interval is None:
            return "too few images"
        if not self.is_settled:
            return "no clear difference"
        return "worse" if self.covers_seeds else "worse with this seed"


def rankings(runs: Sequence[Run]) -> list[list[Standing]]:
    """One ranking for each group of variants that were scored alike, the largest first."""
    variants = [Variant(group) for group in _grouped(runs, _variant_key)]
    alike = _grouped(variants, lambda v: frozenset(run.validation_set for run in v.runs))
    return [_ranked(group) for group in sorted(alike, key=len, reverse=True)]


def _ranked(variants: list[Variant]) -> list[Standing]:
    best, *others = sorted(variants, key=lambda variant: -variant.miou)
    return [Standing(best)] + [
        Standing(
            variant,
            variant.miou - best.miou,
            difference_interval(*_paired_tallies(variant, best)),
            variant.has_seeds or best.has_seeds,
        )
        for variant in others
    ]


def _variant_key(run: Run) -> Hashable:
    # Only folds may differ in their images. Otherwise the data has changed between two runs.
    folded = run.settings.get("data.folds")
    return digest(run.recipe, run.metrics["scored_on"]["classes"] if folded else run.validation_set)


def _paired_tallies(variant: Variant, other: Variant) -> tuple[Folds, Folds]:
    ours, theirs = [], []
    for seeds, others in zip(variant.folds, other.folds, strict=True):
        tallies = paired([load_pools(run.folder, run.metrics["images"]) for run in seeds + others])
        ours.append(tallies[: len(seeds)])
        theirs.append(tallies[len(seeds) :])
    return ours, theirs


def _miou(run: Run) -> float:
    return run.metrics["miou"]


def _grouped[Member](
    members: Iterable[Member], key: Callable[[Member], Hashable]
) -> list[list[Member]]:
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return list(groups.values())
