"""`model=auto`: the network, its scale and its recipe, from the data, the device and the time."""

from collections.abc import Mapping
from functools import partial
from math import sqrt
from statistics import median
from typing import Any

import numpy as np
import torch

from segment.core.card import ModelCard
from segment.core.errors import require
from segment.core.labels import VOID
from segment.core.presets import merged, model_preset, preset
from segment.data.dataset import UNLABELLED_SPLIT, Dataset
from segment.data.settings import augment_config
from segment.models.devices import pick_dtype
from segment.training.pace import GPU_PACE, USUAL_PACE, cpu_pace, encoding_seconds

THIN = 1 / 40
"""Of a photo's side. DINOv2's patches are too coarse for what is thinner."""
FEW_CLASSES = 6
"""Among more, telling the classes apart matters more than their edges and textures."""
TEXTURES = {"early_gain": 1.0, "class_token": False, "dropout": 0.2}
ENOUGH_PIXELS, LARGEST_WHOLE, SMALL_BLOCK = 10, 1500, 128
FINE = {
    "width": 32,
    "levels": 3,
    "fine": 16,
    "recipe": {
        "lr": 0.008,
        "backbone_lr_scale": 1.0,
        "class_weights": None,
        "loss_stride": 1,
        "batch_size": 6,
    },
}
MEASUREMENTS = {"colour": 0.0}
"""The levels of many bands tell the class, so they are not varied."""
MAP = {"scale": [1.0, 1.0], "aspect": 1.0, "vertical_flip": 0.5}
"""A scene has one scale, and no up or down."""
SIDES, MOST_UNLABELLED = range(448, 139, -14), 200

type Choice = dict[str, Any]
"""`model`, changes to `data` and `augment`, and the `reason`."""


def is_auto(config: Mapping[str, Any]) -> bool:
    return bool(config["model"]["_target_"] == "auto")


def choose(dataset: Dataset, config: Mapping[str, Any], device: torch.device) -> Choice:
    side = sqrt(median(item.area() for item in dataset.splits["train"]))
    if "count" in dataset.config:
        reason = "mobilenet_segnet, as generated shapes need no download"
        return {"model": model_preset("mobilenet_segnet"), "reason": reason}
    if dataset.bands.channels != 3:
        return _fine(
            dataset, config["data"], side, 1, f"the images have {dataset.bands.channels} bands"
        )
    if dataset.is_scene and side < SMALL_BLOCK:
        return _fine(dataset, config["data"], side, 1, "the scene is small")
    if len(dataset.labels) <= FEW_CLASSES:
        thickness = _thickness(dataset)
        if thickness < THIN * side:
            why = f"the objects are only about {thickness:.0f} pixels thick"
            return _fine(dataset, config["data"], side, min(1, ENOUGH_PIXELS / thickness), why)
    return _semantic(dataset, config["minutes"], device, config["precision"])


