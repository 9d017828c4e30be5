"""Sides that are given or recorded, kept so that no photo gives away one that is scored."""

from collections.abc import Collection, Iterable, Sequence

from segment.core.errors import require
from segment.data.dataset import LEFT_OUT, Entry, Splits, digests_of
from segment.data.findings import Findings
from segment.data.layouts.split_lists import Plan
from segment.data.record import PairDigest, Record
from segment.data.splits.groups import Groups


def planned(
    plan: Plan, entries: dict[str, Entry], trained: Collection[str], findings: Findings
) -> Splits:
    """The given splits, with nothing in validation that a model was `trained` on."""
    splits = {
        split: [entries[name] for name in names if name in entries]
        for split, names in plan.sides().items()
    }
    findings.warn(
        "An earlier model (init_from or teacher) trained on these photos or on copies of them, or "
        "a model labelled them, so they are dropped from validation.",
        (item.name for item in splits["val"] if item.name in trained),
    )
    return splits | {"val": [item for item in splits["val"] if item.name not in trained]}


def as_recorded(pool: list[Entry], groups: Groups, past: Record) -> Splits:
    """The run's own validation photos; in other data, all that the model has not trained on."""
    val = named(pool, past.val)
    if not val or not named(pool, past.train):
        val |= {item.name for item in pool} - groups.copies_of(past.learnt)
    return parted(pool, val)


def parted(pool: Sequence[Entry], names: Collection[str], side: str = "val") -> Splits:
    """Those with the `names` go to `side`, and the others train."""
    return {
        "train": [item for item in pool if item.name not in names],
        side: [item for item in pool if item.name in names],
    }


def named(entries: Iterable[Entry], recorded: Iterable[PairDigest]) -> set[str]:
    """The names of the very photos that were `recorded`."""
    digests = {trace.photo for trace in recorded}
    return {entry.name for entry in entries if entry.photo_digest in digests}


def giveaways(splits: Splits, groups: Groups, findings: Findings) -> set[str]:
    """The training photos that show what a photo for validation or testing does."""
    train = splits["train"]
    training = {item.name for item in train}
    # One list for both is typed on purpose, to see whether the network can learn at all.
    held = [i for i in splits["val"] + splits.get("test", []) if i.name not in training]
    names = training & groups.copies_of(digests_of(held))
    frames = groups.overlapping([item for item in train if item.name not in names], held)
    if 2 * len(frames) <= len(training - names):
        names |= frames
    else:
        findings.warn(
            "Most training photos are frames that overlap one for validation or testing, so the "
            "scores say little about other scenes. Add clips, and give data.val_split=auto."
        )
    require(
        names != training or not training,
        "Every training photo is a copy of one for validation or testing, or in its data.group. "
        "Split anew with data.val_split=auto.",
    )
    findings.warn(
        "These photos are left out of training: each is a copy of one for validation or testing, "
        "overlaps it, or is in its data.group.",
        (item.name for item in train if item.name in names),
    )
    return names


def leaving_out(splits: Splits, names: Collection[str]) -> Splits:
    return splits | parted(splits["train"], names, LEFT_OUT) if names else splits
