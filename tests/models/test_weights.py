import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import timm
import torch
import torchvision
from commands import succeed
from safetensors.torch import save_file
from tiny import TINY_DINO, tiny_model

from segment.core.errors import UserError
from segment.core.labels import Labels
from segment.models.checkpoint import load_model
from segment.models.segmenter import Segmenter
from segment.models.weights import load_earlier, load_pretrained

LRASPP = "lraspp_mobilenet_v3_large"


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Points a torchvision weights name at a loopback server."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    server = HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(weights, state):
        name = "absent-00.pth"
        if state:
            torch.save(state, file := tmp_path / "state")
            name = f"net-{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}.pth"
            file.rename(tmp_path / name)
        monkeypatch.setattr(weights.value, "url", f"http://127.0.0.1:{server.server_port}/{name}")

    yield publish
    server.shutdown()
    server.server_close()


def test_a_torchvision_name_fills_the_backbone(serve):
    source = torchvision.models.mobilenet_v3_large()
    serve(torchvision.models.MobileNet_V3_Large_Weights.IMAGENET1K_V2, source.state_dict())
    network = tiny_model(LRASPP)[0].network
    load_pretrained(Segmenter(network), "IMAGENET1K_V2")
    assert torch.equal(network.backbone["16"][0].weight, source.features[16][0].weight)


def test_whole_network_weights_fill_all_that_fits(serve, caplog):
    caplog.set_level("INFO", "segment")
    models = torchvision.models.segmentation
    source = models.lraspp_mobilenet_v3_large(weights_backbone=None)
    serve(models.LRASPP_MobileNet_V3_Large_Weights.DEFAULT, source.state_dict())
    network = tiny_model(LRASPP)[0].network
    load_pretrained(Segmenter(network), "COCO_WITH_VOC_LABELS_V1")
    assert torch.equal(network.classifier.cbr[0].weight, source.classifier.cbr[0].weight)
    said = "Starting fresh: classifier.low_classifier, classifier.high_classifier."
    assert said in caplog.text


def test_weights_that_cannot_be_fetched_name_the_alternatives(serve):
    serve(torchvision.models.MobileNet_V3_Large_Weights.IMAGENET1K_V2, None)
    for weights in ("IMAGENET1K_V2", "IMAGENET9", "timm/not_in_the_cache", "missing.pt"):
        with pytest.raises(UserError, match=r"(?s)Cannot get.*IMAGENET1K_V1.*Hugging Face.*null"):
            load_pretrained(tiny_model(LRASPP)[0], weights)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Puts weights in the cache of the Hugging Face hub, and gives their folder."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))

    def cache(hub_id, state):
        repository = tmp_path / f"models--{hub_id.replace('/', '--')}"
        (snapshot := repository / "snapshots" / "abc").mkdir(parents=True)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text("abc")
        save_file(state, snapshot / "model.safetensors")
        return snapshot

    return cache


@pytest.mark.parametrize("encoder", ["test_resnet", "test_convnext", "test_vit", "densenet121"])
def test_a_hub_id_fills_a_feature_extractor(encoder, hub):
    source = timm.create_model(encoder).state_dict()
    hub("someone/net", {key: torch.full_like(value, 7) for key, value in source.items()})
    network = tiny_model("timm_fpn", 3, f"model.encoder={encoder}")[0].network
    load_pretrained(Segmenter(network), "someone/net")
    assert all((parameter == 7).all() for parameter in network.backbone.parameters())


def normalisation(model):
    return (torch.cat([model.mean, model.std]) / 255).tolist()


def test_timms_weights_bring_their_normalisation(hub):
    """These share their shapes with the encoder, whose own weights have ImageNet's values."""
    name = "tf_mobilenetv3_small_100.in1k"
    hub(f"timm/{name}", timm.create_model(name).state_dict())
    model = tiny_model("timm_fpn", 3, "model.encoder=mobilenetv3_small_100")[0]
    load_pretrained(model, f"timm/{name}")
    assert normalisation(model) == pytest.approx([0.5] * 6)


def test_the_normalisation_in_a_config_lasts_through_runs(hub, quick, tmp_path):
    folder = hub("someone/net", timm.create_model("test_vit").state_dict())
    config = {"pretrained_cfg": {"mean": [0.1, 0.2, 0.3], "std": [0.4, 0.6, 0.8]}}
    (folder / "config.json").write_text(json.dumps(config))
    keys, expected = (*quick, *TINY_DINO, "epochs=1"), pytest.approx([0.1, 0.2, 0.3, 0.4, 0.6, 0.8])

    succeed("train", *keys, "model.weights=someone/net", f"output={tmp_path / 'a'}")
    succeed("train", *keys, f"init_from={tmp_path / 'a'}", f"output={tmp_path / 'b'}")

    assert normalisation(load_model(tmp_path / "b")[0].for_inference()) == expected
    model = tiny_model("timm_fpn", 3, "model.encoder=test_vit")[0]
    load_pretrained(model, str(folder / "model.safetensors"))
    assert normalisation(model) == expected


@pytest.mark.parametrize("keys", [("timm_fpn", "model.fine=4"), ("dinov2", "model.detail=4")])
def test_a_hidden_layer_as_wide_as_the_classes_is_no_classifier(keys):
    tiny = (*keys[1:], "model.encoder=test_vit", *["model.taps=[-1]"] * ("dinov2" in keys))
    earlier, model = (tiny_model(keys[0], count, *tiny)[0] for count in (3, 4))
    state = {key: value + 1 for key, value in earlier.state_dict().items()}
    load_earlier(model, Labels.of("dcba"), state, Labels.of("abc"))
    [guide] = [key for key in state if key.endswith("guide.weight")]
    assert torch.equal(model.state_dict()[guide], state[guide])


def test_the_fine_path_carries_over_by_name():
    earlier, model = (tiny_model("timm_fpn", n, "model.fine=8")[0] for n in (3, 2))
    state, last = earlier.state_dict(), "network.fine.classifier.weight"
    load_earlier(model, Labels.of(["dog", "cat"]), state, Labels.of(["cat", "cow", "dog"]))
    assert torch.equal(model.state_dict()[last], torch.cat([state[last][8:], state[last][:4]]))


def test_weights_of_another_network_are_refused(tmp_path):
    torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / "other.pt")
    with pytest.raises(UserError, match="does not fit"):
        load_pretrained(tiny_model(LRASPP)[0], str(tmp_path / "other.pt"))


@pytest.mark.parametrize("count", [3, 32])  # 32 is also the width of hidden layers
def test_earlier_classes_carry_over_by_name(count):
    names = ["dog", "bird", "cat", *map(str, range(count - 3))]
    earlier, model = tiny_model(classes=3)[0], tiny_model(classes=count)[0]
    state = {key: value + 1 for key, value in earlier.state_dict().items()}
    load_earlier(model, Labels.of(names), state, Labels.of(["cat", "cow", "dog"]))
    loaded, last = model.state_dict(), "network.decoder.3.weight"
    assert torch.equal(loaded[last][[0, 2]], state[last][[2, 0]])
    assert loaded[last][1].abs().max() < 0.5
    assert all(torch.equal(loaded[key], state[key]) for key in state if "decoder.3" not in key)
