"""The data sets that come to the cache: VOC2012 by download, and shapes by generation."""

import hashlib
import io
import json
import shutil
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from commands import refuse, succeed
from data.miniature import card_of, check, count, indexed, photo, pixels_of, save, settings, truth

from segment.core.errors import UserError
from segment.core.labels import voc_colour
from segment.data.opening import open_dataset, reopen_dataset

MASKS = {"a": truth(0, 3), "b": truth(1, 2), "c": truth(2) * 15, "d": truth(3, 3)}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGMENT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture
def voc(root):
    year = root / "VOCdevkit" / "VOC2012"
    for seed, (name, mask) in enumerate(MASKS.items()):
        save(year / "JPEGImages" / f"{name}.jpg", photo(seed))
        save(
            year / "SegmentationClass" / f"{name}.png", indexed(mask, [*map(voc_colour, range(21))])
        )
    save(year / "JPEGImages" / "for_detection.jpg", photo(9))
    (year / "ImageSets" / "Segmentation").mkdir(parents=True)
    for split, names in {"train": "abc", "val": "d", "trainval": "abcd"}.items():
        (year / "ImageSets" / "Segmentation" / f"{split}.txt").write_text("\n".join(names))
    return year


@pytest.fixture
def server(voc, root):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(httpd.archive)))
            self.end_headers()
            self.wfile.write(httpd.archive[: httpd.cut_at])

        def log_message(self, *_):
            pass

    httpd = HTTPServer(("127.0.0.1", 0), Handler)
    httpd.requests, httpd.cut_at, httpd.archive = 0, None, tar_of(root / "VOCdevkit", "VOCdevkit")
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def tar_of(path, name):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        tar.add(path, name)
    return file.getvalue()


def source(server):
    url = f"http://127.0.0.1:{server.server_port}/voc.tar"
    return {"url": url, "md5": hashlib.md5(server.archive).hexdigest()}


def fetching(server, tmp_path):
    keys = (f"data.download.{key}='{value}'" for key, value in source(server).items())
    return "check", "data=voc2012", *keys, f"output={tmp_path / 'out'}"


def whole_folders(cache):
    return [path for path in (cache / "data").iterdir() if path.is_dir()]


def test_voc_from_its_folder_or_the_one_above(voc, root):
    for folder in (voc, root):
        checked = check(folder, "data=voc2012")
        assert (checked["pairs"], pixels_of(checked)) == (4, count(MASKS, 21))
        assert "for_detection" not in checked["warnings"]
    checked = check(root, "data=voc2012", "data.keep=[bicycle]")
    assert [row["name"] for row in checked["classes"]] == ["background", "bicycle"]
    assert (checked["pairs"], pixels_of(checked)[1]) == (2, count(MASKS, 3)[2])


def test_an_interrupted_download_leaves_nothing_and_a_whole_one_is_kept(server, tmp_path, cache):
    server.cut_at = len(server.archive) // 2
    assert "data.root=" in refuse(*fetching(server, tmp_path))
    assert whole_folders(cache) == []
    server.cut_at = None
    assert "Downloading" in succeed(*fetching(server, tmp_path))
    assert json.loads((tmp_path / "out" / "check.json").read_text())["pairs"] == 4
    succeed(*fetching(server, tmp_path))
    assert server.requests == 2


def test_a_wrong_checksum_is_refused(server, cache, root):
    with pytest.raises(UserError, match="checksum"):
        open_dataset(settings(root, download=source(server) | {"md5": "0" * 32}) | {"root": None})
    assert whole_folders(cache) == []


def test_an_archive_cannot_write_outside_its_folder(server, voc, cache, root):
    server.archive = tar_of(voc / "JPEGImages" / "a.jpg", "../escaped.jpg")
    with pytest.raises(UserError, match="Cannot unpack"):
        open_dataset(settings(root, download=source(server)) | {"root": None})
    assert not list(cache.rglob("escaped.jpg"))


def test_a_model_file_starts_no_download(server, cache, root):
    asked = settings(root, download=source(server)) | {"root": None}
    card = card_of(open_dataset(asked))
    assert reopen_dataset(card, card.data["settings"] | {"root": None})[1] == []
    shutil.rmtree(cache)
    for stored in (card.data["settings"], asked):
        with pytest.raises(UserError, match=r"data.root="):
            reopen_dataset(replace(card, data=card.data | {"settings": stored}), stored)
    assert server.requests == 1
    assert reopen_dataset(card, asked)[1] == []  # as when the user types data=voc2012


def test_shapes_are_generated_once_and_again_if_the_cache_is_emptied(tmp_path, cache, root):
    keys = "data=shapes", "data.count=8", "data.image_size=[32,48]", f"output={tmp_path / 'out'}"
    assert "Generating" in succeed("check", *keys)
    assert "Generating" not in succeed("check", *keys)
    checked = json.loads((tmp_path / "out" / "check.json").read_text())
    assert checked["sizes"] == [{"height": 32, "width": 48, "pairs": 8}]
    assert np.all([*pixels_of(checked), checked["void_pixels"]])

    card = card_of(open_dataset(settings(root, count=8, image_size=[32, 48]) | {"root": None}))
    shutil.rmtree(cache)
    assert reopen_dataset(card, card.data["settings"])[1] == []
