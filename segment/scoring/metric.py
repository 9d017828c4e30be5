"""The confusion matrix as training accumulates it: on the device, and summed over ranks."""

import torch
from torch import Tensor
from torchmetrics import Metric


class ConfusionMatrix(Metric):
    """Truth by row. One `bincount` is many times quicker than torchmetrics' own classes."""

    counts: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.add_state("counts", torch.zeros(classes**2, dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, truth: Tensor, predicted: Tensor) -> None:
        pairs = truth.int() * self.classes + predicted
        # Void, being the highest index, falls past the matrix's end.
        self.counts += torch.bincount(pairs.flatten(), minlength=self.classes**2)[: self.classes**2]

    def compute(self) -> Tensor:
        return self.counts.reshape(self.classes, self.classes).clone()
