"""Filling a network with pretrained or earlier weights. Nothing here ever falls back to random."""

import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from segment.core.errors import UserError, require
from segment.core.excerpts import some
from segment.core.labels import Labels
from segment.models.segmenter import Segmenter

log = logging.getLogger(__name__)

type State = Mapping[str, Tensor]
type Described = tuple[State, Mapping[str, Any]]
"""Weights, and what their source says of their input, such as `mean` and `std`."""

HUB_WEIGHTS, HUB_CONFIG = "model.safetensors", "config.json"


def load_pretrained(model: Segmenter, weights: str) -> None:
    """Fill the backbone or, from whole-network weights, all that fits. Normalise as they ask."""
    network = model.network
    named: dict[str, Any] = getattr(network, "named_weights", dict)()
    remedy = (
        f"model.weights takes {''.join(f'{name}, ' for name in named)}a Hugging Face id such as "
        "timm/resnet50.a1_in1k, a local state dict, or null for a random start.\n"
        "model=mobilenet_segnet needs no download."
    )
    source = named.get(weights, weights)
    weights = source if isinstance(source, str) else weights
    try:
        state, config = _fetch(source)
    except Exception as error:  # each source has errors of its own
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"Cannot get model.weights={weights}: {cause}\n{remedy}") from error
    backbone = getattr(network, "backbone", network)
    target = max((backbone, network), key=lambda module: len(_fitting(module, state)))
    fitting = _fitting(target, state)
    own = target.state_dict(keep_vars=True)
    filled = {id(own[key]) for key in fitting}
    missing = _unfilled(backbone, filled)
    require(
        not missing,
        f"model.weights={weights} does not fit this network: it has nothing for {len(missing)} "
        f"layers of the backbone ({some(missing, 8)}).\n{remedy}",
    )
    target.load_state_dict(fitting, strict=False)
    for key, buffer in ("mean", model.mean), ("std", model.std):
        if key in config:
            buffer.copy_(255 * torch.tensor(config[key]))
    fresh = _unfilled(network, filled) if target is network else []  # a backbone's head always is
    log.info("Loaded %s.%s", weights, f" Starting fresh: {some(fresh)}." * bool(fresh))


def load_earlier(model: nn.Module, labels: Labels, state: State, earlier: Labels) -> None:
    """Start from an earlier run of the same network; its classes carry over by name."""
    own = model.state_dict()
    old_rows = [i for i, name in enumerate(earlier.names) if name in labels.names]
    new_rows = [labels.names.index(earlier.names[i]) for i in old_rows]
    classifiers = _classifiers(model, len(labels)) if labels.names != earlier.names else []
    for key, value in state.items():
        if key.rpartition(".")[0] in classifiers:
            by_class = value.unflatten(0, (len(earlier), -1))
            own[key].unflatten(0, (len(labels), -1))[new_rows] = by_class[old_rows]
        elif key in own and own[key].shape == value.shape:  # else it too depends on the classes
            own[key].copy_(value)
    fresh = [name for name in labels.names if name not in earlier.names]
    log.info("Starting from earlier weights. Classes that start fresh: %s.", some(fresh) or "none")


def _classifiers(model: nn.Module, classes: int) -> list[str]:
    """The layers with one output a class, or several under that name. No norm follows them."""
    leaves = [(name, m) for name, m in model.named_modules() if list(m.parameters(recurse=False))]
    followers = [module for _, module in leaves[1:]] + [None]
    return [
        name
        for (name, module), follower in zip(leaves, followers, strict=True)
        if (getattr(module, "out_channels", 0) == classes or name.endswith(".fine.classifier"))
        and not isinstance(follower, nn.BatchNorm2d | nn.GroupNorm)
        and not re.search(r"\.backbone\.|\.guide$", name)
    ]


def _fetch(source: Any) -> Described:
    if not isinstance(source, str):  # torchvision's
        return source.get_state_dict(check_hash=True, weights_only=True), vars(source.transforms())
    path = Path(source).expanduser()
    if path.is_file():
        config = path.with_name(HUB_CONFIG)
        from_hub = path.name in (HUB_WEIGHTS, "pytorch_model.bin") and config.is_file()
        return _read_state(path), _read_config(config) if from_hub else {}
    is_hub_id = re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and not path.parent.is_dir()
    require(is_hub_id, "there is no such file, and no weights have that name")
    return _read_state(_download(source, HUB_WEIGHTS)), _hub_config(source)


def _read_state(path: Path) -> State:
    if path.suffix == ".safetensors":
        from safetensors.torch import load_file

        return load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True)


def _read_config(path: Path) -> Mapping[str, Any]:
    config = json.loads(path.read_bytes())
    return config.get("pretrained_cfg", config)


def _hub_config(hub_id: str) -> Mapping[str, Any]:
    """timm knows its own weights, also offline."""
    import timm
    from huggingface_hub.errors import EntryNotFoundError

    owner, _, name = hub_id.partition("/")
    if owner == "timm" and name in timm.list_pretrained():
        return vars(timm.get_pretrained_cfg(name))
    with suppress(EntryNotFoundError):
        return _read_config(_download(hub_id, HUB_CONFIG))
    return {}


def _download(hub_id: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(hub_id, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(hub_id, file))


def _fitting(module: nn.Module, state: State) -> dict[str, Tensor]:
    given = {_canonical(key): value for key, value in state.items() if isinstance(value, Tensor)}
    return {
        key: value
        for key, own in module.state_dict().items()
        if (value := given.get(_canonical(key))) is not None and value.shape == own.shape
    }


def _canonical(key: str) -> str:
    """Feature extractors drop a classifier's prefixes, or add one, and flatten `stages.0`."""
    return re.sub(r"^(module|model|features)\.", "", key.replace("_", "."))


def _unfilled(module: nn.Module, filled: set[int]) -> list[str]:
    keys = (key for key, parameter in module.named_parameters() if id(parameter) not in filled)
    return list(dict.fromkeys(".".join(key.split(".")[:-1][:2]) or key for key in keys))
