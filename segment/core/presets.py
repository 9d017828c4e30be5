"""The options in conf/, read without Hydra, and telling them from code that is not ours."""

from collections.abc import Mapping
from typing import Any

import yaml

from segment.core.errors import require_choice
from segment.core.installation import CONF


def preset(group: str, name: str, **context: Any) -> dict[str, Any]:
    """What `group=name` stands for. Its `${a.b}` values are looked up in `context`."""
    require_choice(group, name, sorted(file.stem for file in CONF.glob(f"{group}/*.yaml")))
    own = yaml.safe_load((CONF / group / f"{name}.yaml").read_bytes())
    result: dict[str, Any] = {}
    for parent in own.pop("defaults", ()):
        if parent not in ("_self_", "keys"):  # the latter are a dataclass's defaults
            result = merged(result, preset(group, parent, **context))
    return merged(result, _resolved(own, context))


def model_preset(model: str | Mapping[str, Any]) -> dict[str, Any]:
    """A whole `model` config, from an option's name or from some of its keys."""
    defaults = yaml.safe_load((CONF / "train.yaml").read_bytes())["model"]
    return merged(defaults, preset("model", model) if isinstance(model, str) else model)


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if nested else value
    return result


def outside_code(config: Mapping[str, Any]) -> set[str]:
    """Each `_target_` that no YAML of ours has."""
    # A logger's other arguments can name a server or a program, so ours are those with our keys.
    logger, options = config.get("logger"), CONF.glob("logger/*.yaml")
    is_ours = isinstance(logger, dict) and any(
        logger.keys() <= option.keys() and logger.get("_target_") == option["_target_"]
        for option in (yaml.safe_load(file.read_bytes()) for file in options)
    )
    targets = _targets({**config, "logger": None} if is_ours else config)
    for file in CONF.glob("*/*.yaml") if targets else ():
        if file.parent.name != "logger":
            targets -= _targets(yaml.safe_load(file.read_bytes()))
    return targets


def _targets(node: Any) -> set[str]:
    if isinstance(node, Mapping):
        return _targets(list(node.values())) | {str(node[k]) for k in node.keys() & {"_target_"}}
    return set().union(*map(_targets, node)) if isinstance(node, list | tuple) else set()


def _resolved(node: Any, context: Mapping[str, Any]) -> Any:
    if isinstance(node, dict):
        return {key: _resolved(value, context) for key, value in node.items()}
    if isinstance(node, str) and node.startswith("${"):
        path, node = node[2:-1], context
        for key in path.split("."):
            node = node[key]
    return node
