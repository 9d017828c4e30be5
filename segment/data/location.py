"""Where the data is: the user's folder, or one in the cache that is generated or downloaded."""

import logging
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import Any

from segment.core.errors import UserError, require, require_number
from segment.core.files import cache_folder, digest, unwritable
from segment.core.geometry import Size
from segment.core.installation import DOCS
from segment.data.shapes import write_shapes

log = logging.getLogger(__name__)

_SHAPES_VERSION = 1


def locate(config: Mapping[str, Any]) -> dict[str, Any]:
    """`config` with an absolute root, and its other paths relative to that where they lie in it.

    So it holds from any working directory, and after a move only the root has to change.
    """
    if isinstance(roots := config.get("root"), list):
        require(roots, "data.root=[] names no folder.")
        sets = [locate({**config, "root": root}) for root in roots]
        return sets[0] | {"root": [one["root"] for one in sets]}
    located = {key: value for key, value in config.items() if key != "download"}
    given_root = _root(config)
    root = _voc_folder(given_root)
    for key in ("images", "masks", "unlabelled", "train_split", "val_split"):
        if located.get(key) is not None:
            located[key] = _from_root(str(located[key]), root, is_list=key.endswith("split"))
    return located | {"root": str(root)}


def each_set(config: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The config of each root. Lists, `sparse` and folders that others lack are the first's."""
    first, *others = config["root"] if isinstance(config["root"], list) else [config["root"]]
    sets = [{**config, "root": first}]
    for root in others:
        lacking = [key for key in ("images", "masks") if not _is_inside(config.get(key), root)]
        anew = {"val_split": "auto"} if config.get("val_split") == "auto" else {}
        unset = dict.fromkeys([*lacking, "train_split", "val_split"]) | {"sparse": False}
        sets.append({**config, "root": root} | unset | anew)
    return sets


def _is_inside(name: str | None, root: str) -> bool:
    return bool(name and not Path(name).is_absolute() and Path(root, name).exists())


def _root(config: Mapping[str, Any]) -> Path:
    root = None if config.get("root") is None else _absolute(config["root"])
    if "count" in config:
        count, size = config["count"], _shapes_size(config)
        require_number("data.count", count, 2, whole=True)
        name = f"shapes{_SHAPES_VERSION}-{count}-{size[0]}x{size[1]}"

        def generate(folder: Path) -> None:
            log.info("Generating %d images", count)
            write_shapes(folder, count, size=size)

        # A model from another machine, or from before the cache was emptied, names the same set.
        if root is None or (root.name == name and not root.exists()):
            return _cached(name, generate)
    if root is not None:
        require(
            root.is_dir(),
            f"The data's folder {root} does not exist. Give its present place with data.root=.",
        )
        return root
    if download := config.get("download"):
        from segment.data.download import download_and_unpack

        url, md5 = download["url"], str(download["md5"])
        return _cached(f"download-{digest(md5)[:12]}", partial(download_and_unpack, url, md5))
    if config.get("images") and config.get("masks"):
        places = [_absolute(config[key]) for key in ("images", "masks")]
        return Path(os.path.commonpath([place.parent for place in places]))
    raise UserError(f"Give data.root=, the data's folder. {DOCS / 'layouts.md'} shows each layout.")


def _absolute(path: object) -> Path:
    return Path(os.path.abspath(Path(str(path)).expanduser()))  # noqa: PTH100 (links keep names)


def _from_root(value: str, root: Path, *, is_list: bool) -> str:
    """A path that exists under the root is meant from there, and any other from here."""
    under_root, from_here = root / value, _absolute(value)
    exists = Path.is_file if is_list else Path.exists
    place = _absolute(under_root) if exists(under_root) else from_here
    if not exists(place):
        return value  # a split's name, or a mistake that is reported where it is used
    return str(place.relative_to(root) if place.is_relative_to(root) else place)


def _voc_folder(root: Path) -> Path:
    """VOC's archives unpack two folders deep."""
    years = [
        found.parent
        for pattern in ("VOCdevkit/VOC*/JPEGImages", "VOC20[01][0-9]/JPEGImages")
        for found in root.glob(pattern)
    ]
    if not years or (root / "JPEGImages").exists():
        return root
    if years[1:]:
        log.info("%s holds several years of VOC: the latest is used.", root)
    return max(years, key=lambda folder: folder.name)


def _shapes_size(config: Mapping[str, Any]) -> Size:
    size = config["image_size"]
    sides = size if isinstance(size, list | tuple) else [size, size]
    require(len(sides) == 2, f"data.image_size={size} is not valid: give [height,width].")
    for side in sides:
        require_number("data.image_size", side, 16, whole=True)
    return sides[0], sides[1]


def _cached(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder of the cache, which appears only once it is whole. Other processes wait for it."""
    folder = _absolute(cache_folder("data", name))
    if folder.exists():
        return folder
    from filelock import FileLock

    scratch = folder.with_name(f".partial.{name}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".lock.{name}")):
            if not folder.exists():
                rmtree(scratch, ignore_errors=True)  # what a killed process left
                scratch.mkdir()
                try:
                    fill(scratch)
                    scratch.rename(folder)
                finally:
                    rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise unwritable(folder, error) from error
    return folder
