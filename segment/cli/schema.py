"""Hydra's configs, made from the keys that the commands' functions and the settings declare."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

from hydra.core.config_store import ConfigStore

from segment.core.keys import defaults_of, keys_of
from segment.data.settings import AugmentSettings, Loading, Settings, data_defaults

COMMANDS = (
    *("check", "train", "evaluate", "predict", "export"),
    *("suggest", "compare", "split", "augment"),
)
GROUP_KEYS: dict[str, list[Any]] = {"data": [Settings, Loading], "augment": [AugmentSettings]}


def function_of(command: str) -> Callable[..., Any]:
    return getattr(import_module(f"segment.{command}"), command)


@cache
def register(command: str) -> str:
    """Gives the name of the command's config. That of `train` is a file, which takes in ours."""
    store, function = partial(ConfigStore.instance().store, replace=True), function_of(command)
    store("keys", data_defaults(), "data")
    store("keys", defaults_of(AugmentSettings), "augment")
    groups = [{key.name: key.option} for key in keys_of(function) if key.option]
    store(f"{command}_keys", {"defaults": ["command", "_self_", *groups]} | defaults_of(function))
    return command if command == "train" else f"{command}_keys"
