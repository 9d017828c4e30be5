import re
import shutil
import subprocess
import sys
import tempfile
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import MappingProxyType

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from commands import refuse, succeed
from tiny import TINY_DINO, tiny_checkpoint, tiny_model

import segment
from segment.core.bands import Bands
from segment.core.card import CARD_KEY, ModelCard
from segment.core.errors import UserError
from segment.core.files import read_json
from segment.core.geometry import Preprocessing
from segment.core.images import read_photo
from segment.core.labels import Labels
from segment.data.dataset import Item, Sample
from segment.inference.exporting.quantization import Quantizer, quantize
from segment.inference.exporting.standalone import make_standalone
from segment.inference.exporting.tracing import to_onnx, write_approximate, write_verified
from segment.inference.onnx_backend import OnnxBackend
from segment.models.checkpoint import read_checkpoint
from segment.models.merging import Merged
from segment.models.segmenter import Segmenter

CARD = ModelCard({}, Labels.of("rgb"), Preprocessing("stretch", (32, 32)))
PHOTOS = list(np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8))


@pytest.fixture(scope="module")
def exported(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("导出 [1]")
    text = succeed("export", f"checkpoint={checkpoint}", f"output={folder}")
    assert "generated images" in text and "any number of images of any size" in text
    assert [path.name for path in folder.glob("[!.]*")] == ["model.onnx"]
    return folder / "model.onnx"


def export_network(network, path):
    onnx.save(to_onnx(Segmenter(network), CARD), path)


def test_an_export_predicts_like_its_checkpoint(exported, checkpoint, photos):
    for options in ({}, {"flip": True, "scales": [1, 1.5], "tile": 32, "batch_size": 2}):
        expected = segment.load(checkpoint, precision="fp32", **options)(photos / "0000.jpg")
        found = segment.load(exported, **options)(photos / "0000.jpg")
        np.testing.assert_allclose(found.logits, expected.logits, atol=1e-3)
    assert_names_no_file(exported)


def test_predicting_from_an_export_imports_no_torch(exported, photos, tmp_path):
    keys = f"checkpoint={exported}", f"input={photos}", f"output={tmp_path / 'out'}"
    command = sys.executable, "-X", "importtime", "-m", "segment.predict", *keys
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "4 images in" in done.stdout
    assert "onnxruntime" in imported and not imported & {"torch", "lightning"}


OF_0_2 = """
import json, cv2, numpy as np, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
card = json.loads(session.get_modelmeta().custom_metadata_map["segment_card"])
setup = card["preprocessing"]
photo = cv2.cvtColor(cv2.imread("photo.jpg"), cv2.COLOR_BGR2RGB)
sides = np.array(setup["size"] if setup["resize"] == "stretch" else photo.shape[:2], float)
if setup["resize"] != "native":
    sides *= setup["zoom"] * np.sqrt(np.prod(setup["size"]) / np.prod(sides))
height, width = (max(1, round(side / setup["multiple"])) * setup["multiple"] for side in sides)
small = photo
while small.shape[0] >= 2 * height and small.shape[1] >= 2 * width:
    small = cv2.resize(small, (small.shape[1] // 2, small.shape[0] // 2))
logits = session.run(None, {"images": cv2.resize(small, (width, height))[None]})[0][0]
planes = [cv2.resize(plane, photo.shape[1::-1]) for plane in logits.transpose(2, 0, 1)]
mask = np.array(card["labels"]["ids"])[np.argmax(planes, axis=0)]
"""


@pytest.mark.parametrize("size", [(420, 300), (333, 61), (90, 700)])
def test_the_documented_lines_and_those_of_0_2_run_with_onnxruntime_alone(
    exported, photos, tmp_path, monkeypatch, size
):
    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    shutil.copy(exported, "model.onnx")
    noise = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    cv2.imwrite("photo.jpg", cv2.resize(cv2.imread(photos / "0000.jpg"), size) // 2 + noise // 2)
    predictor = segment.load(exported)
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names := {})
    assert (names["mask"] == predictor("photo.jpg").mask).mean() > 0.995
    exec(OF_0_2, names)
    given = cv2.resize(names["small"], (names["width"], names["height"]))
    np.testing.assert_allclose(names["logits"], predictor(given).logits, atol=1e-3)


def test_an_export_of_0_2_still_opens(tmp_path):
    model = to_onnx(Segmenter(passing_on()), CARD)
    for node in model.graph.node:
        node.input[:] = ["images" if name == "resized" else name for name in node.input]
    model.graph.input[0].name = "images"
    onnx.save(model, file := tmp_path / "old.onnx")
    assert segment.load(file)(PHOTOS[0]).mask.shape == (32, 32)


@pytest.mark.parametrize(
    ("setup", "ids"),
    [
        (Preprocessing("scale", (48, 64), 1.3, 8), (0, 1, 2)),
        (Preprocessing("stretch", (40, 24), 1, 8), (4, 300, 9)),
        (Preprocessing("native", (64, 64), 1.5, 14), (0, 255, 7)),
        (Preprocessing("native", (64, 64), 0.4), (0, 1, 2)),
        (Preprocessing("scale", (32, 32), bands=Bands(5, (4, 1, 2), (9, 0, 50), (900,) * 3)), None),
        (Preprocessing("scale", (32, 32), bands=Bands(1, (), (-200,), (800,))), None),
        (Preprocessing("scale", (32, 32), bands=Bands(4, (2,))), None),
    ],
)
def test_the_file_alone_does_what_predict_does(setup, ids, tmp_path):
    card = replace(CARD, labels=Labels.of("rgb", ids), preprocessing=setup)
    make_standalone(model := deepcopy(traced()), card, 0)
    onnx.helper.set_model_props(model, {CARD_KEY: card.to_json()})
    onnx.checker.check_model(model)
    onnx.save(model, file := tmp_path / "model.onnx")
    session, predictor = onnxruntime.InferenceSession(file), segment.load(file, tile=None)
    for size in (301, 417), (64, 80), (56, 88), (64, 88), (20, 33), (3, 4000), (1, 1):
        coarse = np.random.default_rng(0).random((5, 6, setup.bands.count), np.float32)
        photo = np.atleast_3d(cv2.resize(coarse, size[::-1]))
        photo = photo * 1000 if setup.bands.white else (photo * 255).astype(np.uint8)
        logits, mask = session.run(None, {"images": np.stack([photo, photo])})
        expected = predictor(photo)
        np.testing.assert_allclose(logits[1], expected.logits, atol=0.04)
        assert mask.shape == (2, *size) and np.mean(mask == expected.mask) > 0.995


@cache
def traced():
    return to_onnx(Segmenter(passing_on()), CARD)


def test_a_threshold_is_in_the_file_and_predict_heeds_it(checkpoint, photos, tmp_path):
    assert "two classes" in refuse("export", f"checkpoint={checkpoint}", "threshold=0.3")
    two, photo = tiny_checkpoint(tmp_path / "two.ckpt", classes=2), read_photo(photos / "0000.jpg")
    plain = segment.load(two, precision="fp32")(photo)
    threshold = round(float(np.quantile(plain.probabilities[..., 1], 0.9)), 4)
    succeed("export", f"checkpoint={two}", f"threshold={threshold}", f"output={tmp_path}")
    [mask] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        ["mask"], {"images": photo[None]}
    )
    assert mask.mean() == pytest.approx(0.1, abs=0.01)
    assert segment.load(tmp_path)(photo).mask.mean() == pytest.approx(0.1, abs=0.01)
    assert np.mean(segment.load(tmp_path, threshold=0.5)(photo).mask == plain.mask) > 0.999


