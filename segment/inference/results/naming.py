"""Naming results, so that an input renews its own and never replaces another's."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, count
from pathlib import Path

from segment.core.errors import UserError
from segment.core.files import digest
from segment.core.images import stem_of
from segment.core.ledger import Ledger, fingerprint
from segment.inference.encoding import MASK_SUFFIXES, PICTURE
from segment.inference.results.journal import Journal, Origin


class Namer:
    """Two files are the same input if they have one name, and one place or one content."""

    def __init__(
        self, root: Path, pattern: str, ledger: Ledger, journal: Journal, settings: str
    ) -> None:
        """`pattern` makes the name of an input's main result from its stem."""
        self._pattern, self._ledger, self._journal = pattern, ledger, journal
        self._root = self._route = str(root.resolve())
        with suppress(ValueError):  # no route leads to another drive
            self._route = Path(os.path.relpath(self._root, ledger.folder.resolve())).as_posix()
        self._settings = [settings, *journal.settings_of_0_2()]
        self._content = lru_cache(1)(self._read_content)

    def origins(self, names: list[str]) -> Iterator[Origin]:
        stems = result_stems(names)
        planned = {stem.casefold() for stem in stems}
        for name, stem in zip(names, stems, strict=True):
            wish = Origin(stem, name, self._root, self._route, name)
            origin = self._earlier(wish) or self._first_free(wish, planned)
            planned.add(origin.stem.casefold())
            yield origin

    def keep(self, origin: Origin) -> None:
        self._journal.keep_origin(self._pattern.format(origin.stem), origin)

    def _earlier(self, wish: Origin) -> Origin | None:
        parts = Path(self._root, wish.name).parts
        for depth in range(len(parts) - 1, 0, -1):  # it may have been found from another folder
            for origin in self._journal.namesakes("/".join(parts[depth:])):
                if Path(origin.root).parts == parts[:depth]:
                    return origin._replace(root=wish.root, route=wish.route, name=wish.name)
        for origin in self._journal.namesakes(wish.name):
            gone, same_route = (
                not Path(origin.root, origin.name).exists(),
                origin.route == self._route,
            )
            if (gone and same_route) or origin.content == self._content(wish.name):
                # A mere copy shares the results, which stay those of the original.
                if gone or same_route:
                    self.keep(origin := origin._replace(root=self._root, route=self._route))
                return origin
        return None

    def _first_free(self, wish: Origin, planned: set[str]) -> Origin:
        """`a`, else `a.png` beside an `a.jpg`, else `FOLDER/a`, `FOLDER-2/a` and so on."""
        folder = Path(self._root).name.lstrip(".") or "input"
        prefixes = chain(["", f"{folder}/"], (f"{folder}-{number}/" for number in count(2)))
        while True:
            prefix = next(prefixes)
            origin = wish._replace(stem=prefix + wish.stem, label=prefix + wish.name)
            if not (prefix and origin.stem.casefold() in planned) and self._is_free(origin):
                return origin
            holder = self._journal.origin(self._pattern.format(origin.stem))
            if holder and holder.label.casefold() != origin.label.casefold():
                origin = origin._replace(stem=origin.label)
                if origin.stem.casefold() not in planned and self._is_free(origin):
                    return origin

    def _is_free(self, origin: Origin) -> bool:
        result = self._pattern.format(origin.stem)
        if holder := self._journal.origin(result):
            same_file = Path(holder.root, holder.name) == Path(origin.root, origin.name)
            held = self._pattern.format(holder.stem)
            forms = {held, *(held.removesuffix(PICTURE) + suffix for suffix in MASK_SUFFIXES)}
            return same_file or not any((self._ledger.folder / form).exists() for form in forms)
        # Results of version 0.2 tell only what they were made from.
        version = self._ledger.version(result, trust_stamp=True)
        sources = (digest(settings, self._content(origin.name)) for settings in self._settings)
        return not version or version.source in sources

    def _read_content(self, name: str) -> str | None:
        with suppress(UserError):  # it is reported when its turn comes
            return fingerprint(Path(self._root, name))
        return None


def result_stems(names: list[str]) -> list[str]:
    """`a` for `a.jpg`, but `a.jpg` if there is also an `a.png`. Some disks ignore case."""
    stems = list(map(stem_of, names))
    uses = Counter(text.casefold() for text in stems + names)
    return [s if uses[s.casefold()] == 1 else name for s, name in zip(stems, names, strict=True)]
