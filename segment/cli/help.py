"""`--help`: each key's value, beside the help that its declaration or its YAML gives."""

import re
from collections.abc import Iterator, Mapping, Sequence
from inspect import getdoc
from itertools import product
from pathlib import Path
from typing import Any

from tabulate import tabulate

from segment.cli.overrides import as_typed
from segment.cli.schema import COMMANDS, GROUP_KEYS, function_of
from segment.core.configs import dotted
from segment.core.installation import CONF, DOCS
from segment.core.keys import keys_of

_KEY_LINE = re.compile(r"( *)(\w+):[^#]*(?:# (.*))?")
_LONGEST_VALUE = 24
_FOOTER = f"""Beside an option such as data=voc, --help shows that option's keys. --cfg job prints
the whole config, and --config-dir DIR adds options of your own.
The manual is in {DOCS}"""


def overview() -> str:
    rows = [(f"python -m segment.{name}", _header(name).partition("\n")[0]) for name in COMMANDS]
    return f"{tabulate(rows, tablefmt='plain')}\n\nEach has --help. The manual is in {DOCS}"


def help_text(
    command: str, config: Mapping[str, Any], taken: Mapping[str, str], folders: Sequence[Path]
) -> str:
    """`taken` is the option of each config group, and `folders` hold the groups."""
    groups = [group for group in taken if group != "data" or "checkpoint" not in config]
    meanings = _meanings(command, taken, folders)
    sections: dict[str, list[tuple[str, str]]] = {group: [] for group in ("", *groups)}
    declared = [key.name for key in keys_of(function_of(command))]
    for key, value in sorted(dotted(config), key=lambda entry: entry[0] not in declared):
        group = key.partition(".")[0] if key.partition(".")[0] in taken else ""
        if group in sections and key != group and not key.endswith("_target_"):
            sections[group].append((f"{key}={_shown(value)}", meanings.get(key, "")))
    parts = [_header(command)]
    for group, rows in sections.items():
        title = _options(group, taken[group], folders) if group else "Keys, with their defaults:"
        lines = (f"  {key:36} {meaning}".rstrip() for key, meaning in rows)
        parts.append("\n".join([title, *lines]))
    return "\n\n".join([*parts, _FOOTER])


def _header(command: str) -> str:
    return (getdoc(function_of(command)) or "").replace("\npython -m", "\n  python -m")


def _options(group: str, taken: str | None, folders: Sequence[Path]) -> str:
    names = sorted({file.stem for folder in folders for file in folder.glob(f"{group}/*.yaml")})
    others = ", ".join(name for name in names if name != taken)
    return f"{group}={taken or 'null'} (or {others})"


def _shown(value: Any) -> str:
    text = "(required)" if value == "???" else as_typed(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def _meanings(command: str, taken: Mapping[str, str], folders: Sequence[Path]) -> dict[str, str]:
    """The command's own comment stands, then the option's, then that of another option."""
    files = [
        (f"{group}.", file)
        for group, folder in product(taken, folders)
        for file in sorted(folder.glob(f"{group}/*.yaml"))
    ]
    own = [(prefix, file) for prefix, file in files if file.stem == taken[prefix[:-1]]]
    roots = [("", file) for file in CONF.glob(f"{command}.yaml")]
    declared = [("", function_of(command))]
    declared += [(f"{group}.", each) for group in GROUP_KEYS for each in GROUP_KEYS[group]]
    return {
        prefix + key: comment
        for prefix, file in (*files, *own, *roots)
        for key, comment in _comments(file)
    } | {prefix + key.name: key.help for prefix, target in declared for key in keys_of(target)}


def _comments(file: Path) -> Iterator[tuple[str, str]]:
    path: dict[int, str] = {}
    for line in file.read_text("utf-8").splitlines():
        if found := _KEY_LINE.fullmatch(line):
            depth = len(found[1])
            path = {level: key for level, key in path.items() if level < depth} | {depth: found[2]}
            if found[3]:
                yield ".".join(path.values()), found[3]
