from dataclasses import replace

import numpy as np
import pytest
from commands import succeed
from inference.test_predictor import Formula, noise
from tiny import tiny_checkpoint

import segment
from segment.core.bands import Bands
from segment.core.card import ModelCard
from segment.core.errors import UserError
from segment.core.geometry import Preprocessing, bilinear
from segment.core.labels import Labels
from segment.data.shapes import write_shapes
from segment.evaluate import evaluate
from segment.inference.ensemble import Ensemble
from segment.inference.options import Options
from segment.inference.predictor import Predictor
from segment.predict import predict


def test_members_see_an_image_at_their_own_size(checkpoint, tmp_path):
    files, photo = [checkpoint, tiny_checkpoint(tmp_path / "b.ckpt", size=(64, 64))], noise(50, 50)
    small, large = (segment.load(file, precision="fp32")(photo).logits for file in files)
    expected = (bilinear(small, large.shape[:2]) + large) / 2
    found = segment.load(files, precision="fp32")(photo)
    np.testing.assert_allclose(found.logits, expected, atol=1e-4)
    with pytest.raises(UserError, match="same classes"):
        segment.load([checkpoint, tiny_checkpoint(tmp_path / "two.ckpt", classes=2)])


def test_members_scale_deep_images_their_own_way():
    def member(black, white):
        setup = replace(Preprocessing("native", (32, 32)), bands=Bands(1, (), (black,), (white,)))
        return Predictor(Formula(), ModelCard({}, Labels.of("rgb"), setup))

    members = {"a": member(100, 900), "b": member(0, 700)}
    photo = noise(9, 9)[..., 0] * np.uint16(4)
    expected = np.mean([one(photo).logits for one in members.values()], 0)
    np.testing.assert_allclose(Ensemble(members, Options())(photo).logits, expected, atol=1.1)


def test_folds_are_scored_only_on_what_none_of_them_trained_on(quick, shapes, tmp_path):
    folds = tmp_path / "folds"
    succeed("train", "-m", *quick, "epochs=1", "data.folds=2", "data.fold=0,1", f"output={folds}")
    assert len(segment.load(folds).members) == 2
    runs = [file.parent for file in folds.glob("*/card.json")]
    assert predict(runs, shapes / "images/0000.jpg", output=tmp_path / "out").content["predicted"]
    for split in "val", "all":
        with pytest.raises(UserError, match="trained on all"):
            evaluate(runs, split=split, output=tmp_path / "scores")
    write_shapes(tmp_path / "new", 3, seed=5, size=(48, 56))
    assert evaluate(folds, data=tmp_path / "new", output=tmp_path / "scores").content["images"] == 3
