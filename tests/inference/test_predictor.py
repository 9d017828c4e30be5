import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count, islice

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

import segment
from segment.core.card import ModelCard
from segment.core.errors import UserError
from segment.core.geometry import Preprocessing, resize_photo
from segment.core.labels import Labels
from segment.inference import tiling
from segment.inference.backend import Backend
from segment.inference.options import Options
from segment.inference.predictor import Predictor
from segment.models.checkpoint import load_model


class Formula(Backend):
    """A network whose answers can be worked out. By default the brightest channel wins."""

    description, cores = "formula", 3

    def __init__(self, formula=lambda images: images):
        self.formula, self.shapes, self.threads = formula, [], set()

    def logits(self, images):
        self.shapes.append(images.shape[:3])
        self.threads.add(threading.get_ident())
        return self.formula(images.astype(np.float32))

    def use_cores(self, count):
        pass


def predictor(backend=None, resize="native", names="rgb", ids=None, **options):
    card = ModelCard({}, Labels.of(names, ids), Preprocessing(resize, (32, 32)))
    return Predictor(backend or Formula(), card, Options(**options))


def noise(*size, seed=0):
    return np.random.default_rng(seed).integers(256, size=(*size, 3), dtype=np.uint8)


def test_a_checkpoint_predicts_as_plain_torch_would(checkpoint):
    image = noise(45, 70)
    segmenter, card = load_model(checkpoint)
    shown = resize_photo(image, card.preprocessing.network_size((45, 70)))
    with torch.no_grad():
        logits = F.interpolate(segmenter(torch.from_numpy(shown[None])), (45, 70), mode="bilinear")
    expected = logits[0].softmax(0).permute(1, 2, 0).numpy()

    prediction = segment.load(checkpoint, precision="fp32")(image)

    assert len(np.unique(prediction.mask)) > 1
    assert (prediction.mask == expected.argmax(-1)).mean() > 0.999
    np.testing.assert_allclose(prediction.probabilities, expected, atol=1e-3)


def test_results_depend_on_neither_batches_nor_threads(checkpoint):
    images = [noise(40, 40 + 30 * (seed % 2), seed=seed) for seed in range(7)]
    alone = [segment.load(checkpoint, precision="fp32")(image).logits for image in images[:2]]
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        batched = list(segment.load(checkpoint, precision="fp32", batch_size=3).stream(images))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    assert all(p.image is image for p, image in zip(batched, images, strict=True))
    for expected, prediction in zip(alone, batched, strict=False):
        np.testing.assert_allclose(prediction.logits, expected, atol=1e-3)


def test_a_stream_is_ordered_parallel_and_reads_only_a_little_ahead():
    backend, taken = Formula(), count()
    endless = (np.full((8, 8, 3), next(taken), np.uint8) for _ in count())
    firsts = [p.logits[0, 0, 0] for p in islice(predictor(backend, "scale").stream(endless), 50)]
    assert firsts == list(range(50))
    assert next(taken) < 60
    assert threading.get_ident() not in backend.threads


def test_paths_pil_images_and_arrays_agree(tmp_path):
    image = noise(20, 30)
    Image.fromarray(image).save(path := tmp_path / "图 a.png")
    for form in (path, str(path), Image.fromarray(image), image, image[::-1].copy()[::-1]):
        assert (predictor()(form).mask == image.argmax(-1)).all()
    for form in (path.read_bytes(), image / 255, image * np.uint16(257)):
        assert (predictor()(form).mask == image.argmax(-1)).all()
    with pytest.raises(UserError, match="has 30 bands"):
        predictor()(image.transpose(2, 0, 1))
    for call, many in (("__call__", tmp_path), ("__call__", [path]), ("stream", str(tmp_path))):
        with pytest.raises(UserError, match="use stream"):
            getattr(predictor(), call)(many)
    with pytest.raises(UserError, match=r"no argument tta.*flip"):
        segment.load(path, tta=True)


def test_flipping_averages_a_view_and_its_mirror_image():
    backend = Formula(lambda images: images + np.arange(images.shape[2], dtype="f")[:, None])
    image = noise(10, 21)
    np.testing.assert_allclose(predictor(backend, flip=True)(image).logits, image + 10.0)


