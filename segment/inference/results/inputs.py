"""Finding the images to predict."""

import os
from pathlib import Path

from segment.core.errors import require
from segment.core.excerpts import some
from segment.core.images import is_image
from segment.core.inputs import VIDEO_SUFFIXES, users_files, why_unread
from segment.core.ledger import Ledger
from segment.data.text_files import read_text
from segment.inference.results.wanted import ANNOTATIONS, RESULT_FOLDERS


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def require_apart(source: Path, output: Path) -> None:
    places = [(output / name).resolve() for name in RESULT_FOLDERS]
    for path in _listed(source) if _is_list(source) else [source]:
        require(
            not any(map(path.resolve().is_relative_to, places)),
            f"{path} lies where the results would go. Choose another output=.",
        )


def find_images(source: Path) -> tuple[Path, list[str], list[str]]:
    """A folder, the images to predict relative to it, and lines on the files that are left out."""
    require(source.exists(), f"input={source} does not exist. Give an image, a folder or a video.")
    if _is_list(source):
        paths = _listed(source)
        root = Path(os.path.commonpath([path.parent for path in paths]))
        return root, [path.relative_to(root).as_posix() for path in paths], []
    if not source.is_dir():
        return source.parent, [source.name], []
    files, results = users_files(source)
    # Training takes an output's annotations for data, but their photos are only copies.
    if (ledger := Ledger(source)).writer(f"{ANNOTATIONS}/") == "predict":
        copies = {name for name in files if name.startswith(ANNOTATIONS) and ledger.writer(name)}
        results.setdefault("are results of segment.predict", []).extend(sorted(copies))
        files = [name for name in files if name not in copies]
    names = list(filter(is_image, files))
    others = why_unread((name for name in files if not is_image(name)), "are not images")
    lines = [
        f"Left out, as they {reason}: {some(own, limit)}"
        for left_out, limit in ((others, 12), (results, 3))
        for reason, own in left_out.items()
    ]
    require(names, "\n".join([f"There are no images in {source}. Give another input=.", *lines]))
    return source, names, lines


def _is_list(source: Path) -> bool:
    return source.suffix.lower() == ".txt" and source.is_file()


def _listed(file: Path) -> list[Path]:
    lines = (line.strip().strip('"') for line in read_text(file).splitlines())
    paths = [Path(os.path.abspath(file.parent / Path(line).expanduser())) for line in lines if line]  # noqa: PTH100
    require(paths, f"{file} is empty. List an image's path on each line.")
    return list(dict.fromkeys(paths))
