"""Every test runs offline, on one thread, with a cache of its own."""

import os

import pytest

os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "MPLBACKEND": "agg"}


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SEGMENT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
