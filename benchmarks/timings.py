"""Seconds of every command and Python call, beside the seconds that its work cannot do without.

python benchmarks/timings.py [--models MODEL,...] [--sets SET,...] [--int8 SET,...]

The weights start random, so nothing is downloaded. benchmarks/floors.py defines the floors.
"""

import argparse
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import measure, print_header, print_row, segment

HERE = Path(__file__).parent
MODELS = sorted({file.stem for file in HERE.parent.glob("conf/model/*.yaml")} - {"auto"})
SETS = {  # photos, height, width, classes
    "few": (20, 480, 640, 2),
    "many": (2000, 64, 64, 2),
    "large": (20, 3000, 4000, 2),
    "classes": (40, 384, 512, 150),
}
MINUTES, COPIES = 0.1, 3


def floors(*arguments):
    return json.loads(measure(HERE / "floors.py", *arguments).text.splitlines()[-1])


def report(work, model, name, seconds, floor):
    print_row(work, model, name, f"{seconds:.3f}", f"{floor:.3f}", f"{seconds / floor:.1f}x")


def time_data_commands(name, data, files, folder):
    read, write = files["photos"] + files["masks"], files["write"]
    for command, floor in {"check": read, "split": 0, "augment": read + COPIES * write}.items():
        cost = segment(command, "data=folder", f"data.root={data}", f"output={folder / command}")
        report(command, "", name, cost.seconds, imports["cv2, hydra"] + floor)


def time_model(model, name, data, files, folder, int8):
    def timed(work, command, floor, *keys):
        cost = segment(command, *keys, f"output={folder / work}")
        report(work, model, name, cost.seconds, floor)

    run, photos, count = folder / "train", f"input={data}/images", SETS[name][0]
    keys = (f"model={model}", "model.weights=null", "data=folder", f"data.root={data}")
    training = segment("train", *keys, f"minutes={MINUTES}", f"output={run}")
    calls = floors("calls", run, data)
    engine = imports["torch" if model == "mobilenet_segnet" else "torchvision"]
    network, read = count * calls["network"], files["photos"] + files["masks"]
    validation = 2 * calls["validation"] / count * (read + network)
    report("train", model, name, training.seconds, imports["lightning"] + 60 * MINUTES + validation)
    share = calls["validation"] / count
    timed("evaluate", "evaluate", engine + share * (read + network), f"checkpoint={run}")
    predicting = files["photos"] + files["write"]
    timed("predict", "predict", engine + predicting + network, f"checkpoint={run}", photos)
    report("segment.load", model, name, calls["load"], engine)
    one = files["photos"] / count + calls["network"]
    report("predictor(photo)", model, name, calls["call"], calls["decode"] + calls["network"])
    report("predictor.stream, a photo", model, name, calls["stream"], one)
    report(".probabilities", model, name, calls["probabilities"], calls["softmax"])
    if int8:
        tracing = imports["torchvision"] + floors("tracing", run)
        timed("export", "export", tracing, f"checkpoint={run}")
        scoring = (32 / count + 2 * share) * (read + network)
        keys = (f"checkpoint={run}", "int8=true", "max_loss=100")
        timed("export int8", "export", tracing + scoring, *keys)
        exported = folder / "export int8" / "model.onnx"
        floor = imports["cv2, hydra"] + predicting
        floor += count * floors("calls", exported, data)["network"]
        timed("predict int8", "predict", floor, f"checkpoint={exported}", photos)


def time_comparing(name, runs):
    cost = segment("compare", f"runs={runs}", f"output={runs}/compare")
    report("compare", "", name, cost.seconds, imports["matplotlib.figure, hydra"])
    cost = measure("-c", f"import segment; segment.runs({str(runs)!r})")
    report("segment.runs", "", name, cost.seconds, imports["pandas"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"models": MODELS, "sets": list(SETS), "int8": list(SETS)}.items():
        parser.add_argument(f"--{option}", type=lambda text: text.split(","), default=default)
    options = parser.parse_args()
    libraries = ("cv2, hydra", "matplotlib.figure, hydra", "pandas", "torch", "torchvision")
    imports = {
        names: min(measure("-c", f"import {names}").seconds for _ in range(2))
        for names in (*libraries, "lightning")
    }
    print_header("Work", "Model", "Set", "Seconds", "Floor", "Ratio")
    for name in options.sets:
        with TemporaryDirectory() as scratch:
            os.environ["SEGMENT_CACHE"] = f"{scratch}/cache"
            data, runs = Path(scratch, "data"), Path(scratch, "runs")
            measure(HERE / "patches.py", data, *SETS[name])
            files = floors("files", data)
            time_data_commands(name, data, files, Path(scratch))
            for model in options.models:
                time_model(model, name, data, files, runs / model, name in options.int8)
            time_comparing(name, runs)
