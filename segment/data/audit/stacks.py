"""Files that the survey sees only in parts: stacks, which become a pair a slice, and scenes."""

from collections.abc import Iterator
from pathlib import Path

from segment.core.errors import UserError
from segment.core.images import header_of
from segment.core.marks import is_prediction
from segment.core.volumes import VOLUME_SUFFIXES
from segment.data.findings import Findings
from segment.data.layouts import Pair
from segment.data.many_files import cached_map, stamp
from segment.data.settings import Settings

_RUNS_OF_A_LONE_STACK = 5
_PLAIN = (1, False)


def sliced(pairs: list[Pair], settings: Settings, findings: Findings) -> list[Pair]:
    """A photo's pages are slices if its mask has as many. Otherwise they are its bands."""
    masks = _headers([str(pair.mask) for pair in pairs], settings.root)
    stacked = {file: pages for file, (pages, _) in masks.items() if pages > 1}
    photos = _headers([str(p.photo) for p in pairs if str(p.mask) in stacked], settings.root)
    runs = _RUNS_OF_A_LONE_STACK if len(pairs) == 1 else 1

    def parts(pair: Pair) -> Iterator[Pair]:
        pages, predicted = masks.get(str(pair.mask), _PLAIN)
        pair = pair._replace(predicted=True) if predicted else pair
        is_plain = pair.part is None and not pair.read
        if not (is_plain and 1 < pages == photos.get(str(pair.photo), _PLAIN)[0]):
            yield pair
            return
        for page in range(pages):
            group = f"{pair.name}#{page * runs // pages}"
            yield pair._replace(name=f"{pair.name}#{page}", part=page, group=group)

    found = [part for pair in pairs for part in parts(pair)]
    if len(pairs) == 1 and len(found) > 1:
        findings.warn(
            "There is one stack, so some of its slices validate, and the scores say little about "
            "other stacks."
        )
    return found


def _headers(files: list[str], root: Path) -> dict[str, tuple[int, bool]]:
    """Of those that can have pages: how many, and whether the file is an unchanged prediction."""

    def read(file: str) -> tuple[int, bool]:
        volume = header_of(file)
        return (volume.shape[0], is_prediction(volume.notes, volume.load)) if volume else _PLAIN

    files = [file for file in dict.fromkeys(files) if file.lower().endswith(VOLUME_SUFFIXES)]
    found = zip(
        files, cached_map(read, files, stamp, root=root, title="Reading headers"), strict=True
    )
    # The survey reports those that cannot be read.
    return {file: facts for file, facts in found if not isinstance(facts, UserError)}
