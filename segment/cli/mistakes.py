"""Turning a mistake, also one that Hydra finds, into a short message in the user's terms."""

import re
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from segment.core.errors import UserError, choices


@contextmanager
def exit_on_mistake() -> Generator[None]:
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as under `| head`
        sys.exit(141)


@contextmanager
def explained(keys: Callable[[str], list[str]] = lambda _: []) -> Generator[None]:
    """`keys` gives the dotted keys that could have stood in place of an unknown one."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"Give {error.full_key}=. See --help.") from error
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        raise UserError(_unknown_option(group, name, error.options or ())) from error
    except (HydraException, OmegaConfBaseException) as error:
        if unknown := re.match(r"Could not override '(.+?)'", str(error)):
            raise UserError(_unknown_key(unknown[1], keys(unknown[1]))) from error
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
