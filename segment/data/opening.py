"""From the `data` config to a Dataset, by way of the audit."""

import json
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from segment.core.bands import Bands
from segment.core.card import ModelCard
from segment.core.errors import require
from segment.core.labels import VOID
from segment.data.audit.contents import Contents
from segment.data.audit.history import changes_since, in_labels
from segment.data.audit.review import review
from segment.data.dataset import LEFT_OUT, Dataset, Decoder, Entry, digests_of
from segment.data.findings import Findings
from segment.data.joining import Decoded, joined
from segment.data.location import each_set, locate
from segment.data.record import PairDigest, Record
from segment.data.settings import Settings
from segment.data.splits.groups import Groups
from segment.data.splits.splitting import split_items

log = logging.getLogger(__name__)

type Earlier = ModelCard | Sequence[ModelCard] | None
type Splits = dict[str, list[Entry]]

_SPLIT_KEYS = ("train_split", "val_split", "val_ratio", "split_seed", "folds", "fold", "group")
_SOURCE_KEYS = ("images", "masks", "download", "count", "image_size")
_ENCODING_KEYS = ("encoding", "ignore_index", "colours")


@dataclass(frozen=True)
class Audit:
    settings: Settings
    findings: Findings
    dataset: Dataset | None
    """What can be read despite the errors, if anything."""

    def accept(self, *, quietly: bool = False) -> Dataset:
        """Say how the data is read and what is doubtful, and refuse it if it has errors."""
        if not quietly:
            self._log()
        self.findings.raise_errors()
        assert self.dataset
        return self.dataset

    def _log(self) -> None:
        if self.dataset:
            sizes = ", ".join(f"{len(items)} {name}" for name, items in self.dataset.splits.items())
            classes, bands = len(self.dataset.labels), self.dataset.bands
            log.info("Data: %s pairs and %d classes in %s", sizes, classes, self.settings.root)
            log.info("Mask encoding: %s", self.dataset.decoder.encoding)
            if bands != Bands():
                log.info("Bands: %s", bands)
        self.findings.log_warnings()


def open_dataset(settings: Mapping[str, Any], *, earlier: Earlier = None) -> Dataset:
    """Data to train on. Nothing that an `earlier` model has learnt from is validated on."""
    return audit(settings, earlier=earlier).accept()


def audit(config: Mapping[str, Any], *, earlier: Earlier = None) -> Audit:
    config = locate(config)
    sets, findings = list(map(Settings.of, each_set(config))), Findings()
    settings, cards = sets[0], [earlier] if isinstance(earlier, ModelCard) else earlier or []
    pasts = [Record.from_json(card.data) for card in cards]
    ancestors = tuple(dict.fromkeys(t for past in pasts for t in past.ancestors + past.train))
    dataset = None
    with findings.collecting():
        contents, decoder, entries = joined([_decoded(Contents.read(s, findings)) for s in sets])
        groups = Groups(entries.values(), settings)
        if settings.group and entries and not groups.finds_pattern():
            example = next(iter(entries.values())).pair.photo
            findings.error(f"data.group={settings.group} is found in no path, such as {example}.")
        trained = groups.copies_of(ancestors) | _predicted(entries.values(), findings)
        splits = _planned(contents, entries, trained)
        if contents.plan.val is None and (len(splits["train"]) > 1 or not findings.errors):
            validated = groups.copies_of([trace for past in pasts for trace in past.val])
            splits |= _automatic(splits["train"], groups, settings, trained, validated)
        splits = _leaving_out(splits, _giveaways(splits, groups, findings))
        bands, sparse = contents.bands(splits["train"]), contents.is_sparse
        dataset = Dataset(splits, bands, entries, decoder, settings, config, ancestors, sparse)
        if not findings.errors:
            _require_trainable(dataset)
        review(dataset, findings)
    return Audit(settings, findings, dataset)


