"""What `predict` is to write, and what each result is called."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

from segment.core.errors import require
from segment.core.ledger import Ledger

RESULT_FOLDERS = "masks", "overlays", "probabilities", "polygons", "annotations"
MASKS, OVERLAYS, PROBABILITIES, POLYGONS, ANNOTATIONS = RESULT_FOLDERS
AREAS, OBJECTS, CLASSES = "areas.csv", "objects.csv", f"{MASKS}/classes.csv"
ANNOTATION_FILES = {
    "coco": f"{ANNOTATIONS}/instances_default.json",
    "cvat": f"{ANNOTATIONS}/annotations.xml",
}


@dataclass(frozen=True)
class Wanted:
    masks: bool
    overlays: bool
    probabilities: bool
    polygons: bool
    format: str | None
    areas: bool
    objects: bool

    def writes(self) -> list[str]:
        return list(compress((*RESULT_FOLDERS, AREAS, OBJECTS), vars(self).values()))

    def gathered(self) -> list[str]:
        """The files that many inputs share."""
        tables = compress((AREAS, OBJECTS), (self.areas, self.objects))
        return [*tables, *(file for tool, file in ANNOTATION_FILES.items() if tool == self.format)]

    def beside(self, ledger: Ledger) -> Self:
        """With the shared files that an output has already, which must stay true to its masks."""

        def has(name: str) -> bool:
            return bool(ledger.writer(name)) and (ledger.folder / name).exists()

        shared = next((tool for tool, file in ANNOTATION_FILES.items() if has(file)), None)
        files = (ledger.folder / ANNOTATIONS).rglob("*.json")
        found = shared or (self.format and any(files) and "labelme")
        require(
            not (found and self.format) or found == self.format,
            f"{ledger.folder / ANNOTATIONS} is in the format {found}, and one folder cannot be "
            "read as two. Move it away, or choose another output=.",
        )
        wanted = replace(
            self,
            format=self.format or (shared if self.masks else None),
            areas=self.areas or has(AREAS) or has(OBJECTS),
            objects=self.objects or has(OBJECTS),
        )
        for name in (*wanted.gathered(), *[CLASSES] * self.masks):
            ledger.require_ours(name)
        return wanted