@pytest.mark.parametrize("model", ["timm_fpn", "dinov2"])
def test_the_light_models_export_with_free_sizes(model, tmp_path):
    checkpoint = tiny_checkpoint(tmp_path / "model.ckpt", model, size=(64, 64))
    text = succeed("export", f"checkpoint={checkpoint}", f"output={tmp_path}")
    assert "any number of images of any size" in text


class FixedShape(torch.nn.Module):
    def forward(self, images):
        return images * torch.linspace(0, 1, 32 * 32).view(32, 32) / int(images.shape[0])


def test_a_network_that_fixes_its_shape_exports_at_that_shape(tmp_path):
    path, segmenter = tmp_path / "fixed.onnx", Segmenter(FixedShape())
    assert "one image at a time" in write_verified(path, segmenter, CARD, PHOTOS)
    make_standalone(model := onnx.load(path), CARD, 0)
    onnx.save(model, path)
    photo = np.zeros((1, 50, 70, 3), np.uint8)
    assert onnxruntime.InferenceSession(path).run(["mask"], {"images": photo})[0].shape[2] == 70
    with pytest.raises(UserError, match="cannot run on images of 1x64x64"):
        segment.load(path, scales=[2])(PHOTOS[0])


def test_a_graph_that_differs_from_torch_is_not_kept(checkpoint, exported, tmp_path, monkeypatch):
    model = onnx.load(exported)
    weights = next(tensor for tensor in model.graph.initializer if len(tensor.dims) == 4)
    weights.raw_data = (onnx.numpy_helper.to_array(weights) * 1.1).tobytes()
    monkeypatch.setattr("segment.inference.exporting.tracing.to_onnx", lambda *_: model)
    assert "differs" in refuse("export", f"checkpoint={checkpoint}", f"output={tmp_path}")
    assert not (tmp_path / "model.onnx").exists()


