"""Finding the images to predict, and naming their results."""

from collections import Counter
from functools import cache
from os.path import splitext
from pathlib import Path

from segment.core.errors import require
from segment.core.images import PHOTO_SUFFIXES, is_image, list_files
from segment.inference.results.journal import JOURNAL

RESULT_FOLDERS = MASKS, OVERLAYS, PROBABILITIES = "masks", "overlays", "probabilities"
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv")


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def require_apart(source: Path, output: Path) -> None:
    for name in RESULT_FOLDERS:
        require(
            not source.resolve().is_relative_to((output / name).resolve()),
            f"input={source} lies where the results would go. Choose another output=.",
        )


def find_images(source: Path) -> tuple[Path, list[str]]:
    """A folder, and the images to predict relative to it. Earlier results in it are no inputs."""
    require(source.exists(), f"input={source} does not exist. Give an image, a folder or a video.")
    if not source.is_dir():
        return source.parent, [source.name]

    @cache
    def holds_results(folder: Path) -> bool:
        if folder == folder.parent:
            return False
        is_ours = folder.name in RESULT_FOLDERS and (source / folder.parent / JOURNAL).exists()
        return is_ours or holds_results(folder.parent)

    names = [n for n in list_files(source) if is_image(n) and not holds_results(Path(n).parent)]
    require(
        names,
        f"There are no images in {source} ({', '.join(sorted(PHOTO_SUFFIXES))}). "
        "For a video, give the file itself.",
    )
    return source, names


def result_stems(names: list[str]) -> list[str]:
    """`a` for `a.jpg`, but `a.jpg` if there is also an `a.png`. Some disks ignore case."""
    stems = [splitext(name)[0] for name in names]  # noqa: PTH122 (a Path is 20 times as slow)
    uses = Counter(text.casefold() for text in stems + names)
    return [s if uses[s.casefold()] == 1 else name for s, name in zip(stems, names, strict=True)]
