"""How long DINOv2 takes over an image, which differs severalfold between machines."""

import platform
from contextlib import suppress
from statistics import median
from timeit import repeat

import torch
from timm.models.vision_transformer import Block

from segment.core.errors import UserError
from segment.core.files import cache_folder, digest, read_json, write_json

USUAL_PACE, GPU_PACE = 1.8, 250.0
"""In server cores at fp32, the unit of `encoding_seconds`."""
TOLERANCE = 1.2
"""Within this factor the pace that was measured last stands, so that a sweep's trials agree."""
BLOCKS, WIDTH, HEADS, SIDE, PATCH = 12, 384, 6, 308, 14
OTHER_WORK = 1.15
"""Cutting windows, storing their features, and a machine's ups and downs."""


def encoding_seconds(side: float, pace: float) -> float:
    tokens = (side / PATCH) ** 2
    return (10 + 0.6 * tokens + 2.2e-4 * tokens**2) / 1000 / pace


def cpu_pace(dtype: torch.dtype) -> float:
    pace = encoding_seconds(SIDE, 1) / (OTHER_WORK * BLOCKS * _block_seconds(dtype))
    file = cache_folder("pace", digest(platform.node(), torch.get_num_threads(), str(dtype)))
    with suppress(UserError, OSError):
        if 1 / TOLERANCE < (known := read_json(file)) / pace < TOLERANCE:
            return known
    with suppress(UserError):
        write_json(file, pace)
    return pace


@torch.no_grad()
def _block_seconds(dtype: torch.dtype) -> float:
    with torch.random.fork_rng([]):
        block, tokens = Block(WIDTH, HEADS).eval(), torch.randn(1, (SIDE // PATCH) ** 2, WIDTH)
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype != torch.float32):
        return median(repeat(lambda: block(tokens), number=1, repeat=15))
