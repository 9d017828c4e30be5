"""The peak memory of predicting one large georeferenced scene.

python benchmarks/large_scene.py 40000

The network is one small convolution, so that the time goes to all that lies around it.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
from measuring import segment

BLOCK = 2000


def network(num_classes):
    from torch import nn

    return nn.Conv2d(3, num_classes, 4, stride=4)


def write(path, side, bands):
    """Stripes of seven classes, each with a level of its own."""
    grid = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 4e5, 0, -10, 5e6)}
    options = {"dtype": "uint8", "nodata": 255, "tiled": True, "compress": "zstd", **grid}
    block = (np.indices((BLOCK, BLOCK)).sum(0) // 300 % 7).astype(np.uint8)
    block = np.stack([block * 30] * 3) if bands == 3 else block[None]
    with (
        rasterio.Env(GDAL_CACHEMAX=2**27),
        rasterio.open(path, "w", "GTiff", side, side, bands, **options) as file,
    ):
        for top, left in np.ndindex(side // BLOCK, side // BLOCK):
            window = tuple((at * BLOCK, (at + 1) * BLOCK) for at in (top, left))
            file.write(block, window=window)


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = (
        f"{Path(__file__).parent}{os.pathsep}{os.environ.get('PYTHONPATH', '')}"
    )
    with TemporaryDirectory() as name:
        for file, side, bands in (
            ("small", BLOCK, 3),
            ("classes", BLOCK, 1),
            ("large", sys.argv[1], 3),
        ):
            write(f"{name}/{file}.tif", int(side), bands)
        data = ("data=folder", f"data.images={name}/small.tif", f"data.masks={name}/classes.tif")
        model = (
            "model=mobilenet_segnet",
            "model._target_=large_scene.network",
            "data.size=[256,256]",
        )
        segment("train", *data, *model, "epochs=1", f"output={name}/run")
        keys = (f"checkpoint={name}/run", "trust=true", f"input={name}/large.tif")
        cost = segment("predict", *keys, f"output={name}/out")
        print(f"{cost.seconds:.0f} s, {cost.megabytes:.0f} MB")