def settled(config: Mapping[str, Any], choice: Choice) -> dict[str, Any]:
    """`config` under the choice. Whatever the user has set stands."""
    asked, unset = config["model"], model_preset("auto")
    require(
        asked.keys() == unset.keys() and asked["weights"] is None,
        "model.weights and a network's own keys need a named model, such as model=timm_fpn.",
    )
    own = {
        key: value for key, value in asked["recipe"].items() if value != unset["recipe"].get(key)
    }
    model = merged(choice["model"], {"recipe": own})

    def filled(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        return {k: model["recipe"][k] if v == "chosen" else filled(v) for k, v in node.items()}

    data = {k: v for k, v in choice.get("data", {}).items() if config["data"][k] == "auto"}
    is_default = config["augment"] == augment_config("default")
    changes = {"data": data, "augment": choice.get("augment", {}) if is_default else {}}
    recipe = {group: filled(config[group]) for group in ("optimizer", "loss")}
    return merged(config, changes) | recipe | {"model": model}


def continued(card: ModelCard) -> Choice:
    """The network and scale of `init_from`, under the recipe of the option most like it."""
    names, network = ("dinov2", "timm_fpn", "mobilenet_segnet", "fcn_resnet50"), card.network
    options = (preset("model", name) for name in names)
    option = next((o for o in options if o["_target_"] == network["_target_"]), {})
    recipe = merged(option, FINE if network.get("fine") else {}).get("recipe", {})
    own = card.preprocessing
    return {
        "model": model_preset({**network, "recipe": recipe}),
        "data": {"size": list(own.size), "resize": own.resize, "zoom": own.zoom},
        "augment": {} if own.bands.channels == 3 else MEASUREMENTS,
        "reason": "the network of init_from",
    }


def _fine(dataset: Dataset, data: Mapping[str, Any], side: float, scale: float, why: str) -> Choice:
    """For photos of that `side`, seen at `scale` of it."""
    size = [min(128, 32 * max(1, round(side * scale / 32)))] * 2
    size, resize = size if data["size"] == "auto" else data["size"], data["resize"]
    if resize == "auto":
        resize = "native" if dataset.is_scene or side * scale > LARGEST_WHOLE else "scale"
    zoom = scale if resize == "native" else side * scale / sqrt(size[0] * size[1])
    augment = {} if dataset.bands.channels == 3 else MEASUREMENTS
    return {
        "model": merged(model_preset("timm_fpn"), FINE),
        "data": {"size": size, "resize": resize, "zoom": max(0.1, round(zoom, 2))},
        "augment": augment | MAP if dataset.is_scene else augment,
        "reason": f"timm_fpn with fine detail at {scale:.0%} of the scale, as {why}",
    }


def _semantic(
    dataset: Dataset, minutes: float | None, device: torch.device, precision: str
) -> Choice:
    """The largest windows at which every image is encoded, with time left to learn."""
    pace = GPU_PACE if device.type == "cuda" else USUAL_PACE
    if minutes and device.type == "cpu":  # a run of so many epochs is the same on any machine
        pace = cpu_pace(pick_dtype(precision, device))
    seconds = partial(encoding_seconds, pace=pace)
    train, val = (len(dataset.splits[side]) for side in ("train", "val"))
    # Many classes are told apart best on large views. Few gain more from further small ones.
    few = len(dataset.labels) <= FEW_CLASSES
    unlabelled, budget = len(dataset.sides.get(UNLABELLED_SPLIT, ())), 60 * (minutes or 2)
    views = max(train, min(8 * train, 360 if few else 200)) + min(unlabelled, MOST_UNLABELLED)
    each = min(0.5 * budget / views, 0.7 * budget / (views + val))
    side = next((side for side in SIDES if seconds(side) <= each), SIDES[-1])
    zooms = np.arange(728 / side, 1, -0.05)
    zoom = next((zoom for zoom in zooms if val * seconds(zoom * side) <= 0.25 * budget), 1)
    recipe = {"side": side, "zoom": [1.0, round(float(zoom), 2)]}
    model = merged(model_preset("dinov2"), {"recipe": recipe} | (TEXTURES if few else {}))
    if device.type == "cuda":
        model["encoder"], model["recipe"]["batch_size"] = "vit_base_patch14_dinov2.lvd142m", 16
    labels = (
        "sparse labels" if dataset.sparse else f"{len(dataset.labels)} classes of large objects"
    )
    return {
        "model": model,
        "reason": f"dinov2 for {labels}, at {side} pixels so that {train:,} images fit the time",
    }


def _thickness(dataset: Dataset) -> float:
    """In pixels: twice the area over the outline, of the median class but the commonest."""
    areas, outlines = np.zeros((2, VOID + 1))
    for item, mask in dataset.measured_masks.items():
        if dataset.sparse and np.mean(mask == VOID) > 0.5:  # clicks say nothing of shapes
            continue
        scale = item.size[0] / mask.shape[0]
        areas += scale**2 * np.bincount(mask.ravel(), minlength=VOID + 1)
        for one, other in (mask[1:], mask[:-1]), (mask[:, 1:], mask[:, :-1]):
            ends = np.append(one[one != other], other[one != other])
            outlines += scale * np.pi / 4 * np.bincount(ends, minlength=VOID + 1)
    areas[VOID] = 0
    areas[areas.argmax()] = 0
    shown = (areas > 0) & (outlines > 0)
    return float(np.median(2 * areas[shown] / outlines[shown])) if shown.any() else np.inf
