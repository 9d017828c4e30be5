"""What every YAML in conf/model must satisfy."""

import pytest
import torch
from tiny import tiny_model

from segment.core.installation import CONF
from segment.models import dinov2
from segment.models.checkpoint import BUILT_IN_NETWORKS

MODELS = sorted(file.stem for file in (CONF / "model").glob("*.yaml") if file.stem != "auto")


def images(count, height, width):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (count, height, width, 3), dtype=torch.uint8, generator=generator)


@pytest.fixture(scope="module", params=MODELS)
def built(request):
    model, network = tiny_model(request.param, 3)
    model(images(2, 64, 64))  # moves the batch norms off the identity
    return model, network


def test_its_checkpoints_load_without_trust(built):
    assert built[1]["_target_"] in BUILT_IN_NETWORKS


@pytest.mark.parametrize("size", [(37, 51), (17, 64)])
def test_any_size_gives_logits_of_each_class(built, size):
    with torch.no_grad():
        logits = built[0].eval()(images(1, *size))
    assert logits.shape[:2] == (1, 3)
    assert logits.shape[2] <= size[0] and logits.shape[3] <= size[1]
    assert logits.isfinite().all()


def test_every_learning_parameter_gets_a_gradient(built):
    model = built[0].train()
    sum(
        w * logits.square().mean() for w, logits in model.weighted_logits(images(2, 42, 33))
    ).backward()
    assert [n for n, p in model.named_parameters() if p.requires_grad and p.grad is None] == []


def test_the_inference_form_is_the_same_function_with_no_batch_norm(built):
    model, batch = built[0].eval(), images(2, 45, 30)
    fast = model.for_inference()
    with torch.no_grad():
        expected = model(batch)
        torch.testing.assert_close(fast(batch), expected, rtol=0, atol=1e-4 * expected.abs().max())
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in fast.modules())


def test_the_auxiliary_head_counts_only_in_training():
    model, _ = tiny_model("fcn_resnet50", 3, "model.aux_weight=0.4")
    assert [weight for weight, _ in model.weighted_logits(images(2, 16, 16))] == [1.0, 0.4]
    assert len(model.eval().weighted_logits(images(1, 16, 16))) == 1


@pytest.mark.parametrize("encoder", ["test_resnet", "test_convnext", "test_vit"])
def test_timm_fpn_takes_other_families_of_encoder(encoder):
    model, _ = tiny_model("timm_fpn", 3, f"model.encoder={encoder}")
    assert model(images(2, 64, 96)).shape[:2] == (2, 3)


@pytest.mark.parametrize("unfrozen", [0, 2])
def test_dinov2_gives_its_head_what_timm_computes(unfrozen):
    options = ("model.encoder=test_vit", "model.taps=[-4,-3,-1]", f"model.unfrozen={unfrozen}")
    model, _ = tiny_model("dinov2", 3, *options)
    seen, batch = [], images(1, 160, 160)
    model.network.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model.eval()(batch)
    vit = model.network.backbone
    taps = vit.forward_intermediates(model.normalise(batch), [2, 3, 5], intermediates_only=True)
    standard = [(t - t.mean(1, True)) / (t.var(1, False, True) + 1e-5).sqrt() for t in taps]
    weighed = [0.3 * standard[0], 0.3 * standard[1], standard[2]]
    torch.testing.assert_close(seen[0], torch.cat(weighed, 1), atol=1e-4, rtol=0)
    assert sum(block.norm1.weight.requires_grad for block in vit.blocks) == unfrozen


def test_timm_fpn_asks_for_sides_that_its_patches_divide():
    model, _ = tiny_model("timm_fpn", 3, "model.encoder=vit_small_patch14_dinov2")
    assert model(images(2, 2 * model.multiple, 3 * model.multiple)).shape == (2, 3, 2, 3)


def test_batch_norms_keep_up_with_a_short_run(built):
    norms = [layer for layer in built[0].modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    assert min(layer.momentum for layer in norms) >= 0.1


def test_dinov2_resamples_its_positions_bicubically():
    table = torch.randn(5, 7, 3, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.interpolate(table.permute(2, 0, 1)[None], (9, 4), mode="bicubic")
    torch.testing.assert_close(dinov2._resampled(table, (9, 4)), expected[0].permute(1, 2, 0))


def test_the_fine_path_starts_with_no_checkerboard():
    model, _ = tiny_model("timm_fpn", 3, "model.fine=8", "model.levels=2")
    cells = torch.nn.functional.pixel_shuffle(
        model.network.fine.classifier(torch.ones(1, 8, 2, 2)), 2
    )
    assert cells.std((2, 3)).max() < 1e-6 < cells.std()
