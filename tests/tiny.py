"""Miniature models and settings."""

import json

import pandas
import torch

from segment.cli.command import compose
from segment.core.card import CARD_KEY, ModelCard
from segment.core.configs import build
from segment.core.geometry import Preprocessing, snap
from segment.core.labels import Labels
from segment.models.checkpoint import network_of
from segment.models.segmenter import Segmenter

TINY_DINO = ("model=dinov2", "model.encoder=test_vit", "model.weights=null", "model.taps=[-3,-1]")


def tiny_model(model="mobilenet_segnet", classes=3, *overrides):
    network = network_of(compose("train", [f"model={model}", *overrides]).config["model"])
    torch.manual_seed(0)
    return Segmenter(build(network, num_classes=classes)), network


def tiny_checkpoint(path, model="mobilenet_segnet", classes=3, resize="scale", size=(32, 32)):
    """Write an untrained checkpoint. `classes` is a count, names or Labels."""
    if isinstance(classes, int):
        classes = [f"class {index}" for index in range(classes)]
    labels = classes if isinstance(classes, Labels) else Labels.of(classes)
    segmenter, network = tiny_model(model, len(labels))
    # Batch norms that have seen data make the prediction vary across the image.
    with torch.no_grad():
        for module in segmenter.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
        segmenter(torch.randint(256, (2, *snap((64, 64), segmenter.multiple), 3)))
    preprocessing = Preprocessing(resize, tuple(size), multiple=segmenter.multiple)
    card = ModelCard(network, labels, preprocessing, provenance={"precision": "auto"})
    state = {f"model.{key}": value for key, value in segmenter.state_dict().items()}
    torch.save({CARD_KEY: card.to_json(), "state_dict": state}, path)
    return path


def weights_of(run, name="last"):
    return torch.load(run / "checkpoints" / f"{name}.ckpt", weights_only=True)["state_dict"]


def same_weights(first, second):
    first, second = weights_of(first), weights_of(second)
    return all(torch.equal(first[key], second[key]) for key in first)


def log_of(run):
    return pandas.read_csv(run / "logs" / "metrics.csv")


def json_of(path):
    return json.loads(path.read_bytes())
