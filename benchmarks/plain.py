"""The baselines of speed.py: the fp32 loops that users write themselves. Prints images a second.

python benchmarks/plain.py train|predict MODEL CLASSES HEIGHT WIDTH BATCH DATA OUTPUT
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import peer
import torch
import torch.nn.functional as F
import torchvision
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader

from segment.core.labels import voc_colour
from segment.models.devices import pick_device, pick_dtype

DEVICE = pick_device()
ON_GPU = DEVICE.type == "cuda"
SECONDS = 12


def segnet(classes):
    layers = [nn.Conv2d(3, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU6(True)]
    for a, b, stride in [(32, 64, 1), (64, 128, 2), (128, 128, 1), (128, 256, 2), (256, 256, 1)]:
        layers += [nn.Conv2d(a, a, 3, stride, 1, groups=a, bias=False), nn.BatchNorm2d(a)]
        layers += [nn.ReLU6(True), nn.Conv2d(a, b, 1), nn.BatchNorm2d(b), nn.ReLU6(True)]
    layers += [nn.Conv2d(256, 256, 3, 1, 1), nn.BatchNorm2d(256)]
    for c in (128, 64, 32):
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(2 * c, c, 3, 1, 1), nn.BatchNorm2d(c)]
    return nn.Sequential(*layers, nn.Conv2d(32, classes, 3, 1, 1))


def fcn(classes):
    model = torchvision.models.segmentation.fcn_resnet50(num_classes=classes, weights_backbone=None)
    model.register_forward_hook(lambda _, __, outputs: outputs["out"])
    return model


NETWORKS = {
    "mobilenet_segnet": segnet,
    "fcn_resnet50": fcn,
    "peer": lambda c: peer.network(c, False),
}


def tensor(photo, size):
    resized = np.array(photo.resize(size[::-1], Image.Resampling.BILINEAR))
    return torchvision.transforms.functional.to_tensor(resized)


def pace(step, batches):
    """Images a second, over as many batches as fit in SECONDS after one to warm up.

    `step` waits for the device, and gives the number of images that it took.
    """
    batches = iter(batches)
    step(next(batches))
    done, start = 0, time.perf_counter()
    for batch in batches:
        done += step(batch)
        if time.perf_counter() - start > SECONDS:
            break
    return done / (time.perf_counter() - start)


def mask_of(file):
    return Image.open(file.parents[1] / "masks" / f"{file.stem}.png")


def read_batch(classes, size, files):
    images = torch.stack([tensor(Image.open(file).convert("RGB"), size) for file in files])
    masks = np.stack([mask_of(f).resize(size[::-1], Image.Resampling.NEAREST) for f in files])
    return images, torch.from_numpy(np.where(masks == 255, 255, masks.clip(max=classes - 1)))


def train(model, classes, size, batch, files):
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)

    def step(pair):
        images, masks = (part.to(DEVICE, non_blocking=ON_GPU) for part in pair)
        loss = F.cross_entropy(model(images), masks.long(), ignore_index=255)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        return len(images)

    # With no workers a GPU would wait for the files, and nobody trains that way.
    workers = min(8, os.process_cpu_count()) if ON_GPU else 0
    read = partial(read_batch, classes, size)
    loader = DataLoader(files, batch, collate_fn=read, num_workers=workers, pin_memory=ON_GPU)
    return pace(step, loader)


@torch.no_grad()
def predict(model, classes, size, files, output):
    palette = np.array([voc_colour(index) for index in range(classes)], np.uint8)
    output.mkdir()
    model.eval()

    def step(file):
        photo = Image.open(file).convert("RGB")
        logits = model(tensor(photo, size)[None].to(DEVICE))
        if logits.shape[2:] != photo.size[::-1]:
            logits = F.interpolate(logits, photo.size[::-1], mode="bilinear")
        mask = Image.fromarray(logits[0].argmax(0).byte().cpu().numpy())
        mask.putpalette(palette.tobytes())
        mask.save(output / f"{file.stem}.png")
        Image.blend(photo, mask.convert("RGB"), 0.3).save(output / f"{file.stem}.jpg")
        return 1

    return pace(step, files)


def main(work, name, classes, height, width, batch, data, output):
    torch.backends.cudnn.benchmark = True
    classes, size = int(classes), (int(height), int(width))
    model, files = NETWORKS[name](classes).to(DEVICE), sorted(Path(data, "images").iterdir())
    if work == "predict":
        return predict(model, classes, size, files, Path(output))
    if name != "peer":
        return train(model, classes, size, int(batch), files)
    samples = [(np.array(Image.open(file)), np.array(mask_of(file))) for file in files]
    dtype = pick_dtype("auto", DEVICE)
    if ON_GPU:  # whose first step loads and chooses its kernels
        peer.train(model, samples, 1 / 60, False, DEVICE, dtype)
    return peer.train(model, samples, SECONDS / 60, False, DEVICE, dtype)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
