"""Evaluations whose every prediction is staged: a photo tells the network what to answer."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

import numpy as np

from segment.core.card import ModelCard
from segment.core.geometry import Preprocessing
from segment.core.labels import Labels
from segment.data.dataset import Item, Sample
from segment.data.splits.unseen import Selection
from segment.inference.backend import Backend
from segment.inference.options import Options
from segment.inference.predictor import Predictor
from segment.reports.evaluation import write_evaluation


@dataclass
class Obedient(Backend):
    """Red is the class to predict, and green ten times its logit."""

    classes: int
    cores = 2

    def logits(self, images):
        red, green, _ = np.moveaxis(images, -1, 0)
        return np.eye(self.classes, dtype=np.float32)[red] * (green[..., None] / np.float32(10))

    def use_cores(self, count):
        pass


@dataclass
class InMemory:
    labels: Labels
    samples: dict
    sides: dict = field(default_factory=dict)

    def read(self, item):
        return self.samples[item.name]


def sample(truth, predicted, logit=5.0):
    green = np.full_like(predicted, 10 * logit)
    return Sample(np.stack([predicted, green, green], -1), truth)


def stripe(columns, side=20):
    """Class 1 in the first columns."""
    return np.tile(np.arange(side) < columns, (side, 1)).astype(np.uint8)


def evaluate(folder, samples, names=("background", "thing"), about=None):
    labels = Labels.of(names)
    card = ModelCard({}, labels, Preprocessing("native", (32, 32)))
    predictor = Predictor(Obedient(len(labels)), card, Options(tile=None))
    items = [Item(name, one.mask.shape, name, "") for name, one in samples.items()]
    selection = Selection(items, list(range(len(items))), [])
    return write_evaluation(predictor, InMemory(labels, samples), selection, folder, about or {})


class Page(HTMLParser):
    """A report's tags and text, as a browser would take them."""

    def __init__(self, folder):
        super().__init__()
        self.tags, self.sources, self.text, self.bold = [], [], "", {}
        self._section = None
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append(tag)
        self.sources += [attributes["src"]] if "src" in attributes else []
        self._section = attributes.get("id", self._section)

    def handle_endtag(self, tag):
        self.tags.append(f"/{tag}")

    def handle_data(self, text):
        self.text += text
        if self.tags[-1:] == ["b"]:
            self.bold.setdefault(self._section, []).append(text)
