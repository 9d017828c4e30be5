"""From what users type to Hydra's override grammar, which rejects many ordinary paths."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from math import inf
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from segment.core.errors import UserError

PATH_KEYS = (
    *("checkpoint", "init_from", "teacher", "resume", "runs", "weights", "model.weights"),
    *("input", "output", "split", "data.root", "data.images", "data.masks", "data.unlabelled"),
    *("data.train_split", "data.val_split"),
)
_HYDRA_SYNTAX = r"""null|'.*'|".*"|.*\$\{.*|choice\(.*\)"""
REQUIRED_GROUPS = ("model", "data", "optimizer", "scheduler", "loss", "augment", "precision")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quote(override: str, *, sweep: bool = False) -> str:
    """Make a path stand for itself, and let lists and maps hold any names."""
    key, has_value, value = override.partition("=")
    if not has_value:  # as in ~key
        return override
    if key_of(override) in PATH_KEYS and not re.fullmatch(_HYDRA_SYNTAX, value):
        if re.fullmatch(r"\[.*\]", value) and not Path(value).exists():
            lists = (
                [path.strip(" '\"") for path in one.split(",")] for one in value[1:-1].split("],[")
            )
            return f"{key}={','.join(map(literal, lists))}"
        several = sweep and key_of(override) != "output" and not Path(value).exists()
        paths = value.split(",") if several else [value]
        return f"{key}={','.join(p if p == 'null' else literal(p) for p in paths)}"
    if key in REQUIRED_GROUPS and re.fullmatch(r"[\d.]+|null|true|false", value):
        return f"{key}={literal(value)}"  # as a name, for which Hydra lists the valid ones
    if _parses(override):
        return override
    # Hydra takes any name once it is quoted. The keys of a map it takes only bare, so a map with
    # other keys goes as text, for a resolver to read.
    try:
        spaced = re.sub(r":(?=\S)", ": ", value) if value[:1] == "{" else value
        plain = _typed(yaml.load(spaced, yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise UserError(f"Cannot read {override}: check its brackets and quotes.") from error
    if _parses(quoted := f"{key}={literal(plain)}"):
        return quoted
    text = yaml.safe_dump(plain, default_flow_style=True, allow_unicode=True, width=inf).strip()
    resolver = "${oc.create:" + QuotedString(text, Quote.double).with_quotes() + "}"
    return f"{key}={literal(resolver)}"


def overrides_for(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """What one would type for plain Python values."""
    for key, value in values.items():
        if isinstance(value, Mapping) and not prefix and key != "callbacks":
            yield from overrides_for(value, f"{key}.")
        else:
            plain = json.loads(json.dumps(value, default=os.fspath))
            yield f"{prefix}{key}={literal(plain)}"


def _typed(text: Any) -> Any:
    """As Hydra types a word. By YAML's own rules a class called `no` would be False."""
    if isinstance(text, list):
        return list(map(_typed, text))
    if isinstance(text, dict):
        return {_typed(key): _typed(item) for key, item in text.items()}
    if text is None or not re.fullmatch(r"[\w.+-]+", text, re.ASCII):
        return text
    return OverridesParser.create().parse_override(f"key={text}").value()


def _parses(override: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        return False
    return True


def literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else str(value).lower()


def as_typed(value: Any) -> str:
    """`literal` for a message, without the quotes that `quote` would put back."""
    return literal(value).replace("'", "")
