"""Miniature data sets in real disk formats, and what the commands make of them."""

import json
from tempfile import mkdtemp

import cv2
import numpy as np
from commands import run
from PIL import Image

from segment.core.card import ModelCard
from segment.core.geometry import Preprocessing
from segment.data.opening import open_dataset
from segment.data.settings import data_defaults

SIZE = (40, 56)
NAMES = ("a", "b", "c", "d")
DEFAULTS = data_defaults()


def photo(seed, size=SIZE):
    """Smooth, so that it survives JPEG, and unlike the photo of any other seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (7, 7, 3), np.uint8)
    return cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_LINEAR)


def truth(seed, classes=2):
    """Bars of the ids 1..classes-1 on 0, off centre so that a flip or turn shows."""
    mask = np.zeros(SIZE, np.uint8)
    for index in range(1, classes):
        mask[3 : 19 + seed % 9, 14 * index - 11 : 14 * index + 1] = index
    return mask


def save(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(
        path, **options
    )
    return path


def indexed(mask, colours):
    image = Image.fromarray(mask)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def write_set(root, encode=lambda mask: mask, *, classes=2, suffix=".png", names=NAMES, first=0):
    """`images/` and `masks/`, with each mask as `encode` has it. Gives the true masks by name."""
    masks = {}
    for seed, name in enumerate(names, first):
        masks[name] = truth(seed, classes)
        save(root / "images" / f"{name}.png", photo(seed))
        save(root / "masks" / f"{name}{suffix}", encode(masks[name]))
    return masks


def shape(label, kind, *points, **more):
    return {"label": label, "shape_type": kind, "points": points, **more}


def write_labelme(root, name, *shapes, **more):
    save(root / f"{name}.png", photo(ord(name)))
    content = {"shapes": shapes, "imagePath": f"{name}.png", "imageHeight": 40, "imageWidth": 56}
    (root / f"{name}.json").write_text(json.dumps(content | more))


def write_wedges(root):
    """A COCO set."""
    content = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "wedge"}]}
    for number in range(6):
        save(root / f"{number}.png", photo(number))
        content["images"].append({"id": number, "file_name": f"{number}.png"})
        wedge = {"category_id": 1, "segmentation": [[3, 4, 40, 9, 20, 30]]}
        content["annotations"].append({"id": number, "image_id": number, **wedge})
    (root / "annotations.json").write_text(json.dumps(content))
    return root


def settings(root, **keys):
    return DEFAULTS | {"root": root if isinstance(root, list) else str(root)} | keys


def opened(root, earlier=None, **keys):
    return open_dataset(settings(root, **keys), earlier=earlier)


def masks_of(dataset):
    return {item.name: dataset.read(item).mask for item in dataset.items("all")}


def names_in(dataset, split):
    return sorted(item.name for item in dataset.splits[split])


def assert_masks(dataset, expected):
    np.testing.assert_equal(masks_of(dataset), expected)


def card_of(dataset):
    """The card of a model trained on `dataset`, as it comes back from a file."""
    preprocessing = Preprocessing("scale", SIZE, bands=dataset.bands)
    card = ModelCard({}, dataset.labels, preprocessing, dataset.record())
    return ModelCard.from_json(card.to_json(), "card")


def check(root, *keys):
    """check.json, with what the command printed and its report."""
    output = mkdtemp(dir=root.parent)
    status, text = run("check", f"data.root={root}", f"output={output}", *keys)
    content = json.loads((root.parent / output / "check.json").read_bytes())
    assert bool(status) == bool(content["errors"]), text
    page = (root.parent / output / "report.html").read_text("utf-8")
    joined = {key: "\n".join(content[key]) for key in ("errors", "warnings")}
    return content | joined | {"text": text, "page": page}


def pixels_of(checked):
    return [row["pixels"] for row in checked["classes"]]


def count(masks, classes=2):
    return np.bincount(np.ravel(list(masks.values())), minlength=classes)[:classes].tolist()