def test_foreign_and_truncated_files_are_refused(exported, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(exported.read_bytes()[:5000])
    with pytest.raises(UserError, match="not a whole ONNX model"):
        segment.load(tmp_path / "cut.onnx")
    model = onnx.load(exported)
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "foreign.onnx")
    with pytest.raises(UserError, match="no model card"):
        segment.load(tmp_path / "foreign.onnx")


def test_int8_needs_data(checkpoint, tmp_path):
    keys = f"checkpoint={checkpoint}", f"output={tmp_path}", "int8=true"
    assert "data=" in refuse("export", *keys)


def test_int8_prints_the_score_that_evaluate_finds(trained_run, shapes, tmp_path):
    text = succeed("export", f"checkpoint={trained_run}", f"output={tmp_path}", "int8=true")
    before, after = map(float, re.findall(r"mIoU ([\d.]+) +[\d.]+ images/s", text))
    assert after >= before - 0.0101
    model = onnx.load(file := tmp_path / "model.onnx")
    assert any(tensor.data_type == onnx.TensorProto.INT8 for tensor in model.graph.initializer)
    assert_names_no_file(file, shapes.name, tempfile.gettempdir() + "/")
    photo = read_photo(shapes / "images/0000.jpg")
    [mask] = onnxruntime.InferenceSession(file).run(["mask"], {"images": photo[None]})
    assert np.mean(mask == segment.load(file)(photo).mask) > 0.99
    keys = f"checkpoint={file}", f"output={tmp_path}"
    assert "data.root=" in refuse("evaluate", *keys)
    succeed("evaluate", *keys, f"data.root={shapes}")
    assert read_json(tmp_path / "metrics.json")["miou"] == pytest.approx(after, abs=1e-4)


def assert_names_no_file(export, *words):
    content = export.read_bytes()
    words = *words, "site-packages", "segmenter.py", str(Path(segment.__file__).parent)
    assert [word for word in words if word.encode() in content] == []


def test_an_export_keeps_no_name_that_its_user_gave(tmp_path):
    keys = "root", "images", "masks", "train_split", "val_split", "group", "a_key_of_their_own"
    settings = dict.fromkeys(keys, "secret") | {"layout": {"_target_": "secret", "in": "secret"}}
    card = replace(
        CARD,
        network={"_target_": "secret.Network", "prototypes": "secret"},
        data={"settings": settings | {"binary": True}, "train": "1f:fd:f4"},
        provenance={"teacher": "secret", "seed": 3},
    )
    onnx.save(to_onnx(Segmenter(passing_on()), card), file := tmp_path / "model.onnx")
    assert_names_no_file(file, "secret")
    kept = segment.load(file).card.data
    assert kept == {"settings": {"binary": True, "val_split": "auto"}, "train": "1f:fd:f4"}


def test_an_export_is_scored_on_the_split_of_a_list_that_it_does_not_name(quick, shapes, tmp_path):
    (listed := tmp_path / "ward 7.txt").write_text("0003\n0011\n0012\n")
    succeed("train", *quick, "epochs=1", f"data.val_split={listed}", f"output={tmp_path / 'run'}")
    card = read_checkpoint(tmp_path / "run")[1]
    classes = len(card.labels)
    onnx.save(to_onnx(Segmenter(passing_on(3, classes)), card), file := tmp_path / "model.onnx")
    assert_names_no_file(file, "ward 7", shapes.name)

    text = succeed("evaluate", f"checkpoint={file}", f"data.root={shapes}", f"output={tmp_path}")

    assert "Warning" not in text
    scored = re.findall(r"^\d+", (tmp_path / "per_image.csv").read_text("utf-8"), re.M)
    assert sorted(scored) == ["0003", "0011", "0012"]


def test_cuda_that_cannot_start_is_not_replaced_by_the_cpu_unnoticed(exported, monkeypatch):
    """As with onnxruntime-gpu and no cuDNN: the provider is listed, and the session lacks it."""
    session = onnxruntime.InferenceSession(exported)
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_, **__: session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(UserError, match="cannot start CUDA"):
        segment.load(exported, device="cuda")
    assert "on cpu" in repr(segment.load(exported))


