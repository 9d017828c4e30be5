"""Telling whether a config names code that is not ours."""

from collections.abc import Mapping
from typing import Any

import yaml

from segment.core.installation import CONF


def outside_code(config: Mapping[str, Any]) -> set[str]:
    """Each `_target_` that no YAML of ours has."""
    targets = _targets(config)
    for file in CONF.glob("*/*.yaml") if targets else ():
        targets -= _targets(yaml.safe_load(file.read_bytes()))
    return targets


def _targets(node: Any) -> set[str]:
    if not isinstance(node, dict):
        return set()
    own = {str(node["_target_"])} if "_target_" in node else set()
    return own.union(*map(_targets, node.values()))
