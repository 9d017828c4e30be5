"""Quicker gradients for depthwise convolutions on a CPU.

oneDNN has no direct kernel for the input gradient of a strided one in bf16, nor for the weight
gradient of a wide one, and its fallbacks take 10 to 100 times as long as the forward pass.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_input, conv2d_weight


def speed_up_depthwise(network: nn.Module) -> None:
    """Replace the slow layers by ones with the same parameters, under the same names."""
    for name, layer in list(network.named_modules()):
        if name and type(layer) is nn.Conv2d and _is_slow(layer):
            network.set_submodule(name, DepthwiseConv(layer))


def _is_slow(conv: nn.Conv2d) -> bool:
    plain = conv.padding_mode == "zeros" and isinstance(conv.padding, tuple)
    depthwise = conv.groups == conv.in_channels == conv.out_channels > 1
    awkward = max(conv.stride) > 1 or max(conv.kernel_size) > 3
    return plain and depthwise and awkward and conv.dilation == (1, 1)


class DepthwiseConv(nn.Conv2d):
    def __init__(self, conv: Any) -> None:
        channels, geometry = conv.groups, (conv.kernel_size, conv.stride, conv.padding)
        super().__init__(channels, channels, *geometry, groups=channels, device="meta")
        self.weight, self.bias = conv.weight, conv.bias

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or input.device.type != "cpu" or torch.compiler.is_compiling():
            return super().forward(input)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else input.dtype
        output = _Depthwise.apply(input.to(dtype), self.weight.to(dtype), self.stride, self.padding)
        return output if self.bias is None else output + self.bias.to(dtype)[:, None, None]


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
        context.save_for_backward(maps, weight)
        context.geometry = (stride, padding, 1, len(weight))
        return F.conv2d(maps, weight, None, *context.geometry)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        maps, weight = context.saved_tensors
        stride, padding, _, channels = geometry = context.geometry
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        dtype = torch.promote_types(maps.dtype, torch.float32) if max(stride) > 1 else maps.dtype
        of_maps = conv2d_input(maps.shape, weight.to(dtype), gradient.to(dtype), *geometry)
        height, width = weight.shape[2:]
        if max(height, width) <= 3:
            return of_maps, conv2d_weight(maps, weight.shape, gradient, *geometry), None, None
        # Each map convolved with its own gradient, which is a forward pass again.
        planes = maps.permute(2, 3, 0, 1).flatten(2)[None].permute(0, 3, 1, 2)
        kernels = gradient.flatten(0, 1)[:, None]
        sums = F.conv2d(planes, kernels, None, 1, padding, stride, len(kernels))
        of_weight = sums[0, :, :height, :width].reshape(-1, channels, 1, height, width).sum(0)
        return of_maps, of_weight, None, None
