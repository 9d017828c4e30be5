"""mIoU against labelling effort: clicks beside full masks, and a random forest on those clicks.

python benchmarks/effort.py data=folder data.root=my_data --clicks 1 3 all --plot effort.png

Clicks fall on random pixels of each class of the true masks, and are written as labelme points.
Every row trains on the training split alone, and is scored on the validation split's full masks.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from measuring import print_header, print_row, read_json, segment
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from segment.cli.command import compose
from segment.core.geometry import resize_mask, with_longer_side
from segment.core.labels import VOID
from segment.core.outputs import new_output
from segment.data.opening import open_dataset
from segment.data.settings import data_config
from segment.scoring.scores import confusion, mean_iou

FOREST_SIDE = 160


def write_clicks(dataset, count, folder):
    folder.mkdir(parents=True)
    (folder / "labels.txt").write_text("\n".join(dataset.labels.names), "utf-8")
    random = np.random.default_rng(0)
    for entry in dataset.sides["train"]:
        mask, photo = dataset.read_mask(entry, entry.size), Path(entry.pair.photo)
        shapes = [
            {"label": dataset.labels.names[index], "shape_type": "point", "points": [[x, y]]}
            for index in np.unique(mask[mask != VOID])
            for y, x in random.choice(np.argwhere(mask == index), count).tolist()
        ]
        photo.copy_into(folder)
        content = {"shapes": shapes, "imagePath": photo.name}
        (folder / f"{photo.stem}.json").write_text(json.dumps(content))


def ours(training, data, minutes, folder):
    segment("train", *training, f"minutes={minutes}", f"output={folder}/run")
    segment("evaluate", f"checkpoint={folder}/run", *data, f"output={folder}/scores")
    return read_json(folder / "scores/metrics.json")["miou"]


def forest(clicks, dataset):
    """On ilastik's kind of features: smoothed colour, edges and texture at several scales."""

    def pixels(source, entry):
        image, mask = source.read(entry, with_longer_side(entry.size, FOREST_SIDE))
        return multiscale_basic_features(image, channel_axis=-1, sigma_min=1, sigma_max=8), mask

    drawn = [
        (features[mask != VOID], mask[mask != VOID])
        for features, mask in (pixels(clicks, entry) for entry in clicks.entries.values())
    ]
    model = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    model.fit(*map(np.concatenate, zip(*drawn, strict=True)))
    index = np.uint8([dataset.labels.names.index(name) for name in clicks.labels.names])
    matrix = 0
    for entry in dataset.sides["val"]:
        features = pixels(dataset, entry)[0][::2, ::2]
        found = index[model.predict(features.reshape(-1, features.shape[2]))]
        found = resize_mask(found.reshape(features.shape[:2]), entry.size)
        matrix += confusion(dataset.read_mask(entry, entry.size), found, len(dataset.labels))
    return mean_iou(matrix)


def plot(rows, file):
    axes = (figure := Figure((5, 3.2), layout="constrained")).subplots()
    names = ["full masks" if count == "all" else count for count, *_ in rows]
    for place, label in enumerate(("segment", "random forest on filters"), 1):
        axes.plot(names, [row[place] for row in rows], "o-", label=label)
    axes.set(xlabel="clicks for each class in a photo", ylabel="mIoU", ylim=(0, 1))
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="data= and data.* keys, as segment.train takes")
    parser.add_argument("--clicks", nargs="+", default=["3", "all"])
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    dataset, output = (
        open_dataset(compose("train", options.data).config["data"]),
        new_output("effort"),
    )
    dataset.write_lists(output)
    print_header("Clicks", "segment", "Random forest")
    rows = []
    for count in options.clicks:
        folder, baseline = (output / count).absolute(), np.nan
        training = [*options.data, f"data.train_split={output}/train.txt", "data.val_split=auto"]
        if count != "all":
            write_clicks(dataset, int(count), folder / "clicks")
            training = ["data=folder", f"data.root={folder}/clicks"]
            baseline = forest(open_dataset(data_config(folder / "clicks")), dataset)
        rows.append((count, ours(training, options.data, options.minutes, folder), baseline))
        print_row(count, *(f"{score:.3f}" for score in rows[-1][1:]))
    if options.plot:
        plot(rows, options.plot)
