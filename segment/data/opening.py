"""From the `data` config to a Dataset, by way of the audit."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from segment.core.bands import Bands
from segment.core.card import ModelCard
from segment.core.errors import require
from segment.core.images import is_image
from segment.core.labels import VOID
from segment.data.audit.bands import choose_bands, require_bands
from segment.data.audit.contents import Contents
from segment.data.audit.history import changes_since, in_labels
from segment.data.audit.joining import joined
from segment.data.audit.review import review
from segment.data.dataset import Dataset, Entry
from segment.data.decoding.classes import Decoder
from segment.data.findings import Findings
from segment.data.location import each_set, locate
from segment.data.record import Record
from segment.data.settings import Settings
from segment.data.splits.groups import Groups
from segment.data.splits.sides import as_recorded, giveaways, leaving_out, named, planned
from segment.data.splits.splitting import split_items

log = logging.getLogger(__name__)

type Earlier = ModelCard | Sequence[ModelCard] | None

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
        if dataset := self.dataset:
            sizes = ", ".join(f"{len(items)} {name}" for name, items in dataset.sides.items())
            classes, bands = len(dataset.labels), dataset.bands
            unit = "blocks" if dataset.is_scene else "pairs"
            log.info("Data: %s %s and %d classes in %s", sizes, unit, classes, self.settings.root)
            if any(is_image(str(entry.pair.mask)) for entry in dataset.entries.values()):
                log.info("Mask encoding: %s", dataset.decoder.encoding)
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
    ancestors = tuple(dict.fromkeys(t for past in pasts for t in past.learnt))
    dataset = None
    with findings.collecting():
        contents, decoder, entries = joined([Contents.read(s, findings).decoded() for s in sets])
        groups = Groups(entries.values(), settings)
        if settings.group and entries and not groups.finds_pattern():
            example = next(iter(entries.values())).pair.photo
            findings.error(f"data.group={settings.group} is found in no path, such as {example}.")
        trained = groups.copies_of(ancestors) | _predicted(entries.values(), findings)
        splits = planned(contents.plan, entries, trained, findings)
        if contents.plan.val is None and (len(splits["train"]) > 1 or not findings.errors):
            validated = groups.copies_of([trace for past in pasts for trace in past.val])
            splits |= split_items(splits["train"], groups, settings, trained, validated)
        splits = leaving_out(splits, giveaways(splits, groups, findings))
        bands, sparse = choose_bands(contents, splits["train"]), contents.is_sparse
        dataset = Dataset(splits, bands, entries, decoder, settings, config, ancestors, sparse)
        if not findings.errors:
            _require_trainable(dataset)
        review(dataset, findings)
    return Audit(settings, findings, dataset)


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
    if unchanged(("map",)):  # the model's own map may name classes of sets that are not here
        classes = replace(classes, strangers=())
    changes = [] if others else changes  # the other sets have classes of their own
    if past.encoding and encoding != past.encoding:
        changes.append(f"The masks are now read as {encoding}, and were as {past.encoding}.")
    parts = [Contents.read(other, findings).decoded() for other in others]
    contents, decoder, entries = joined(
        [contents.decoded(Decoder(encoding, classes)), *parts], card.labels
    )
    groups = Groups(entries.values(), settings)
    inherited = groups.copies_of(past.ancestors) - named(entries.values(), past.val)
    inherited |= _predicted(entries.values(), findings)
    splits = planned(contents.plan, entries, inherited, findings)
    if contents.plan.val is None and (same_split or not past.train):
        splits |= as_recorded(splits["train"], groups, past)
    elif contents.plan.val is None:
        splits |= split_items(splits["train"], groups, settings, inherited)
    splits = leaving_out(splits, named(splits["train"], past.left_out))
    if past.settings and not unchanged(("map", "keep", "binary")):
        changes.append("data.map, data.keep or data.binary changed, and with them the masks.")
    changes += changes_since(past, splits["train"], splits["val"])
    training = {item.photo_digest for item in splits["train"]}
    ancestors = past.ancestors + tuple(t for t in past.train if t.photo not in training)
    bands, sparse = card.preprocessing.bands, contents.is_sparse
    require_bands(contents, bands)
    ends = {key: getattr(settings, key) for key in ("black", "white")}
    if any(end not in ("auto", past.settings.get(key)) for key, end in ends.items()):
        own = choose_bands(contents, list(entries.values()))
        bands = replace(bands, black=own.black, white=own.white)
    return Dataset(splits, bands, entries, decoder, settings, config, ancestors, sparse), changes


def _without_lost_lists(settings: Settings) -> Settings:
    """The record knows the split by its photos, so a list file elsewhere may have gone."""
    lists = [settings.root / name for name in (settings.train_split, settings.val_split) if name]
    lost = any(not file.is_relative_to(settings.root) and not file.exists() for file in lists)
    return replace(settings, train_split=None, val_split="auto") if lost else settings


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
