"""What an installed copy has: the folders that ship with it, and its extras."""

import platform
import shlex
from functools import cache
from importlib.metadata import requires, version
from importlib.util import find_spec
from pathlib import Path

from segment.core.errors import UserError

_PACKAGE = Path(__file__).parents[1]
# The wheel carries these inside the package; a checkout has them beside.
_HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent
CONF, DOCS = _HOME / "conf", _HOME / "docs"


def require_extra(extra: str, module: str, user: str) -> None:
    """Refuse `user`, a feature, unless the `module` that the `extra` brings is there."""
    if not find_spec(module):
        listed = (line.partition(";") for line in requires("segment") or ())
        packages = [package.strip() for package, _, marker in listed if f"'{extra}'" in marker]
        raise UserError(f"{user} needs the {extra} extra: pip install {shlex.join(packages)}")


@cache
def versions() -> dict[str, str]:
    packages = ("segment", "torch", "torchvision", "timm", "lightning", "albumentations")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}
