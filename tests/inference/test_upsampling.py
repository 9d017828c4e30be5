import tracemalloc

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from segment.core.geometry import bilinear, resize_mask
from segment.inference.torch_backend import interpolated_argmax
from segment.inference.upsampling import upsampled_argmax


def by_torch(logits, size):
    maps = torch.from_numpy(logits).permute(2, 0, 1)[None].double()
    return F.interpolate(maps, size, mode="bilinear")[0].permute(1, 2, 0).numpy()


@pytest.mark.parametrize("seed", range(40))
def test_upsampling_equals_torch(seed):
    random = np.random.default_rng(seed)
    classes = [2, 3, 21, 255][seed % 4]
    grid, size = (tuple(random.integers(1, most, 2).tolist()) for most in (30, 90))
    # Regions as well as noise, so that both agreed and contested cells occur.
    regions = by_torch(random.normal(size=(3, 3, classes)), grid)
    logits = (regions + random.normal(0, 0.05, regions.shape)).astype(np.float32)
    expected = by_torch(logits, size)
    top = np.sort(expected, -1)
    clear = top[..., -1] - top[..., -2] > 1e-5

    np.testing.assert_allclose(bilinear(logits, size), expected, atol=1e-4)
    assert clear.mean() > 0.99
    assert (upsampled_argmax(logits, size) == expected.argmax(-1))[clear].all()
    on_device = interpolated_argmax(torch.from_numpy(logits).permute(2, 0, 1), size, 0.0).numpy()
    assert (on_device == expected.argmax(-1))[clear].all()


def test_a_class_can_win_between_pixels_where_it_wins_at_none():
    logits = np.array([[[4, 0, 3], [0, 4, 3]]], np.float32)
    assert upsampled_argmax(logits, (1, 8)).tolist() == [[0, 0, 0, 2, 2, 1, 1, 1]]


@pytest.mark.parametrize("most", [0, 2**25], ids=["huge", "usual"])
def test_the_margin_is_applied_after_resizing(most, monkeypatch):
    monkeypatch.setattr("segment.inference.upsampling._LEAD_PIXELS", most)
    logits = np.random.default_rng(0).normal(size=(5, 7, 2)).astype(np.float32)
    full = by_torch(logits, (33, 41))
    expected = full[..., 1] - full[..., 0] > 0.8
    assert (upsampled_argmax(logits, (33, 41), 0.8) == expected).all()
    on_device = interpolated_argmax(torch.from_numpy(logits).permute(2, 0, 1), (33, 41), 0.8)
    assert (on_device.numpy() == expected).all()


def test_full_size_logits_are_never_made():
    logits = np.random.default_rng(0).normal(size=(20, 20, 150)).astype(np.float32)
    tracemalloc.start()
    upsampled_argmax(logits, (600, 600))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * 600 * 150 * 4 / 10


@pytest.mark.parametrize("size", [(10, 7), (47, 65)])
def test_a_resized_mask_stays_on_its_photo(size):
    mask = np.random.default_rng(0).integers(256, size=(30, 21), dtype=np.uint8)
    expected = F.interpolate(torch.from_numpy(mask)[None, None], size, mode="nearest-exact")
    assert np.mean(resize_mask(mask, size) == expected[0, 0].numpy()) > 0.95
