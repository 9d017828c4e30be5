"""Peak memory of the commands at 300 and 30,000 images, and on one 12,000x12,000 image.

python benchmarks/memory.py
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import measure, print_header, print_row, segment, shapes

SMALL = ("data=folder", "data.size=[16,16]", "data.zoom=1", "epochs=1")
LARGE_PHOTO = """
import sys, cv2, numpy
tile = cv2.imread(sys.argv[1])
cv2.imwrite(sys.argv[2], numpy.tile(tile, (12000 // tile.shape[0], 12000 // tile.shape[1], 1)))
"""


def report(work, cost):
    print_row(work, f"{cost.megabytes:.0f}")


def many_images(folder, count):
    data, run = shapes(folder / "data", count, (48, 48)), folder / "run"
    keys = (f"data.root={data}", "data.batch_size=32", "data.cache_gb=0.001", f"output={run}")
    report(f"train, {count:,} images", segment("train", *SMALL, *keys))
    segment("export", f"checkpoint={run}", f"output={folder}/onnx")
    photos = (f"input={data}/images", "areas=true")
    for work, (command, model, *keys) in {
        "evaluate": ("evaluate", run, "split=all"),
        "predict": ("predict", run, *photos),
        "predict from ONNX": ("predict", folder / "onnx", *photos),
    }.items():
        cost = segment(command, f"checkpoint={model}", *keys, f"output={folder / work}")
        report(f"{work}, {count:,} images", cost)


def one_large_image(folder):
    data, run = shapes(folder / "data", 16, (500, 500)), folder / "run"
    names = ",".join(f"c{index}" for index in range(21))
    keys = ("model=timm_fpn", "model.weights=null", "data.resize=native", "data.size=[512,512]")
    source = ("data=folder", f"data.root={data}", f"data.classes=[{names}]", "data.batch_size=2")
    segment("train", *keys, *source, "epochs=2", f"output={run}")
    measure("-c", LARGE_PHOTO, next((data / "images").iterdir()), folder / "large.jpg")
    cost = segment(
        "predict", f"checkpoint={run}", f"input={folder}/large.jpg", f"output={folder}/out"
    )
    report("predict, 12,000x12,000, 21 classes", cost)


if __name__ == "__main__":
    print_header("Work", "Peak MB")
    with TemporaryDirectory() as scratch:
        os.environ["SEGMENT_CACHE"] = f"{scratch}/cache"
        one_large_image(Path(scratch, "large"))
        for count in (300, 30_000):
            many_images(Path(scratch, str(count)), count)
