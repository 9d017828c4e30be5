import pytest
import torch

from segment.training.muon import Muon, orthogonalised


def stepped(kind, shape, name="head"):
    """The change in a weight after each of three steps."""
    generator = torch.Generator().manual_seed(0)
    weight = torch.randn(shape, generator=generator).requires_grad_()
    optimizer, changes = kind([{"params": [weight], "name": name}], lr=0.01), []
    for _ in range(3):
        before, weight.grad = weight.detach().clone(), torch.randn(shape, generator=generator)
        optimizer.step()
        changes.append(weight.detach() - before)
    return torch.stack(changes)


@pytest.mark.parametrize("shape", [(16, 80), (80, 16)])
def test_the_directions_stay_and_their_lengths_come_near_one(shape):
    left, _, right = torch.linalg.svd(torch.rand(shape), full_matrices=False)
    result = orthogonalised(left * torch.linspace(1, 20, 16) @ right)
    lengths = left.T @ result @ right.T
    torch.testing.assert_close(lengths, lengths.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < lengths.diag().min() < lengths.diag().max() < 1.25


def test_a_matrix_moves_as_under_the_muon_of_torch():
    def theirs(groups, lr):
        return torch.optim.Muon(groups, lr, 0.01, 0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw")

    expected = stepped(theirs, (16, 36))
    kernel = stepped(Muon, (16, 4, 3, 3)).flatten(2)
    torch.testing.assert_close(kernel, expected, rtol=0, atol=0.1 * expected.abs().max())


@pytest.mark.parametrize(
    ("shape", "name"),
    [((32,), "head"), ((32, 1, 3, 3), "head"), ((512, 512), "head"), ((32, 32), "backbone")],
)
def test_all_else_moves_as_under_adamw(shape, name):
    torch.testing.assert_close(stepped(Muon, shape, name), stepped(torch.optim.AdamW, shape, name))
