"""Composing a command's config with Hydra, and launching a task on it."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from segment.cli.arguments import Arguments
from segment.cli.mistakes import exit_on_mistake, explained
from segment.cli.overrides import key_of, quote
from segment.cli.schema import register
from segment.core.configs import dotted
from segment.core.installation import CONF
from segment.core.presets import outside_code
from segment.core.process import exit_quickly, tune_process
from segment.core.progress import showing_log


@dataclass(frozen=True)
class Invocation:
    config: dict[str, Any]
    """Resolved, and of plain values only."""
    overrides: tuple[str, ...]
    choices: dict[str, str]
    """The option that each config group took."""

    @classmethod
    def of(cls, config: DictConfig, hydra_config: Any) -> Self:
        choices = {group: option for group, option in _choices(hydra_config).items() if option}
        return cls(_plain(config, required=True), tuple(hydra_config.overrides.task), choices)

    def value(self, key: str) -> Any:
        """What a dotted key, or a config group, is set to."""
        if key in self.choices:
            return self.choices[key]
        node: Any = self.config
        for part in key.split("."):
            node = node.get(part) if isinstance(node, dict) else node
        return node

    def typed(self, key: str) -> bool:
        return key in map(key_of, self.overrides)

    def typed_keys(self, group: str) -> dict[str, Any]:
        """The `group.*` keys that were typed, or under `group=` all of them."""
        if self.typed(group):
            return dict(self.config[group])
        keys = [key.split(".") for key in map(key_of, self.overrides)]
        return {key[1]: self.config[group][key[1]] for key in keys if key[0] == group}


def compose(
    command: str, overrides: Iterable[str], config_dir: Path | str | None = None
) -> Invocation:
    """The config that `python -m segment.COMMAND OVERRIDES` would get."""
    quoted = [quote(override) for override in overrides]
    with explained(partial(_keys, command, config_dir, quoted)):
        config = _compose(command, quoted, config_dir)
        return Invocation.of(config, config.hydra)


def launch(command: str, task: Callable[[Invocation], Any], arguments: Arguments) -> None:
    """Let Hydra call `task`: once, or for each trial of a sweep."""

    def job(config: DictConfig) -> Any:
        with showing_log(), exit_on_mistake(), explained():  # or Hydra adds a banner of its own
            invocation = Invocation.of(config, HydraConfig.get())
            if not (invocation.config.get("trust") or outside_code(invocation.config)):
                exit_quickly()  # others' code may need the collector to close its files
            return task(invocation)

    tune_process()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves errors to us
    with exit_on_mistake():
        quoted = [quote(override, sweep=arguments.sweep) for override in arguments.overrides]
        with explained(partial(_keys, command, arguments.config_dir, quoted)):
            if arguments.help:
                print(_help(command, quoted, arguments.config_dir))
            else:
                sys.argv[1:] = [*quoted, *arguments.flags]
                hydra.main(str(CONF), register(command))(job)()


def _compose(command: str, overrides: list[str], config_dir: Path | str | None) -> DictConfig:
    folders = [f"file://{Path(config_dir).resolve()}"] if config_dir else []
    with hydra.initialize_config_dir(str(CONF)):
        searching = f"hydra.searchpath={folders}"
        return hydra.compose(register(command), [*overrides, searching], return_hydra_config=True)


def _keys(
    command: str, config_dir: Path | str | None, overrides: list[str], unknown: str
) -> list[str]:
    """The keys that there are under the config groups' options among `overrides`."""
    others = [override for override in overrides if key_of(override) != unknown]
    config = _compose(command, _options_among(others, config_dir), config_dir)
    return [key for key, _ in dotted(_plain(config, required=False))]


def _help(command: str, overrides: list[str], config_dir: Path | None) -> str:
    from segment.cli.help import help_text

    config = _compose(command, _options_among(overrides, config_dir), config_dir)
    folders = [CONF, *filter(None, [config_dir])]
    return help_text(command, _plain(config, required=False), _choices(config.hydra), folders)


def _options_among(overrides: list[str], config_dir: Path | str | None) -> list[str]:
    files = {o: f"{o.lstrip('+').replace('=', '/')}.yaml" for o in overrides}
    folders = [CONF, Path(config_dir or CONF)]
    return [o for o, file in files.items() if any((folder / file).exists() for folder in folders)]


def _plain(config: DictConfig, *, required: bool) -> dict[str, Any]:
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    plain = OmegaConf.to_container(own, resolve=True, throw_on_missing=required)
    return cast(dict[str, Any], plain)


def _choices(hydra_config: Any) -> dict[str, str]:
    taken = reversed(list(hydra_config.runtime.choices.items()))
    return {group: option for group, option in taken if "hydra" not in group}