def _decoded(contents: Contents) -> Decoded:
    encoding = contents.choose_encoding()
    decoder = Decoder(encoding, contents.map_classes(encoding))
    return Decoded(contents, decoder, contents.entries(decoder))


def _predicted(entries: Iterable[Entry], findings: Findings) -> set[str]:
    names = [entry.name for entry in entries if entry.info.predicted]
    findings.warn("These labels are predictions that nobody changed, so they only train.", names)
    return set(names)


def reopen_dataset(
    card: ModelCard, settings: Mapping[str, Any], *, trust: bool = False
) -> tuple[Dataset, list[str]]:
    """The data in the card's labels, and sentences on what changed since it was trained on."""
    past = Record.from_json(card.data)
    settings = _harmless(settings, past, trust)
    if all(settings.get(key) == past.settings.get(key) for key in _SOURCE_KEYS):
        settings = {**settings, "root": settings.get("root") or past.settings.get("root")}
    config = locate(settings)
    current, findings = Settings.of(each_set(config)[0]), Findings()
    dataset, changes = None, list[str]()
    with findings.collecting():
        dataset, changes = _reopen(card, past, config, findings)
    return Audit(current, findings, dataset).accept(), changes


def _harmless(settings: Mapping[str, Any], past: Record, trust: bool) -> Mapping[str, Any]:
    """A model file may come from anyone: unasked, it runs no code and starts no download."""
    require(
        trust or not settings.get("layout"),
        f"The data is read by outside code, {settings.get('layout')}. "
        "If you trust it, give trust=true.",
    )
    # Our records never hold a download, so any other comes from the user's own config.
    return {**settings, "download": None} if "download" in past.settings else settings


def _reopen(
    card: ModelCard, past: Record, config: dict[str, Any], findings: Findings
) -> tuple[Dataset, list[str]]:
    def unchanged(keys: Sequence[str]) -> bool:
        return all(
            json.dumps(config.get(key)) == json.dumps(past.settings.get(key)) for key in keys
        )

    settings, *others = map(Settings.of, each_set(config))
    same_split = unchanged(_SPLIT_KEYS) and bool(past.val)
    contents = Contents.read(_without_lost_lists(settings) if same_split else settings, findings)
    known = {trace.mask for trace in past.train + past.val}
    used = [info for pair, info in contents.surveyed if pair.name in contents.in_use]
    same_masks = bool(used) and all(info.mask_digest in known for info in used)
    if past.encoding and same_masks and unchanged(_ENCODING_KEYS):
        encoding = past.encoding
    else:
        encoding = contents.choose_encoding()
    present = {encoding.id_of(shade) for _, info in contents.surveyed for shade in info.shades}
    classes, changes = in_labels(
        contents.map_classes(encoding),
        card.labels,
        {number for number in present if number is not None},
        same_masks=same_masks and encoding == past.encoding and encoding.kind != "colours",
    )
    changes = [] if others else changes  # the other sets have classes of their own
    if past.encoding and encoding != past.encoding:
        changes.append(f"The masks are now read as {encoding}, and were as {past.encoding}.")
    decoder = Decoder(encoding, classes)
    parts = [_decoded(Contents.read(other, findings)) for other in others]
    contents, decoder, entries = joined(
        [Decoded(contents, decoder, contents.entries(decoder)), *parts], card.labels
    )
    groups = Groups(entries.values(), settings)
    inherited = groups.copies_of(past.ancestors) - _named(entries.values(), past.val)
    inherited |= _predicted(entries.values(), findings)
    splits = _planned(contents, entries, inherited)
    if contents.plan.val is None and (same_split or not past.train):
        splits |= _as_recorded(splits["train"], groups, past)
    elif contents.plan.val is None:
        splits |= _automatic(splits["train"], groups, settings, inherited)
    splits = _leaving_out(splits, _named(splits["train"], past.left_out))
    if past.settings and not unchanged(("map", "keep", "binary")):
        changes.append("data.map, data.keep or data.binary changed, and with them the masks.")
    changes += changes_since(past, splits["train"], splits["val"])
    training = {item.photo_digest for item in splits["train"]}
    ancestors = past.ancestors + tuple(t for t in past.train if t.photo not in training)
    bands, sparse = card.preprocessing.bands, contents.is_sparse
    contents.require_bands(bands)
    ends = {key: getattr(settings, key) for key in ("black", "white")}
    if any(end not in ("auto", past.settings.get(key)) for key, end in ends.items()):
        own = contents.bands(list(entries.values()))
        bands = replace(bands, black=own.black, white=own.white)
    return Dataset(splits, bands, entries, decoder, settings, config, ancestors, sparse), changes


