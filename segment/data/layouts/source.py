"""A data folder, as the layouts see it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from segment.core.errors import UserError, require
from segment.core.images import is_image, stem_of
from segment.data.findings import Findings, Refusal
from segment.data.layouts import by_id
from segment.data.layouts.class_files import Classes, read_classes, ultralytics_file, yaml_names
from segment.data.layouts.pairing import tell_apart
from segment.data.layouts.tree import SPLITS, File, Folder, files_under, list_left_out
from segment.data.many_files import cached_map, stamp
from segment.data.settings import Names, Settings
from segment.data.text_files import read_annotations

UNREADABLE = "These annotation files cannot be read."


def typed_names(settings: Settings) -> Names:
    """With `binary`, up to two names are for the outcome, and not for the ids in the files."""
    names = settings.classes or {}
    return {} if settings.binary and isinstance(names, list) and len(names) <= 2 else names


def listed_classes(settings: Settings) -> Classes:
    root = settings.root
    places = [root, root / (settings.masks or "masks"), root / (settings.images or "images")]
    classes, colours = read_classes([*places, *(root / split for split in SPLITS)])
    if not classes and (found := ultralytics_file(root)):
        return yaml_names(found[0], found[1]["names"]), {}
    return classes, colours


class Source:
    def __init__(self, settings: Settings, findings: Findings) -> None:
        self.settings, self.findings = settings, findings
        self.taken: set[str] = set()
        """The files that are accounted for. The others are reported as unused."""
        self._walked: dict[Path, list[File]] = {}
        self._mask_side, self._photo_side = self._side("masks"), self._side("images")

    @cached_property
    def folders(self) -> dict[str, list[File]]:
        """The files of each folder, by its path."""
        files = self._mask_side
        if files is not self._photo_side:
            files = list({file.path: file for file in self._photo_side + files}.values())
        folders = defaultdict(list)
        for file in files:
            folders[file.parent].append(file)
        return dict(folders)

    def unused(self) -> list[str]:
        paths = (file.path for files in self._walked.values() for file in files)
        return list(dict.fromkeys(path for path in paths if path not in self.taken))

    def images_in(self, is_wanted: Callable[[str], object]) -> list[File]:
        """The images of the folders whose path `is_wanted`."""
        wanted = (files for folder, files in self.folders.items() if is_wanted(folder))
        return [file for files in wanted for file in files if is_image(file.path)]

    @property
    def photos(self) -> list[File]:
        """The images that, by the names of folders and files, are photos."""
        return self._images[0]

    @property
    def masks(self) -> list[File]:
        return self._images[1]

    def annotations(self, *suffixes: str) -> list[File]:
        return [file for file in self._mask_side if file.path.lower().endswith(suffixes)]

    def json_with(self, *keys: str) -> list[File]:
        """The JSON files whose top has all `keys`; that of a list is `[]` and its first item's."""
        found = self._json_keys.items()
        return [file for file, own in found if isinstance(own, list) and set(keys) <= set(own)]

    def report_unreadable_json(self) -> None:
        faults = {f: str(own) for f, own in self._json_keys.items() if isinstance(own, UserError)}
        self.take(faults)
        self.findings.error(UNREADABLE, faults.values())

    def read_each(
        self, files: Sequence[File], read: Callable[[File], Any], code: Any
    ) -> dict[File, Any]:
        """The JSON that `read` makes of each file, remembered until it or `code` changes."""
        results = self._remembered(files, read, code)
        faults = [str(result) for result in results.values() if isinstance(result, UserError)]
        self.take(files)
        if len(faults) == len(files):
            raise Refusal(UNREADABLE, faults)
        self.findings.error(UNREADABLE, faults)
        return {file: own for file, own in results.items() if not isinstance(own, UserError)}

    def names(self, own: Mapping[int, str] | None = None) -> dict[int, str]:
        """The classes by id: as typed, or else the layout's `own`, or else a class file's."""
        names = typed_names(self.settings) or dict(own or {}) or listed_classes(self.settings)[0]
        return by_id(names)

    def take(self, files: Iterable[File]) -> None:
        self.taken.update(file.path for file in files)

    def leave(self, files: Sequence[File], reason: str) -> None:
        """`reason` completes "left out, as they ..."."""
        self.take(files)
        list_left_out({reason: [file.path for file in files]}, self.findings)

    @cached_property
    def _json_keys(self) -> dict[File, Any]:
        return self._remembered(self.annotations(".json"), _top_keys, _top_keys)

    def _remembered(
        self, files: Sequence[File], read: Callable[[File], Any], code: Any
    ) -> dict[File, Any]:
        version = code.__name__, stamp(code.__code__.co_filename)
        results = cached_map(
            read,
            files,
            lambda file: (stamp(file.path), version),
            root=self.settings.root,
            title="Reading annotations",
        )
        return dict(zip(files, results, strict=True))

    @cached_property
    def _images(self) -> tuple[list[File], list[File]]:
        photos = [file for file in self._photo_side if is_image(file.path)]
        if self._photo_side is self._mask_side:
            return tell_apart(photos)
        masks = [file for file in self._mask_side if is_image(file.path)]
        # One side may lie inside the other.
        photo_paths, mask_paths = ({file.path for file in side} for side in (photos, masks))
        if mask_paths <= photo_paths:
            photos = [file for file in photos if file.path not in mask_paths]
        else:
            masks = [file for file in masks if file.path not in photo_paths]
        return (
            photos if self.settings.images else _in_role(photos, "photo"),
            masks if self.settings.masks else _in_role(masks, "mask"),
        )

    def _side(self, key: str) -> list[File]:
        """What data.images or data.masks names: a file, a folder, or a pattern at any depth."""
        root, typed = self.settings.root, getattr(self.settings, key) or ""
        place = root / typed
        if place.is_file():
            return [File(place.as_posix(), stem_of(place.name), Folder(None, None, ""))]
        if place.exists():
            return self._walk(place, with_masks=key == "masks")
        files = [
            file
            for file in self._walk(root, with_masks=key == "masks")
            for path in [PurePosixPath(file.path.removeprefix(f"{root.as_posix()}/"))]
            if path.full_match(f"**/{typed}") or path.full_match(f"**/{typed}/**")
        ]
        require(files, f"{place} does not exist. Correct data.root or data.{key}.")
        return files

    def _walk(self, place: Path, *, with_masks: bool) -> list[File]:
        if place not in self._walked:
            root = self.settings.root
            self._walked[place] = files_under(place, root, self.findings, with_masks=with_masks)
        return self._walked[place]


def _in_role(files: list[File], role: str) -> list[File]:
    named = [file for file in files if file.folder.role == role]
    return named or [file for file in files if file.folder.role is None]


def _top_keys(file: File) -> list[str]:
    content = read_annotations(Path(file.path))
    if isinstance(content, list) and content and isinstance(content[0], dict):
        return ["[]", *content[0]][:100]
    return list(content)[:100] if isinstance(content, dict) else []
