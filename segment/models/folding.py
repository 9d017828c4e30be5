"""Folding batch norms into the convolutions before them, in any network."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def fold_batch_norms(model: nn.Module, probe: Tensor) -> None:
    """Fold in place. A run on `probe` finds the pairs, and another shows that nothing changed."""
    expected, pairs = _trace_pairs(model, probe)
    originals: dict[str, Any] = {name: model.get_submodule(name) for pair in pairs for name in pair}
    for conv, norm in pairs:
        fused = fuse_conv_bn_eval(originals[conv], originals[norm])
        model.set_submodule(conv, fused)
        # timm's norm layers hold their activation.
        model.set_submodule(norm, getattr(originals[norm], "act", nn.Identity()))
    # A convolution whose output also goes round its norm, as in a pre-activation block, must stay.
    if not torch.allclose(model(probe), expected, atol=1e-3 * float(expected.abs().max())):
        for name, module in originals.items():
            model.set_submodule(name, module)


def _trace_pairs(model: nn.Module, probe: Tensor) -> tuple[Tensor, list[tuple[str, str]]]:
    names = {module: name for name, module in model.named_modules()}
    producers: dict[Tensor, str] = {}  # tensors hash by identity
    pairs, calls = [], Counter[str]()

    def record(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls[names[module]] += 1
        if isinstance(module, nn.Conv2d):
            producers[output] = names[module]
        elif inputs[0] in producers:
            pairs.append((producers.pop(inputs[0]), names[module]))

    layers = [module for module in names if isinstance(module, nn.Conv2d | nn.BatchNorm2d)]
    hooks = [layer.register_forward_hook(record) for layer in layers]
    output = model(probe)
    for hook in hooks:
        hook.remove()
    return output, [pair for pair in pairs if all(calls[name] == 1 for name in pair)]
