"""On how many pixels an export, run by ONNX Runtime alone, agrees with predict.

python benchmarks/standalone.py PHOTOS RUN [EXPORT ...]
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from measuring import print_header, print_row
from PIL import Image, ImageOps

import segment

if __name__ == "__main__":
    folder, run, *exports = sys.argv[1:]
    files = sorted(Path(folder).iterdir())[:10]
    photos = [np.array(ImageOps.exif_transpose(Image.open(f)).convert("RGB")) for f in files]
    masks = {
        model: [one.mask for one in segment.load(model, precision="fp32").stream(files)]
        for model in (run, *exports)
    }
    print_header("Export", "Against predict from", "Mean", "Worst photo")
    for export in exports:
        session = onnxruntime.InferenceSession(export)
        own = [session.run(["mask"], {"images": photo[None]})[0][0] for photo in photos]
        for model in run, export:
            same = [np.mean(a == b) for a, b in zip(own, masks[model], strict=True)]
            print_row(export, model, f"{np.mean(same):.3%}", f"{min(same):.3%}")
