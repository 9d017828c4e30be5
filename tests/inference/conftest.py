import pytest
from tiny import tiny_checkpoint

from segment.data.shapes import write_shapes


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return tiny_checkpoint(tmp_path_factory.mktemp("model") / "tiny.ckpt")


@pytest.fixture
def photos(tmp_path):
    write_shapes(tmp_path / "shapes", images=4, size=(40, 56))
    return tmp_path / "shapes" / "images"
