"""mIoU after a fixed time: the peer and our models in turn, on any data folder.

python benchmarks/accuracy.py data=folder data.root=my_data

It is that of the test split where there is one, and else of the validation split.
"""

import argparse
import statistics
import time
from pathlib import Path

from measuring import print_header, print_row, read_json, segment

from segment.core.outputs import new_output

PEERS = ("fpn", "fpn-native", "unet", "unet-native")
"""With `native`, the peer crops near the photos' own scale."""
ROWS = {
    "auto": ("minutes=2",),
    "dinov2": ("model=dinov2", "minutes=2"),
    "timm_fpn": ("model=timm_fpn", "minutes=2"),
    "mobilenet_segnet": ("model=mobilenet_segnet", "minutes=1"),
    "reference": ("experiment=segnet_binary", "minutes=4"),
}


def run_peer(data, name):
    import peer
    import torch

    from segment.cli.command import compose
    from segment.data.opening import open_dataset
    from segment.models.devices import pick_device, pick_dtype

    arch, _, native = name.partition("-")
    start, device = time.perf_counter(), pick_device()
    dataset = open_dataset(compose("train", data).config["data"])
    sides = dataset.splits["train"], dataset.splits.get("test") or dataset.splits["val"]
    train, val = ([dataset.read(item) for item in side] for side in sides)
    torch.manual_seed(0)
    model = peer.network(len(dataset.labels), pretrained=True, arch=arch)
    peer.train(model, train, 4, native, device, pick_dtype("auto", device))
    return peer.miou(model, val, len(dataset.labels), native, device), time.perf_counter() - start


def run_ours(overrides, folder):
    """Scores the last weights, as the peer is scored: the best checkpoint would flatter us."""
    cost = segment("train", *overrides, f"output={folder}")
    split = "test" if " test pairs" in cost.text else "val"
    last, scores = folder / "checkpoints" / "last.ckpt", folder.with_name(f"{folder.name}-scores")
    segment("evaluate", f"checkpoint={last}", f"split={split}", f"output={scores}")
    return read_json(scores / "metrics.json")["miou"], cost.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="data= and data.* keys, as segment.train takes")
    parser.add_argument("--rows", default=",".join(["auto", *PEERS]))
    parser.add_argument("--seeds", type=int, default=1, help="for our models")
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    output = options.output or new_output("accuracy")
    print_header("Model", "mIoU", "Each seed", "Whole command")
    for row in options.rows.split(","):
        if row in PEERS:
            results = [run_peer(options.data, row)]
        else:
            results = [
                run_ours([*ROWS[row], *options.data, f"seed={seed}"], output / f"{row}-{seed}")
                for seed in range(options.seeds)
            ]
        scores, seconds = zip(*results, strict=True)
        each = ", ".join(f"{score:.3f}" for score in scores)
        print_row(row, f"{statistics.mean(scores):.3f}", each, f"{max(seconds):.0f} s")


if __name__ == "__main__":
    main()
