"""The peer: a tuned segmentation_models.pytorch loop, as an experienced user would write it."""

import time

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
import torch.nn.functional as F

VOID, CROP, BATCH, LEARNING_RATE = 255, 224, 8, 1e-3
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1) * 255
STD = torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1) * 255


def network(classes, pretrained, arch="fpn"):
    return smp.create_model(arch, "tu-resnet18.a1_in1k", pretrained or None, classes=classes)


def normalise(images):
    return (torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) - MEAN) / STD


def random_crop(image, mask, native, rng):
    sides = np.array(mask.shape)
    wanted = (
        np.full(2, CROP * rng.uniform(0.8, 1.25)) if native else sides * rng.uniform(0.65, 1, 2)
    )
    height, width = np.minimum(wanted, sides).astype(int)
    top, left = rng.integers(sides - (height, width) + 1)
    window = np.s_[top : top + height, left : left + width]
    image = cv2.resize(image[window], (CROP, CROP), interpolation=cv2.INTER_LINEAR)
    mask = cv2.resize(mask[window], (CROP, CROP), interpolation=cv2.INTER_NEAREST_EXACT)
    return (image[:, ::-1], mask[:, ::-1]) if rng.random() < 0.5 else (image, mask)


def train(model, samples, minutes, native, device, dtype):
    """Train on (image, mask) arrays, and give the images seen a second.

    `native` crops near the photos' own scale.
    """
    rng = np.random.default_rng(torch.initial_seed())
    model.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
    dice = smp.losses.DiceLoss("multiclass", ignore_index=VOID)
    order, seen, start = [], 0, time.perf_counter()
    while (progress := (time.perf_counter() - start) / (60 * minutes)) < 1:
        while len(order) < BATCH:
            order += list(rng.permutation(len(samples)))
        crops = [random_crop(*samples[order.pop(0)], native, rng) for _ in range(BATCH)]
        images, masks = zip(*crops, strict=True)
        target = torch.from_numpy(np.stack(masks)).to(device).long()
        warm_up = min(1, 0.01 + progress / 0.05)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * warm_up * (1 - progress) ** 0.9
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            logits = model(normalise(images).to(device)).float().contiguous()
        loss = F.cross_entropy(logits, target, ignore_index=VOID) + dice(logits, target)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        seen += BATCH
    loss.item()  # waits for a GPU
    return seen / (time.perf_counter() - start)


@torch.inference_mode()
def miou(model, samples, classes, native, device):
    model.eval()
    confusion = np.zeros(classes * classes, np.int64)
    for image, mask in samples:
        size = [side // 32 * 32 for side in mask.shape[::-1]] if native else (256, 256)
        logits = model(normalise([cv2.resize(image, size)]).to(device))
        predicted = F.interpolate(logits, mask.shape, mode="bilinear")[0].argmax(0).cpu().numpy()
        pairs = (mask.astype(np.int64) * classes + predicted)[mask != VOID]
        confusion += np.bincount(pairs, minlength=classes * classes)
    matrix = confusion.reshape(classes, classes)
    union = matrix.sum(0) + matrix.sum(1) - matrix.diagonal()
    return float((matrix.diagonal()[union > 0] / union[union > 0]).mean())
