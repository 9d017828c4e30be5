"""MobileNet-SegNet: a depthwise-separable encoder under a decoder with no activations."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ENCODER_BLOCKS = ((32, 64, 1), (64, 128, 2), (128, 128, 1), (128, 256, 2), (256, 256, 1))
STRIDE = 8


class MobileNetSegNet(nn.Module):
    mean, std, multiple = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0), STRIDE

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.backbone = nn.Sequential(
            _activated(nn.Conv2d(3, 32, 3, stride=2, padding=1)),
            *(_separable(*block) for block in ENCODER_BLOCKS),
        )
        self.bridge = nn.Sequential(nn.Conv2d(256, 256, 3, padding=1), nn.BatchNorm2d(256))
        self.decoder: nn.Module = nn.Sequential(
            *(nn.Sequential(UpsampleConv(2 * c, c), nn.BatchNorm2d(c)) for c in (128, 64, 32)),
            nn.Conv2d(32, num_classes, 3, padding=1),
        )

    def forward(self, images: Tensor) -> Tensor:
        logits = self.decoder(self.bridge(self.backbone(images)))
        return logits[:, :, : images.shape[2], : images.shape[3]]

    def simplify(self) -> None:
        for name, layer in list(self.decoder.named_modules()):
            if isinstance(layer, UpsampleConv):
                self.decoder.set_submodule(name, layer.frozen())
        # The collapsed convolution grows with the classes, and past these is the dearer form.
        if self.num_classes <= 8:
            self.decoder = CollapsedDecoder(self.decoder, channels=256)


class UpsampleConv(nn.Conv2d):
    """Nearest 2x upsampling and a 3x3 convolution, in 4/9 of their arithmetic.

    Taps that fall on copies of one pixel are summed beforehand, which leaves a 4x4 transposed
    convolution of the same parameters.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        kernel = self._kernel()
        if not self.training or self.bias is None:
            return F.conv_transpose2d(input, kernel, self.bias, stride=2, padding=1)
        # On a CPU, the convolution's own gradient for its bias costs more than that for its kernel.
        output = F.conv_transpose2d(input, kernel, stride=2, padding=1)
        return output.add_(self.bias.to(output.dtype)[:, None, None])

    def frozen(self) -> nn.ConvTranspose2d:
        """The same function, without summing the taps anew for every image."""
        layer = nn.ConvTranspose2d(self.in_channels, self.out_channels, 4, 2, 1, device="meta")
        layer.weight, layer.bias = nn.Parameter(self._kernel(), requires_grad=False), self.bias
        return layer

    def _kernel(self) -> Tensor:
        padded = F.pad(self.weight.transpose(0, 1).flip(2, 3), (1, 1, 1, 1))
        rows = padded[:, :, 1:] + padded[:, :, :-1]
        return rows[:, :, :, 1:] + rows[:, :, :, :-1]


class CollapsedDecoder(nn.Module):
    """The affine `decoder` as one 3x3 convolution at stride 8 and a pixel shuffle.

    The zero padding of its inner layers reaches 4 pixels in, so that rim is taken from the
    decoder itself, run on strips two cells wide.
    """

    RIM = 4

    def __init__(self, decoder: nn.Module, channels: int) -> None:
        super().__init__()
        self.decoder = decoder
        # The response to an impulse in each channel, less the response to none, is the kernel.
        impulses = next(decoder.parameters()).new_zeros(channels + 1, channels, 3, 3)
        impulses[:-1, :, 1, 1] = torch.eye(channels)
        responses = F.pixel_unshuffle(decoder(impulses), STRIDE)
        self.conv = nn.Conv2d(channels, responses.shape[1], 3, padding=1)
        self.conv.weight.data = (responses[:-1] - responses[-1]).transpose(0, 1).flip(2, 3)
        self.conv.bias = nn.Parameter(responses[-1, :, 1, 1].clone())
        self.requires_grad_(False)

    def forward(self, cells: Tensor) -> Tensor:
        rim = self.RIM
        inner = F.pixel_shuffle(self.conv(cells), STRIDE)
        top, bottom = self._decode_both(cells[:, :, :2], cells[:, :, -2:])
        left, right = self._decode_both(cells[..., :2], cells[..., -2:])
        rows = torch.cat([top[:, :, :rim], inner[:, :, rim:-rim], bottom[:, :, -rim:]], dim=2)
        return torch.cat([left[..., :rim], rows[..., rim:-rim], right[..., -rim:]], dim=3)

    def _decode_both(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        both = self.decoder(torch.cat([first, second]))
        return both[: first.shape[0]], both[first.shape[0] :]


def _activated(conv: nn.Conv2d) -> nn.Sequential:
    return nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels), nn.ReLU6(inplace=True))


def _separable(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    depthwise = nn.Conv2d(inputs, inputs, 3, stride, padding=1, groups=inputs, bias=False)
    return nn.Sequential(_activated(depthwise), _activated(nn.Conv2d(inputs, outputs, 1)))