def _without_lost_lists(settings: Settings) -> Settings:
    """The record knows the split by its photos, so a list file elsewhere may have gone."""
    lists = [settings.root / name for name in (settings.train_split, settings.val_split) if name]
    lost = any(not file.is_relative_to(settings.root) and not file.exists() for file in lists)
    return replace(settings, train_split=None, val_split="auto") if lost else settings


def _planned(contents: Contents, entries: dict[str, Entry], trained: Collection[str]) -> Splits:
    plan = contents.plan
    splits = {
        split: [entries[name] for name in names if name in entries]
        for split, names in {"train": plan.train, "val": plan.val or [], **plan.others}.items()
    }
    contents.findings.warn(
        "An earlier model (init_from or teacher) trained on these photos or on copies of them, or "
        "a model labelled them, so they are dropped from validation.",
        (item.name for item in splits["val"] if item.name in trained),
    )
    return splits | {"val": [item for item in splits["val"] if item.name not in trained]}


def _automatic(
    pool: list[Entry],
    groups: Groups,
    settings: Settings,
    trained: Collection[str],
    validated: Collection[str] = (),
) -> Splits:
    require(pool, "No pair is left to train on. Check data.train_split and data.keep.")
    train, val = split_items(pool, groups, settings, trained, validated)
    return {"train": train, "val": val}


def _as_recorded(pool: list[Entry], groups: Groups, past: Record) -> Splits:
    """The run's own validation photos; in other data, all that the model has not trained on."""
    val = _named(pool, past.val)
    if not val or not _named(pool, past.train):
        val |= {item.name for item in pool} - groups.copies_of(past.train + past.ancestors)
    return {
        "train": [item for item in pool if item.name not in val],
        "val": [item for item in pool if item.name in val],
    }


def _named(entries: Iterable[Entry], recorded: Iterable[PairDigest]) -> set[str]:
    """The names of the very photos that were `recorded`."""
    digests = {trace.photo for trace in recorded}
    return {entry.name for entry in entries if entry.photo_digest in digests}


def _giveaways(splits: Splits, groups: Groups, findings: Findings) -> set[str]:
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


def _leaving_out(splits: Splits, names: Collection[str]) -> Splits:
    if not names:
        return splits
    train = splits["train"]
    return splits | {
        "train": [item for item in train if item.name not in names],
        LEFT_OUT: [item for item in train if item.name in names],
    }


def _require_trainable(dataset: Dataset) -> None:
    require(dataset.splits["train"], "No pair is left to train on. Check data.train_split.")
    require(
        dataset.splits["val"],
        "No pair is left to validate on. Add photos that the model of init_from has not trained on."
        if dataset.ancestors
        else "No pair is left to validate on. Correct some of the predictions by hand."
        if any(entry.info.predicted for entry in dataset.entries.values())
        else "No pair is left to validate on. Check data.val_split, or give data.val_split=auto.",
    )
    shown = {index for item in dataset.entries.values() for index in item.classes} - {VOID}
    require(
        len(shown) > 1,
        f"The masks show only {len(shown)} class, read as {dataset.decoder.encoding}. "
        "Check data.ignore_index, data.map and data.encoding.",
    )
