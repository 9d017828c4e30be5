from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segment.cli.command import compose
from segment.core.bands import Bands
from segment.core.installation import CONF
from segment.core.labels import VOID, Labels
from segment.data.dataset import Item, Sample
from segment.data.loading.caches import MemoryCache
from segment.data.loading.framing import choose_preprocessing
from segment.data.loading.loaders import TrainingSampler
from segment.data.loading.mirroring import augmentation_for
from segment.data.loading.transforms import Augmentation

RECIPES = [f"augment={file.stem}" for file in sorted((CONF / "augment").iterdir())]
RECIPES += ["experiment=fcn_voc2012", "experiment=segnet_binary"]
SIZES = st.tuples(st.integers(1, 90), st.integers(1, 90))


def quadrants(height, width):
    """Ids with gaps, and a photo whose level says which id lies under it."""
    mask = np.zeros((height, width), np.uint8)
    mask[height // 2 :] += 4
    mask[:, width // 3 :] += 2
    return Sample(np.dstack([mask * 40] * 3), mask)


@pytest.fixture(scope="module", params=RECIPES)
def augmentation(request):
    overrides = [request.param, "augment.colour=0", "data.root=unused"]
    return augmentation_for(None, compose("train", overrides).config["augment"])


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(own=SIZES, size=SIZES, frame=SIZES, seed=st.integers(0, 99))
def test_no_id_is_invented_and_a_seed_repeats(augmentation, own, size, frame, seed):
    image, mask = augmentation(quadrants(*own), (seed,), size, frame)
    assert image.shape == (*size, 3) and mask.shape == size
    assert set(np.unique(mask)) <= {0, 2, 4, 6, VOID}
    assert np.array_equal(image, augmentation(quadrants(*own), (seed,), size, frame).image)


def test_photo_and_mask_move_together_and_padding_is_void(augmentation):
    for seed in range(10):
        image, mask = augmentation(quadrants(200, 240), (seed,), (220, 220))
        expected = np.where(mask == VOID, 124, mask * np.uint8(40))
        assert (image[..., 0] == expected).mean() > 0.94


def test_objects_keep_the_scale_of_the_frame():
    _, mask = Augmentation()(quadrants(300, 600), (0,), (80, 120), frame=(50, 100))
    assert np.bincount(mask.ravel())[[0, 6, VOID]].tolist() == [25 * 33, 25 * 67, 9600 - 5000]


def test_focus_finds_a_rare_class():
    sample = Sample(np.zeros((900, 900, 3), np.uint8), np.zeros((900, 900), np.uint8))
    sample.mask[100:160, 700:760] = 1
    found = [Augmentation(focus=1)(sample, (seed,), (64, 64)).mask.any() for seed in range(60)]
    assert np.mean(found) > 0.3


def test_draws_differ_between_epochs_and_ranks_and_cover_the_data():
    def draws(epoch, rank):
        return list(TrainingSampler(range(10), 4, 0, {"epoch": epoch, "samples": 0}, rank, 2))

    everything = [draw for epoch in (0, 1) for rank in (0, 1) for draw in draws(epoch, rank)]
    assert len({(epoch, place) for epoch, place, _ in everything}) == 32
    assert {index for *_, index in draws(0, 0) + draws(0, 1)} == set(range(10))
    assert [index for *_, index in draws(0, 0)] != [index for *_, index in draws(1, 0)]


@pytest.mark.parametrize(("thickness", "zoom"), [(200, 1.0), (24, 2.0), (3, 2.0)])
def test_thin_structures_raise_the_zoom(thickness, zoom):
    mask = (np.indices((400, 400)).sum(0) % 400 < thickness).astype(np.uint8)
    dataset = SimpleNamespace(
        labels=Labels.of("ab"),
        splits={"train": [Item("a", (400, 400), "", "")]},
        bands=Bands(),
        is_scene=False,
        measured_masks={Item("a", (400, 400), "", ""): mask},
    )
    data = {"size": "auto", "resize": "scale", "zoom": "auto"}
    recipe = {"side": 200, "zoom": [1, 2], "detail": 0.75}
    assert choose_preprocessing(dataset, data, recipe, 8).zoom == zoom


def test_the_memory_cache_is_bounded():
    cache = MemoryCache(250)
    values = [cache.get(key, lambda key=key: np.full(100, key, np.uint8))[0] for key in range(5)]
    assert values == list(range(5)) and list(cache.entries) == [0, 1]


def test_each_flip_is_drawn_on_its_own():
    flips, sample = Augmentation(horizontal_flip=0.5, vertical_flip=0.5), quadrants(8, 9)
    assert {flips(sample, (seed,)).mask[0, 0] for seed in range(40)} == {0, 2, 4, 6}


@pytest.mark.parametrize(
    ("names", "ordered", "chance"),
    [
        (["0", "1", "2"], True, 0),
        (["0", "1", "2"], False, 0.5),
        (["skin", "l_eye", "r_eye"], False, 0),
        (["back", "RightHand", "LeftHand"], False, 0),
        (["back", "left turn", "light"], False, 0.5),
    ],
)
def test_left_and_right_classes_are_not_mirrored(names, ordered, chance):
    masks = np.zeros((14, 40, 90), np.uint8)
    for shift, mask in enumerate(masks):
        pair = (1, 2) if ordered or shift % 2 else (2, 1)
        mask[shift : shift + 9, 3 * shift :][:, :20] = np.repeat(pair, 10)
    dataset = SimpleNamespace(labels=Labels.of(names), measured_masks=dict(enumerate(masks)))
    settings = compose("train", []).config["augment"]
    assert augmentation_for(dataset, settings).horizontal_flip == chance
    assert augmentation_for(dataset, settings | {"horizontal_flip": 0.3}).horizontal_flip == 0.3


@pytest.mark.parametrize(("photo", "side"), [(32, 112), (128, 224), (4000, 224)])
def test_tiny_photos_get_a_smaller_window(photo, side):
    dataset = SimpleNamespace(
        splits={"train": [Item("a", (photo, photo), "", "")]}, bands=Bands(), is_scene=False
    )
    data = {"size": "auto", "resize": "scale", "zoom": 1}
    assert choose_preprocessing(dataset, data, {"side": 224}, 8).size == (side, side)
