"""What an input folder holds. Every file is used, or is listed with the reason why not."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from segment.core.files import LOGS
from segment.core.images import is_image
from segment.core.ledger import STATE, Ledger

type LeftOut = dict[str, list[str]]
"""Files by a reason that completes "left out, as they ..."."""

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv")
_OTHER_IMAGES = (
    *(".jxl", ".exr", ".psd", ".xcf", ".svg", ".eps", ".ico", ".fits"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
)
_REASONS = {
    VIDEO_SUFFIXES: "are videos. segment.predict takes one as its input=",
    _OTHER_IMAGES: "are in an image format that segment does not read. Convert them to PNG",
    (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"): "are archives. Unpack them",
    ("/",): "are folders that cannot be opened. Check their permissions",
}


def list_files(folder: Path) -> list[str]:
    """The sorted relative paths of the files under `folder`, without file managers' litter.

    A folder that cannot be opened is among them, as `NAME/`.
    """
    found: list[str] = []

    def note(error: OSError) -> None:
        if isinstance(error, PermissionError):
            found.append(f"{Path(error.filename).relative_to(folder).as_posix()}/")

    for parent, folders, files in folder.walk(on_error=note, follow_symlinks=True):
        # A link to a folder that we are already inside would never end.
        here = parent.resolve()
        folders[:] = [
            name
            for name in folders
            if not _is_litter(name) and not here.is_relative_to((here / name).resolve())
        ]
        prefix = "".join(f"{part}/" for part in parent.relative_to(folder).parts)
        found += (prefix + name for name in files if not _is_litter(name))
    return sorted(found)


def list_images(folder: Path) -> list[Path]:
    """Every image under `folder`, sorted, without the litter of file managers."""
    return [folder / name for name in list_files(folder) if is_image(name)]


def users_files(folder: Path, *, with_masks: bool = False) -> tuple[list[str], LeftOut]:
    """The files under `folder`, and apart from them the unchanged results of our own commands.

    Whoever names an output of `augment` means its pairs, and `with_masks`, also predicted masks.
    """

    meant = ("annotations/", *["masks/"] * with_masks)

    @cache
    def ledgers(parent: str) -> list[tuple[str, Ledger]]:
        above = ledgers(parent.rpartition("/")[0]) if parent else []
        has_ledger = (folder / parent / STATE).is_dir()
        own = [(parent and f"{parent}/", Ledger(folder / parent))] if has_ledger else []
        return own + above

    def writer(name: str) -> str | None:
        for prefix, ledger in ledgers(name.rpartition("/")[0]):
            inner = name.removeprefix(prefix)
            command = ledger.writer(inner)
            if not prefix and (command == "augment" or inner.startswith(meant)):
                return None
            if command and ledger.version(inner, trust_stamp=True):
                return command
            if inner.startswith(f"{LOGS}/") and not is_image(name):  # loggers write their own way
                return ledger.writer(f"{LOGS}/")
        return None

    names, results = [], defaultdict(list)
    for name in list_files(folder):
        if command := writer(name):
            results[f"are results of segment.{command}"].append(name)
        else:
            names.append(name)
    return names, results


def why_unread(names: Iterable[str], otherwise: str) -> LeftOut:
    """Sort files that are no images by what their suffix tells."""
    left_out = defaultdict(list)
    for name in names:
        reasons = (why for suffixes, why in _REASONS.items() if name.lower().endswith(suffixes))
        left_out[next(reasons, otherwise)].append(name)
    return left_out


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir")
