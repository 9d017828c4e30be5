import numpy as np
import pytest
import torch
import torch.nn.functional as F
from segmentation_models_pytorch.losses import DiceLoss
from torchmetrics.classification import MulticlassConfusionMatrix

from segment.cli.command import compose
from segment.core.installation import CONF
from segment.core.labels import VOID
from segment.scoring.metric import ConfusionMatrix
from segment.training.losses import CombinedLoss
from segment.training.schedules import Constant, Cosine, Polynomial

GENERATOR = torch.Generator().manual_seed(0)
LOGITS = torch.randn(2, 3, 6, 5, generator=GENERATOR)
TARGET = torch.tensor([0, 1, 2, VOID])[torch.randint(4, (2, 6, 5), generator=GENERATOR)]


def loss_of(*overrides):
    return CombinedLoss(
        compose("train", ["model=mobilenet_segnet", *overrides]).config["loss"],
        np.array([900, 100, 0]),
    )


def entropy(**options):
    return F.cross_entropy(LOGITS, TARGET, ignore_index=VOID, **options)


@pytest.mark.parametrize("name", [file.stem for file in (CONF / "loss").iterdir()])
def test_void_counts_for_nothing(name):
    logits, loss = LOGITS.clone().requires_grad_(), loss_of(f"loss={name}")
    loss(logits, TARGET).backward()
    assert torch.equal(logits.grad.abs().sum(1) > 0, TARGET != VOID)
    nothing = loss(logits, torch.full_like(TARGET, VOID))
    assert nothing == 0 and not torch.autograd.grad(nothing, logits)[0].any()


def test_terms_equal_the_libraries_and_combine_by_weight():
    dice = DiceLoss("multiclass", ignore_index=VOID)(LOGITS, TARGET)
    torch.testing.assert_close(loss_of("loss.dice.weight=3")(LOGITS, TARGET), entropy() + 3 * dice)


@pytest.mark.parametrize(("setting", "weights"), [("[1,2,5]", [1, 2, 5]), ("auto", [1, 3, 20])])
def test_class_weights(setting, weights):
    loss = loss_of("loss=ce", f"loss.cross_entropy.class_weights={setting}")
    torch.testing.assert_close(loss(LOGITS, TARGET), entropy(weight=torch.tensor(weights).float()))


def test_the_fcn_preset_averages_within_images_and_sums_over_the_batch():
    expected = (entropy(reduction="none").sum((1, 2)) / (TARGET != VOID).sum((1, 2))).sum()
    torch.testing.assert_close(loss_of("experiment=fcn_voc2012")(LOGITS, TARGET), expected)


def test_focal_discounts_by_the_squared_doubt():
    logits = torch.tensor([0.8, 0.1, 0.1]).log().reshape(1, 3, 1, 1)
    value = loss_of("loss=focal")(logits, torch.zeros(1, 1, 1))
    assert float(value) == pytest.approx(-(0.2**2) * np.log(0.8), rel=1e-4)


def test_schedules():
    points = (0.1, 0.2, 0.6, 1.0)
    assert [Constant(0.2)(p) for p in points] == pytest.approx([0.5, 1, 1, 1])
    assert [Polynomial(0.2, 2)(p) for p in points] == pytest.approx([0.5, 1, 0.25, 0])
    assert [Cosine(0.2)(p) for p in points] == pytest.approx([0.5, 1, 0.5, 0])


@pytest.mark.parametrize("classes", [3, 255])
def test_the_confusion_matrix_equals_torchmetrics(classes):
    ours, predicted = ConfusionMatrix(classes), LOGITS.argmax(1)
    ours.update(TARGET.byte(), predicted.byte())
    expected = MulticlassConfusionMatrix(classes, ignore_index=VOID)(predicted, TARGET)
    assert torch.equal(ours.compute(), expected)
