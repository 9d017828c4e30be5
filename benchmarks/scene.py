"""A scene's validation blocks: our models beside a per-pixel random forest.

python benchmarks/scene.py scene.tif polygons.shp --sparse
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measuring import print_header, print_row, read_json, segment
from sklearn.ensemble import RandomForestClassifier

from segment.core.labels import VOID
from segment.data.decoding.survey import load_photo
from segment.data.opening import open_dataset
from segment.data.settings import data_config
from segment.scoring.scores import confusion, mean_iou


def labelled_pixels(dataset, side):
    """In their stored values."""
    entries = dataset.sides[side]
    values = np.vstack([load_photo(e.pair).pixels.reshape(e.area(), -1) for e in entries])
    classes = np.concatenate([dataset.read(entry).mask.ravel() for entry in entries])
    return values[classes != VOID], classes[classes != VOID]


def forest(keys):
    dataset = open_dataset(data_config(keys))
    model = RandomForestClassifier(200, min_samples_leaf=3, n_jobs=-1, random_state=0)
    model.fit(*labelled_pixels(dataset, "train"))
    values, truth = labelled_pixels(dataset, "val")
    return mean_iou(confusion(truth, model.predict(values).astype(np.uint8), len(dataset.labels)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("labels")
    parser.add_argument("--sparse", action="store_true")
    parser.add_argument("--rows", nargs="*", default=["", "data.bands=[1,2,3]"], help="more keys")
    parser.add_argument("--minutes", type=float, default=0.5)
    options = parser.parse_args()
    keys = {"images": options.scene, "masks": options.labels, "sparse": options.sparse}
    keys["val_ratio"] = 0.3
    print_header("Model", "mIoU")
    print_row("random forest", f"{forest(keys):.3f}")
    for row in options.rows:
        with tempfile.TemporaryDirectory() as run:
            data = (f"data.{key}={value}" for key, value in keys.items())
            length = f"minutes={options.minutes}"
            segment("train", "data=folder", *data, length, *row.split(), f"output={run}")
            print_row(row or "default", f"{read_json(Path(run, 'metrics.json'))['miou']:.3f}")
