"""Muon (Jordan et al.), which learns more from each step than AdamW, and so suits short runs.

Those of torch and timm compute in bf16, which is slow on most CPUs.
"""

from collections.abc import Callable
from math import sqrt
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.adamw import adamw
from torch.optim.optimizer import ParamsT

NARROWEST = 16
"""A narrower matrix, such as a depthwise kernel, has too few directions to balance."""
MOST_WORK = 2**25
"""Of a matrix's size times its shorter side. Past it, more steps are the better use of the time."""
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.775, 2.0315), 4
ADAM_SIZE = 0.2
"""The root mean square of AdamW's usual update (Liu et al.). Matching it, one rate serves both."""


class Muon(Optimizer):
    """Orthogonalises the momentum of weight matrices, and gives all else to AdamW.

    So it does with a whole parameter group whose `name` is `backbone`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        fused: bool = True,
    ) -> None:
        settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, settings | {"fused": fused})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            others = []
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if group.get("name") != "backbone" and _suits(weight):
                    self._muon(weight, group)
                else:
                    others.append(weight)
            self._adamw(others, group)
        return loss

    def _muon(self, weight: Any, group: dict[str, Any]) -> None:
        state, beta = self.state[weight], group["betas"][0]
        if not state:
            state["exp_avg"] = torch.zeros_like(weight)
        ahead = weight.grad.lerp(state["exp_avg"].lerp_(weight.grad, 1 - beta), beta)  # Nesterov's
        update = orthogonalised(ahead.flatten(1))
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.sub_(
            update.reshape_as(weight), alpha=group["lr"] * ADAM_SIZE * sqrt(max(update.shape))
        )

    def _adamw(self, weights: list[Any], group: dict[str, Any]) -> None:
        for weight in weights:
            if not (state := self.state[weight]):
                state["step"] = torch.zeros((), device=weight.device if group["fused"] else "cpu")
                state["exp_avg"], state["exp_avg_sq"] = (torch.zeros_like(weight) for _ in range(2))
        means, squares, steps = (
            [self.state[weight][key] for weight in weights]
            for key in ("exp_avg", "exp_avg_sq", "step")
        )
        adamw(
            weights,
            [weight.grad for weight in weights],
            means,
            squares,
            [],
            steps,
            **{key: group[key] for key in ("lr", "eps", "weight_decay", "fused")},
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            amsgrad=False,
            maximize=False,
        )


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its larger singular values brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix


def _suits(weight: Tensor) -> bool:
    shorter = min(len(weight), weight[0].numel()) if weight.ndim > 1 else 0
    return shorter >= NARROWEST and shorter * weight.numel() <= MOST_WORK
