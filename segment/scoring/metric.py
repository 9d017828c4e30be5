"""The confusion matrix as training accumulates it: on the device, and summed over ranks."""

import torch
from torch import Tensor
from torchmetrics import Metric

from segment.scoring.scores import confusion


class ConfusionMatrix(Metric):
    """Truth by row. It is many times quicker than torchmetrics' own classes."""

    counts: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.add_state("counts", torch.zeros(classes**2, dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, truth: Tensor, predicted: Tensor) -> None:
        if truth.is_cpu:
            matrix = confusion(truth.numpy(), predicted.numpy(), self.classes)
            self.counts += torch.from_numpy(matrix).flatten()
        else:
            self.counts += counts_on_device(truth, predicted, self.classes)

    def compute(self) -> Tensor:
        return self.counts.reshape(self.classes, self.classes).clone()


def counts_on_device(truth: Tensor, predicted: Tensor, classes: int) -> Tensor:
    pairs = truth.int() * classes + predicted
    # Void, being the highest index, falls past the matrix's end.
    return torch.bincount(pairs.flatten(), minlength=classes**2)[: classes**2]
