"""From what users type to Hydra's override grammar, which rejects many ordinary paths."""

import re
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from segment.core.errors import UserError

PATH_KEYS = frozenset(
    {"checkpoint", "init_from", "input", "output", "resume", "runs", "split", "model.weights"}
    | {f"data.{key}" for key in ("root", "images", "masks", "train_split", "val_split")}
)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quote(override: str, *, sweep: bool = False) -> str:
    """Make a path stand for itself, and let lists and maps hold any names."""
    key, _, value = override.partition("=")
    if key_of(override) in PATH_KEYS and not re.fullmatch(r"""null|'.*'|".*"|.*\$\{.*""", value):
        several = sweep and key_of(override) != "output" and not Path(value).exists()
        paths = value.split(",") if several else [value]
        return f"{key}={','.join(p if p == 'null' else _literal(p) for p in paths)}"
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        try:
            return f"{key}={_literal(yaml.safe_load(value))}" if value else override
        except yaml.YAMLError as error:
            raise UserError(f"Cannot read {override}: check its brackets and quotes.") from error
    return override


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else str(value)
