"""Sparing a transformer the tokens that say what another one does, such as most of a sky."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_ANCHOR_STEP = 3


class Merged(nn.Module):
    """Runs `blocks` on `percent` fewer tokens, as in token merging (Bolya et al., ICLR 2023).

    Every third token is an anchor. Those that are most like an anchor are averaged with it, and
    each token then changes as its group's mean did.
    """

    def __init__(self, blocks: nn.Module, percent: int) -> None:
        super().__init__()
        self.blocks, self.percent = blocks, percent

    def forward(self, tokens: Tensor) -> Tensor:
        count = tokens.shape[1] - tokens.shape[1] * self.percent // 100
        directions = F.normalize(tokens - tokens.mean(1, keepdim=True), dim=2)
        likeness, anchor = (directions @ directions[:, ::_ANCHOR_STEP].mT).max(2)
        places = torch.arange(tokens.shape[1], device=tokens.device)
        rank = likeness.masked_fill(places % _ANCHOR_STEP == 0, -2).argsort(1).argsort(1)
        group = torch.where(rank < count, rank, rank.gather(1, anchor * _ANCHOR_STEP))
        members = (group[:, None] == places[:count, None]).to(tokens.dtype)
        means = members @ tokens / members.sum(2, keepdim=True)
        changes = (self.blocks(means) - means).flatten(0, 1)
        # ONNX Runtime copies whole rows far quicker than it gathers values.
        starts = count * torch.arange(tokens.shape[0], device=tokens.device)[:, None]
        return tokens + F.embedding(starts + group, changes)
