"""Every test runs offline, on one thread, with a cache of its own."""

import os

import pytest

os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "MPLBACKEND": "agg"}
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SEGMENT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    from segment.data.shapes import write_shapes

    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder, images=20, seed=0, size=(48, 56))
    return folder


@pytest.fixture(scope="session")
def quick(shapes):
    """The overrides of a run that takes a moment."""
    data = ("data=folder", f"data.root={shapes}", "data.size=[32,32]", "data.batch_size=4")
    return ("model=mobilenet_segnet", *data)


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, quick, private_cache):
    from commands import succeed

    folder = tmp_path_factory.mktemp("trained") / "run"
    succeed(
        "train", *quick, "epochs=12", "validate_every=4", "data.val_ratio=0.25", f"output={folder}"
    )
    return folder
