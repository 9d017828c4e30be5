"""Any number of bands for a network that takes three, and so keeps its pretrained weights."""

import torch
from torch import Tensor, nn

from segment.models.layers import conv_norm_relu, resize

WIDTH = 48


class Spectral(nn.Module):
    """`mix` makes the network's three bands, at first by picking them. A small branch on all the
    bands then corrects the network's logits, pixel by pixel."""

    def __init__(self, bands: int, classes: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(bands, 3, 1, bias=False)
        self.mix.weight.data = torch.eye(bands)[torch.arange(3) % bands, :, None, None]
        self.pixels = nn.Sequential(
            nn.BatchNorm2d(bands), conv_norm_relu(bands, WIDTH, 1), conv_norm_relu(WIDTH, WIDTH, 1)
        )
        self.context = nn.Sequential(conv_norm_relu(WIDTH, WIDTH), conv_norm_relu(WIDTH, WIDTH))
        self.classifier = nn.Conv2d(WIDTH, classes, 1)

    def forward(self, logits: Tensor, images: Tensor) -> Tensor:
        spectra = self.pixels(images)
        return resize(logits, images.shape[2:]) + self.classifier(spectra + self.context(spectra))