def test_scales_are_averaged_on_the_finest_grid():
    backend = Formula(lambda images: np.full_like(images, images.shape[1]))
    prediction = predictor(backend, "scale", scales=[0.5, 1, 1.5])(noise(100, 100))
    assert backend.shapes == [(1, 16, 16), (1, 32, 32), (1, 48, 48)]
    np.testing.assert_allclose(prediction.logits, np.full((48, 48, 3), 32), rtol=1e-5)


@pytest.mark.parametrize("size", [(33, 33), (20, 101), (97, 12), (130, 75)])
@pytest.mark.parametrize("overlap", [0, 0.25, 0.75])
def test_tiles_of_a_pixelwise_network_add_up_to_the_whole(size, overlap):
    backend, image = Formula(), noise(*size)
    prediction = predictor(backend, overlap=overlap, batch_size=2)(image)
    assert {shape[1:] for shape in backend.shapes} == {(min(size[0], 32), min(size[1], 32))}
    np.testing.assert_allclose(prediction.logits, image, atol=1e-3)
    assert (
        np.take_along_axis(image, prediction.indices[..., None], 2)[..., 0] == image.max(2)
    ).all()


def test_tiles_that_disagree_leave_no_seam():
    backend = Formula(lambda tiles: np.ones_like(tiles) * tiles.mean())
    ramp = np.broadcast_to(np.arange(200, dtype=np.uint8)[:, None], (40, 200, 3))
    steps = [
        np.abs(np.diff(predictor(backend, overlap=overlap)(ramp).logits, axis=1)).max()
        for overlap in (0.25, 0)
    ]
    assert steps[0] < steps[1] / 2
    assert steps[0] < 6  # unblended, neighbouring tiles differ by 24


def test_only_native_models_tile_unasked():
    for resize, tile, expected in [("scale", "auto", 1), ("native", None, 1), ("scale", 64, 4)]:
        backend = Formula()
        predictor(backend, resize, tile=tile)(noise(100, 100))
        assert len(backend.shapes) == expected


