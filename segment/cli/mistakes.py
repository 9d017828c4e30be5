"""Turning a mistake, also one that Hydra finds, into a short message in the user's terms."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from segment.cli.overrides import key_of
from segment.core.errors import UserError, choices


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


@contextmanager
def explained(overrides: list[str], keys: Callable[[list[str]], list[str]]) -> Iterator[None]:
    """`keys` gives the dotted keys that are valid under some overrides."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"Give {error.full_key}=. See --help.") from error
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        raise UserError(_unknown_option(group, name, error.options or ())) from error
    except (HydraException, OmegaConfBaseException) as error:
        if unknown := re.match(r"Could not override '(.+?)'", str(error)):
            valid = keys([override for override in overrides if key_of(override) != unknown[1]])
            raise UserError(_unknown_key(unknown[1], valid)) from error
        raise UserError(str(error).strip() or str(error.__cause__)) from error


def _unknown_option(group: str, name: str, options: Sequence[str]) -> str:
    if group == "data" and Path(name).is_dir():
        return f"data={name} is not valid. For that folder, give data=folder data.root={name}."
    own = "An option of your own needs --config-dir DIR."
    return f"{group}={name} is not valid. {choices(name, options)} {own}"


def _unknown_key(key: str, keys: list[str]) -> str:
    name = key.rpartition(".")[2]
    if elsewhere := [k for k in keys if k.endswith(f".{name}") and ".recipe." not in k]:
        return f"There is no key {key}. Did you mean {' or '.join(elsewhere)}?"
    prefix = ""
    for part in key.split("."):
        if not any(known.startswith(f"{prefix}{part}.") for known in keys):
            break
        prefix += f"{part}."
    inner = (known.removeprefix(prefix) for known in keys if known.startswith(prefix))
    valid = dict.fromkeys(prefix + rest.partition(".")[0] for rest in inner if rest != "_target_")
    return f"There is no key {key}. {choices(key, valid)}"