def passing_on(inputs=3, outputs=3):
    layer = torch.nn.Conv2d(inputs, outputs, 1)
    torch.nn.init.dirac_(layer.weight)
    torch.nn.init.zeros_(layer.bias)
    return layer


def fragile():
    """Two layers that change nothing, but between which an outlier takes up all of int8's range."""
    first, second = passing_on(3, 4), passing_on(4, 3)
    first.bias.data[3] = 1e4
    return [first, second]


class BrightestChannel:
    """Data that a network of `passing_on` layers gets right."""

    splits = MappingProxyType(dict.fromkeys(("train", "val"), (Item("", (32, 32), "", ""),) * 4))
    mask = np.random.default_rng(0).integers(3, size=(32, 32), dtype=np.uint8)

    def read(self, item):
        return Sample(255 * np.eye(3, dtype=np.uint8)[self.mask], self.mask)


def test_sensitive_layers_stay_in_float(tmp_path):
    sound = [passing_on() for _ in range(4)]
    network = torch.nn.Sequential(*sound[:2], *fragile(), *sound[2:])
    export_network(network, source := tmp_path / "float.onnx")
    result = quantize(source, tmp_path / "int8.onnx", CARD, BrightestChannel(), max_loss=1)
    assert (result.form, result.after.miou) == ("4 of 6 layers in int8", 1)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_approximate_form_is_kept_only_if_the_score_holds(sign, tmp_path):
    onnx.save(traced(), source := tmp_path / "float.onnx")
    (layer := passing_on()).weight.data *= sign
    export_network(layer, quick := tmp_path / "quick.onnx")
    result = quantize(source, tmp_path / "int8.onnx", CARD, BrightestChannel(), 1, quick)
    assert (result.after.miou, "approximate" in str(result)) == (1, sign == 1)


def test_smoothing_evens_out_a_norms_channels_and_changes_no_logit(tmp_path):
    class Normed(torch.nn.Sequential):
        def forward(self, images):
            return super().forward(images.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    torch.manual_seed(0)
    network = Normed(torch.nn.LayerNorm(3), torch.nn.Linear(3, 3))
    network[0].weight.data, network[0].bias.data = torch.tensor([[1, 2, 400.0], [1, -1, 3]])
    export_network(network, source := tmp_path / "float.onnx")
    model = Quantizer(source, [np.stack(PHOTOS)], tmp_path).model
    onnx.save(model, smoothed := tmp_path / "smoothed.onnx")
    before, after = (OnnxBackend(file).logits(np.stack(PHOTOS)) for file in (source, smoothed))
    np.testing.assert_allclose(after, before, atol=1e-3)
    [norm] = (node for node in model.graph.node if node.op_type == "LayerNormalization")
    [gains] = (
        onnx.numpy_helper.to_array(t) for t in model.graph.initializer if t.name == norm.input[1]
    )
    assert gains.max() / gains.min() < 40


def test_merging_tokens_that_are_equal_changes_nothing():
    torch.manual_seed(0)
    tokens, layer = torch.randn(2, 12, 8), torch.nn.Linear(8, 8)
    tokens[0, [1, 2, 7]], tokens[1, [4, 10, 11]] = tokens[0, [9, 9, 0]], tokens[1, [0, 3, 6]]
    seen = []
    layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[1]))
    torch.testing.assert_close(Merged(layer, 25)(tokens), layer(tokens))
    assert seen == [9, 12]


def test_dinov2s_approximate_form_exports_with_free_sizes(tmp_path):
    segmenter = tiny_model("dinov2", 3, *TINY_DINO[1:])[0].eval()
    card = replace(CARD, preprocessing=Preprocessing("scale", (64, 64), multiple=16))
    file = write_approximate(tmp_path / "quick.onnx", segmenter, card)
    images = np.random.default_rng(0).integers(256, size=(3, 80, 112, 3), dtype=np.uint8)
    exact = segmenter(torch.from_numpy(images))
    segmenter.network.approximate()
    expected = segmenter(torch.from_numpy(images))
    assert not torch.equal(exact, expected)
    expected = expected.detach().permute(0, 2, 3, 1)
    np.testing.assert_allclose(OnnxBackend(file).logits(images), expected, atol=1e-3)


def test_int8_is_refused_where_nothing_helps(tmp_path):
    export_network(torch.nn.Sequential(*fragile()), source := tmp_path / "float.onnx")
    with pytest.raises(UserError, match="loses at least"):
        quantize(source, tmp_path / "int8.onnx", CARD, BrightestChannel(), max_loss=1)