@pytest.mark.parametrize("size", [(1500, 200), (40, 7500)])
def test_tiling_holds_one_band_of_logits(monkeypatch, size):
    monkeypatch.setattr(tiling, "_KEPT_VALUES", 2**14)
    backend, image = Formula(lambda tiles: np.tile(tiles, 7)), noise(*size)
    tracemalloc.start()
    prediction = predictor(backend, names=range(21))(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500 * 200 * 21 * 4 / 5
    assert prediction.mask.shape == size
    assert prediction.logits.size < 2**15


@pytest.mark.parametrize("path", [{}, {"tile": 16}, {"flip": True}], ids=["whole", "tiles", "tta"])
def test_the_threshold_is_a_probability(path):
    backend, image = Formula(lambda images: images[..., :2] / 50), noise(20, 20)
    prediction = predictor(backend, names="ab", threshold=0.8, **path)(image)
    assert (prediction.mask == (prediction.probabilities[..., 1] > 0.8)).all()
    assert prediction.mask.sum() < predictor(backend, names="ab")(image).mask.sum()
    with pytest.raises(UserError, match="two classes"):
        predictor(threshold=0.8)


@pytest.mark.parametrize(("ids", "mode"), [((1, 7, 255), "P"), ((0, 300, 5), "I;16")])
def test_masks_are_in_the_users_ids(tmp_path, ids, mode):
    image = noise(20, 30)
    prediction = predictor(ids=ids)(image)
    expected = np.array(ids)[image.argmax(-1)]
    with Image.open(prediction.save(tmp_path / "mask.png")) as saved:
        assert saved.mode == mode
        assert (np.array(saved) == expected).all() and (prediction.mask == expected).all()
        if mode == "P":
            colours = np.array(prediction.labels.colours)[prediction.indices]
            assert (np.array(saved.convert("RGB")) == colours).all()


def test_a_prediction_shows_itself_with_a_legend(tmp_path):
    image = np.zeros((10, 10, 3), np.uint8)
    image[:3, :, 1] = 9
    prediction = predictor(names=["<b>", "猫", "absent"])(image)
    assert prediction.areas == {"<b>": 70, "猫": 30, "absent": 0}
    page = prediction._repr_html_()
    assert "data:image/jpeg" in page and "&lt;b&gt; 70.0%" in page and "猫 30.0%" in page
    assert "absent" not in page
    with Image.open(prediction.save(tmp_path / "overlay.jpg")) as saved:
        assert saved.format == "JPEG"


def test_large_images_are_not_all_in_flight_at_once(monkeypatch):
    monkeypatch.setattr("segment.inference.parallel.PIXELS_IN_FLIGHT", 1000)
    backend = Formula()
    for done, _ in enumerate(predictor(backend, "scale").stream([noise(20, 30)] * 9), 1):
        assert len(backend.shapes) == done


def test_a_stream_that_is_under_way_leaves_the_thread_counts_alone(checkpoint):
    threads, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(2)
    try:
        predictor, shares = segment.load(checkpoint), set()
        predictor.backend.segmenter.register_forward_hook(
            lambda *_: shares.add(torch.get_num_threads())
        )
        with closing(predictor.stream([noise(20, 20)] * 9)) as stream, ThreadPoolExecutor() as pool:
            next(stream)
            assert pool.submit(torch.get_num_threads).result() == 2
            assert cv2.getNumThreads() == opencv_threads
        assert shares == {1}
    finally:
        torch.set_num_threads(threads)


def test_one_thread_drives_a_gpu(checkpoint, monkeypatch):
    images, threads = [noise(40, 50, seed=seed) for seed in range(9)], set()
    expected, found = (segment.load(checkpoint, precision="fp32", batch_size=2) for _ in range(2))
    found.backend.on_cpu = False
    found.backend.segmenter.register_forward_hook(lambda *_: threads.add(threading.get_ident()))
    monkeypatch.setattr(type(found.backend), "cores", 4)
    monkeypatch.setattr(type(found.backend), "use_cores", lambda *_: None)
    for image, prediction in zip(images, found.stream(images), strict=True):
        assert (prediction.mask == expected(image).mask).mean() > 0.999
    assert len(threads) == 1


@pytest.mark.parametrize("size", [(3, 70_000), (70_000, 1), (1, 1)])
def test_any_shape_is_predicted_at_a_bounded_cost(checkpoint, tmp_path, size):
    predictor = segment.load(checkpoint)
    assert np.prod(predictor.card.preprocessing.network_size(size)) <= 4 * 32 * 32
    prediction = predictor(noise(*size))
    with Image.open(prediction.save(tmp_path / "mask.png")) as mask:
        assert mask.size == size[::-1]
    with Image.open(prediction.save(tmp_path / "overlay.jpg")) as overlay:
        assert max(overlay.size) == min(65_500, max(size))


def test_a_network_that_fails_on_an_image_names_the_cause(checkpoint):
    predictor = segment.load(checkpoint)
    predictor.backend.segmenter.network = torch.nn.MaxPool2d(20)
    with pytest.raises(UserError, match=r"cannot run on images of 1x8x.*too small"):
        predictor(noise(1, 900))


def test_a_mosaic_is_tiled_and_an_enlarged_photo_is_not(trained_run, shapes):
    trained, photos = segment.load(trained_run), sorted((shapes / "images").iterdir())[:16]
    photos = [np.asarray(Image.open(file)) for file in photos]
    mosaic = np.vstack([np.hstack(photos[row : row + 4]) for row in range(0, 16, 4)])
    enlarged = np.asarray(Image.fromarray(photos[0]).resize((224, 192)))
    tiled, whole = segment.load(trained_run, tile=[48, 56]), segment.load(trained_run, tile=None)
    assert not np.array_equal(tiled(mosaic).mask, whole(mosaic).mask)
    assert np.array_equal(trained(mosaic).mask, tiled(mosaic).mask)
    assert np.array_equal(trained(enlarged).mask, whole(enlarged).mask)
