"""What the parts of a command cost alone, and what the Python calls cost. Prints JSON.

A command's floor is the sum of importing the libraries that it cannot do without, OpenCV decoding
and encoding each file once on every core, and the bare network on each image. `train` adds its
minutes= and two validations, and `export` adds torch's exporter.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter


def seconds(work, *arguments):
    start = perf_counter()
    work(*arguments)
    return perf_counter() - start


def least_of_three(work):
    return min(seconds(work) for _ in range(3))


def files(data):
    import cv2

    def on_every_core(work, items):
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            return seconds(lambda: sum(pool.map(lambda item: len(work(item)), items)))

    def read(path):
        return cv2.imread(path, cv2.IMREAD_UNCHANGED)

    photos, masks = (sorted(Path(data, kind).iterdir()) for kind in ("images", "masks"))
    pair = {".jpg": read(photos[0]), ".png": read(masks[0])}
    return {
        "photos": on_every_core(read, photos),
        "masks": on_every_core(read, masks),
        "write": on_every_core(lambda kind: cv2.imencode(kind, pair[kind]), [*pair] * len(photos)),
    }


def calls(model, data):
    start = perf_counter()
    import segment

    predictor = segment.load(model)
    loading = perf_counter() - start
    import cv2
    import numpy as np

    photos = sorted(Path(data, "images").iterdir())[:12]
    first = predictor(photos[0])
    size = predictor.card.preprocessing.network_size(first.mask.shape)
    batch = cv2.resize(first.image, size[::-1])[None]
    logits = np.ones((len(first.labels), *first.mask.shape), np.float32)
    return {
        "load": loading,
        "network": least_of_three(lambda: predictor.backend.logits(batch)),
        "call": least_of_three(lambda: predictor(photos[0])),
        "stream": seconds(list, predictor.stream(photos)) / len(photos),
        "probabilities": seconds(lambda: first.probabilities),
        "softmax": seconds(lambda: (odds := np.exp(logits)) / odds.sum(0)),
        "decode": least_of_three(lambda: cv2.imread(photos[0])),
        "validation": len(predictor.card.data["val"].split()),
    }


def tracing(run):
    from segment.inference.exporting.tracing import to_onnx
    from segment.models.checkpoint import load_model

    return seconds(to_onnx, *load_model(run))


if __name__ == "__main__":
    part = {"files": files, "calls": calls, "tracing": tracing}[sys.argv[1]]
    print(json.dumps(part(*sys.argv[2:])))
