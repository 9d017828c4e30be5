"""Fetching a data set's archive, checking it and unpacking it."""

import hashlib
import logging
import tarfile
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from segment.core.errors import UserError, require
from segment.core.progress import progress

log = logging.getLogger(__name__)

_REMEDY = "Try again, or give data.root= a copy of your own."


def download_and_unpack(url: str, md5: str, folder: Path) -> None:
    archive = folder / ".archive"
    log.info("Downloading %s", url)
    require(
        _download(url, archive) == md5,
        f"The download of {url} is incomplete or altered: its checksum is wrong. {_REMEDY}",
    )
    try:
        with tarfile.open(archive) as tar:
            members = progress(tar, "Unpacking", unit="file")
            tar.extractall(folder, members, filter="data")  # nothing lands outside the folder
    except tarfile.TarError as error:
        raise UserError(f"Cannot unpack {url}: {error}. {_REMEDY}") from error
    archive.unlink()


def _download(url: str, archive: Path) -> str:
    """Returns the checksum."""
    checksum = hashlib.md5(usedforsecurity=False)
    with archive.open("wb") as file:
        for block in _blocks(url):
            file.write(block)
            checksum.update(block)
    return checksum.hexdigest()


def _blocks(url: str) -> Iterator[bytes]:
    try:
        with urlopen(url, timeout=60) as response:
            total = int(response.headers.get("Content-Length", 0))
            bar = progress(None, "Downloading", total=total, unit="B", unit_scale=True)
            with bar:
                while block := response.read(2**20):
                    bar.update(len(block))
                    yield block
    except (OSError, HTTPException, ValueError) as error:
        raise UserError(f"Cannot download {url}: {error}. {_REMEDY}") from error
