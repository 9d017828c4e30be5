import pytest
import torch
from lightning.pytorch import Callback
from tiny import weights_of

import segment

STEM = "model.network.backbone.0"


class FreezeStem(Callback):
    def on_train_start(self, trainer, module):
        module.get_submodule(STEM).eval()


@pytest.mark.parametrize("name", ["best", "last"])
def test_statistics_do_not_recall_earlier_steps(name, quick, tmp_path):
    """With weights that stand still, a running average would still be on its way."""
    short, long = (
        weights_of(
            segment.fit(*quick, "optimizer.lr=0", f"epochs={n}", f"output={tmp_path}/{n}"), name
        )
        for n in (1, 2)
    )
    variances = [key for key in short if key.endswith("running_var")]
    assert all(torch.equal(short[key], long[key]) for key in variances)
    assert (short[f"{STEM}.1.running_var"] < 0.59).all()  # 0.9 ** 5 of the start would be left


def test_a_frozen_norm_keeps_its_statistics(quick, tmp_path):
    freeze = f"+trainer.callbacks.freeze={{_target_:{__name__}.FreezeStem}}"
    weights = weights_of(segment.fit(*quick, "epochs=1", freeze, f"output={tmp_path}"))
    assert (weights[f"{STEM}.1.running_var"] == 1).all()
