"""A rewritten network computes what its plain form does."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from segment.models.depthwise import DepthwiseConv, speed_up_depthwise
from segment.models.folding import fold_batch_norms
from segment.models.segmenter import Segmenter
from segment.models.segnet import CollapsedDecoder, MobileNetSegNet


def plain_segnet():
    """Straight from the definition, with its parameters in the same order as ours."""
    layers = [nn.Conv2d(3, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU6()]
    for a, b, stride in [(32, 64, 1), (64, 128, 2), (128, 128, 1), (128, 256, 2), (256, 256, 1)]:
        layers += [nn.Conv2d(a, a, 3, stride, 1, groups=a, bias=False), nn.BatchNorm2d(a)]
        layers += [nn.ReLU6(), nn.Conv2d(a, b, 1), nn.BatchNorm2d(b), nn.ReLU6()]
    layers += [nn.Conv2d(256, 256, 3, 1, 1), nn.BatchNorm2d(256)]
    for c in (128, 64, 32):
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(2 * c, c, 3, 1, 1), nn.BatchNorm2d(c)]
    return nn.Sequential(*layers, nn.Conv2d(32, 2, 3, 1, 1))


def assert_same_outputs_and_gradients(ours, plain, inputs):
    results = []
    for model in (ours, plain):
        leaf = inputs.clone().requires_grad_()
        output = model(leaf)[..., : inputs.shape[2], : inputs.shape[3]]
        results.append(
            (output, torch.autograd.grad(output.sin().sum(), [leaf, *model.parameters()]))
        )
    torch.testing.assert_close(*results)


def test_segnet_has_the_defined_size():
    assert sum(p.numel() for p in MobileNetSegNet(2).parameters()) == 1_113_986


@pytest.mark.parametrize("size", [(16, 24), (19, 9)])
def test_segnet_trains_as_its_definition(size):
    torch.manual_seed(0)
    ours, plain = Segmenter(MobileNetSegNet(2)).network.double(), plain_segnet().double()
    plain.load_state_dict(dict(zip(plain.state_dict(), ours.state_dict().values(), strict=True)))
    assert_same_outputs_and_gradients(ours, plain, torch.rand(2, 3, *size).double())


def test_the_collapsed_decoder_is_exact_to_the_border():
    torch.manual_seed(0)
    decoder = MobileNetSegNet(3).decoder.double().eval()
    with torch.no_grad():
        for norm in (m for m in decoder.modules() if isinstance(m, nn.BatchNorm2d)):
            norm.bias.normal_()
        collapsed = CollapsedDecoder(decoder, 256)
        for size in [(1, 1), (1, 4), (2, 2), (5, 3)]:
            cells = torch.randn(2, 256, *size).double()
            torch.testing.assert_close(collapsed(cells), decoder(cells))


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 1), (5, 2), (7, 1)])
@pytest.mark.parametrize("size", [(8, 6), (7, 9), (1, 2)])
def test_depthwise_gradients(kernel, stride, size):
    torch.manual_seed(0)
    plain = nn.Conv2d(4, 4, kernel, stride, kernel // 2, groups=4).double()
    ours = deepcopy(plain)
    speed_up_depthwise(holder := nn.Sequential(ours))
    ours = holder[0]
    assert isinstance(ours, DepthwiseConv)
    assert_same_outputs_and_gradients(ours, plain, torch.randn(3, 4, *size).double())


def test_a_convolution_that_also_bypasses_its_norm_is_not_folded():
    class Bypass(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)
            self.norm.running_mean += 1

        def forward(self, images):
            return self.norm(maps := self.conv(images)) + maps

    model, probe = Bypass().eval().requires_grad_(False), torch.randn(1, 3, 4, 4)
    expected = model(probe)
    fold_batch_norms(model, probe)
    assert torch.equal(model(probe), expected)
