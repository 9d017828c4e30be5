"""Running a command: compose its config, call it, and turn a mistake into a short message."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from segment.cli.overrides import key_of, quote
from segment.core.errors import UserError, choices
from segment.core.process import show_log, tune_process

_PACKAGE = Path(__file__).parents[1]
# The wheel carries conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


@dataclass(frozen=True)
class Invocation:
    config: dict[str, Any]
    """Resolved, and of plain values only."""
    overrides: tuple[str, ...]
    choices: dict[str, str]
    """The option that each config group took."""

    @classmethod
    def of(cls, config: DictConfig, hydra_config: Any) -> "Invocation":
        keys = [str(key) for key in config if key != "hydra"]
        own = OmegaConf.masked_copy(config, keys)
        plain = OmegaConf.to_container(own, resolve=True, throw_on_missing=True)
        taken = hydra_config.runtime.choices.items()
        return cls(
            cast(dict[str, Any], plain),
            tuple(hydra_config.overrides.task),
            {group: option for group, option in taken if option and "hydra" not in group},
        )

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

    def layered(self, group: str, stored: dict[str, Any]) -> dict[str, Any]:
        """`stored` settings under the `group.*` keys that were typed; `group=` replaces them."""
        if self.typed(group):
            return dict(self.config[group])
        keys = [key.split(".") for key in map(key_of, self.overrides)]
        return stored | {key[1]: self.config[group][key[1]] for key in keys if key[0] == group}


def compose(
    command: str, overrides: Iterable[str], config_dir: Path | str | None = None
) -> Invocation:
    """The config that `python -m segment.COMMAND OVERRIDES` would get."""
    quoted = [quote(override) for override in overrides]
    folders = [f"file://{Path(config_dir).resolve()}"] if config_dir else []
    show_log()
    with _explained(command, quoted):
        config = _compose(command, [*quoted, f"hydra.searchpath={folders}"])
        return Invocation.of(config, config.hydra)


def run(command: str, task: Callable[[Invocation], Any]) -> None:
    """Be `python -m segment.COMMAND`."""

    def job(config: DictConfig) -> Any:
        show_log()
        with exit_on_mistake(), _explained(command, []):  # or Hydra adds a banner of its own
            return task(Invocation.of(config, HydraConfig.get()))

    tune_process()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves errors to us
    with exit_on_mistake():
        sweep = is_sweep(sys.argv)
        sys.argv[1:] = [quote(a, sweep=sweep) if is_override(a) else a for a in sys.argv[1:]]
        with _explained(command, list(filter(is_override, sys.argv[1:]))):
            hydra.main(str(CONF), command, version_base="1.3")(job)()


def is_sweep(arguments: Iterable[str]) -> bool:
    return not {"-m", "--multirun", "hydra.mode=MULTIRUN"}.isdisjoint(arguments)


@contextmanager
def exit_on_mistake() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as under `| head`
        sys.exit(141)


def is_override(argument: str) -> bool:
    return re.match(r"[+~]*\w[\w./@-]*=", argument) is not None


def _compose(command: str, overrides: list[str]) -> DictConfig:
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return hydra.compose(command, overrides, return_hydra_config=True)


@contextmanager
def _explained(command: str, overrides: list[str]) -> Iterator[None]:
    """Put Hydra's complaints in the user's terms."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"Give {error.full_key}=. See --help.") from error
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        hint = choices(name, error.options or [])
        raise UserError(f"{group}={name} is not valid. {hint}") from error
    except (HydraException, OmegaConfBaseException) as error:
        if unknown := re.match(r"Could not override '(.+?)'", str(error)):
            raise UserError(_unknown_key(command, unknown[1], overrides)) from error
        raise UserError(str(error).strip() or str(error.__cause__)) from error


def _unknown_key(command: str, key: str, overrides: list[str]) -> str:
    picked = [o for o in overrides if (CONF / f"{o.lstrip('+').replace('=', '/')}.yaml").exists()]
    node: Any = OmegaConf.to_container(_compose(command, [o for o in picked if key_of(o) != key]))
    prefix = ""
    for part in key.split("."):
        if not isinstance(node.get(part), dict):
            break
        node, prefix = node[part], f"{prefix}{part}."
    valid = [prefix + name for name in node if name not in ("_target_", "hydra")]
    return f"There is no key {key}. {choices(key, valid)}"
