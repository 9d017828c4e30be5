"""Which files of an output folder our commands wrote, known by their content."""

import hashlib
import json
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from segment.core.errors import InUse, UserError
from segment.core.migration import files_of_0_2

log = logging.getLogger(__name__)

STATE = ".segment"
_CHECKPOINT_TAIL = 2**20


class Version(NamedTuple):
    command: str
    content: str | None = None
    """None where it was not recorded, so that nobody can tell whether the file was changed."""
    stamp: str = ""
    source: str = ""
    """What the command made it from, in its own terms."""


class Ledger:
    """An append-only file. A file is entered before it appears, together with the version that it
    replaces, so whatever a kill leaves is known. `NAME/` stands for a name that a command holds."""

    def __init__(self, folder: Path, command: str = "") -> None:
        self.folder, self.command = folder, command
        self.file = folder / STATE / "files.jsonl"
        self.kept = folder / STATE / f"kept-{datetime.now():%Y%m%d-%H%M%S-%f}"
        self._lines: dict[str, bytes] = {}  # parsed, they would take three times the memory
        self._read = self._count = 0
        self._lock = threading.Lock()
        if self.file.exists():
            self._catch_up()
        else:
            for name, command, content, source in files_of_0_2(folder, _content):
                self._lines[name] = json.dumps([Version(command, content, "", source)]).encode()

    def writer(self, name: str) -> str | None:
        """The command that last wrote `name`, whatever has become of the file."""
        return next((version.command for version in self._versions(name)), None)

    def version(self, name: str, *, trust_stamp: bool = False) -> Version | None:
        """What the file is now; None if it is missing, changed or someone else's."""
        path, versions = self.folder / name, list(self._versions(name))
        if not (versions and path.is_file()):
            return None
        if trust_stamp and versions[0].stamp == _stamp(path):
            return versions[0]
        content = _content(path)
        return next((version for version in versions if version.content in (content, None)), None)

    def require_ours(self, name: str) -> Version | None:
        """The file's version, if there is a file. Refuses one that this command may not replace."""
        version, writer = self.version(name), self.writer(name)
        if (version and writer == self.command) or not os.path.lexists(self.folder / name):
            return version
        cause = "exists, and segment did not write it"
        if writer == self.command:
            cause = "was changed after segment wrote it"
        elif version:
            cause = f"is a result of segment.{writer}"
        raise UserError(f"{self.folder / name} {cause}. Move it away, or choose another output=.")

    def enter(self, name: str, scratch: Path, source: str = "") -> None:
        """Call it just before `scratch` becomes `name`."""
        new = Version(self.command, _content(scratch), _stamp(scratch), source)
        self.record(name, new, *filter(None, [self.spare(name, new.content)]))

    def adopt(self, name: str) -> None:
        """Enter a file that a library has written for the command."""
        path = self.folder / name
        self.record(name, Version(self.command, _content(path), _stamp(path)))

    def discard(self, name: str) -> None:
        self.spare(name)
        try:
            (self.folder / name).unlink(missing_ok=True)
        except PermissionError as error:
            raise InUse.of(self.folder / name) from error

    def record(self, name: str, *versions: Version) -> None:
        line = _line(name, stored := json.dumps(versions).encode())
        with self._lock:
            with self.file.open("ab") as file:
                file.write(line)
                file.flush()
                end = file.tell()
            if end == self._read + len(line):
                self._lines[name], self._read, self._count = stored, end, self._count + 1
            else:  # another rank has written too
                self._catch_up()

    def compact(self) -> None:
        """Have the file on disk, without the lines that later ones have outdated."""
        if not self.file.exists() or self._count > 2 * len(self._lines):
            scratch = self.file.with_suffix(".new")
            with scratch.open("wb") as file:
                file.writelines(_line(*entry) for entry in self._lines.items())
            scratch.replace(self.file)
            self._read, self._count = self.file.stat().st_size, len(self._lines)

    def spare(self, name: str, content: str | None = None) -> Version | None:
        """The version that is about to go. A file that may be the user's work is copied first:
        it comes here only where a refusal would cost more, as in the middle of a run."""
        path = self.folder / name
        if not path.is_file():
            return None
        with self._lock:
            self._catch_up()  # another rank may have written it
        version = self.version(name, trust_stamp=True)
        if not (version and version.content) and _content(path) != content:
            if not self.kept.exists():
                log.warning(
                    "Kept %s, and any other that may have been edited, in %s", name, self.kept
                )
            (self.kept / name).parent.mkdir(parents=True, exist_ok=True)
            path.copy(self.kept / name)
        return version

    def _versions(self, name: str) -> Iterator[Version]:
        return (Version(*fields) for fields in json.loads(self._lines.get(name, b"[]").decode()))

    def _catch_up(self) -> None:
        with self.file.open("rb") as file:
            file.seek(self._read)
            for line in file:
                name, _, versions = line.rstrip().partition(b"\t")
                if versions.endswith(b'"]]'):  # a full disk may have cut it short
                    with suppress(ValueError):
                        self._lines[json.loads(name.decode())] = versions
                        self._count += 1
            self._read = file.tell()


def _line(name: str, versions: bytes) -> bytes:
    """It begins with the line break, so that a line that was cut short spoils no other."""
    return b"\n%b\t%b" % (json.dumps(name).encode(), versions)


def fingerprint(path: Path, start: int = 0) -> str:
    try:
        with path.open("rb") as file:
            file.seek(start)
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Replace or remove it.") from error


def _content(path: Path) -> str:
    # A checkpoint is a zip file, which ends with the checksums of all its parts.
    is_checkpoint = path.suffix == ".ckpt"
    return fingerprint(path, max(0, path.stat().st_size - _CHECKPOINT_TAIL) if is_checkpoint else 0)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size:x}.{status.st_mtime_ns:x}"


held: dict[Ledger, tuple[tuple[str, ...], frozenset[str]]] = {}
"""The ledgers of this process's claims, each with its folder's spellings and the claimed names."""


def ledger_of(path: Path) -> tuple[Ledger, str] | None:
    """The ledger in which a file belongs, if a command has claimed it, and its name there."""
    whole = os.path.abspath(path)  # noqa: PTH100 (it also resolves `..`)
    for ledger, (spellings, writes) in list(held.items()):
        for folder in spellings:
            name = whole.removeprefix(folder).replace(os.sep, "/")
            if whole.startswith(folder) and (name in writes or name.partition("/")[0] in writes):
                return ledger, name
    for run in Path(whole).parents[:2]:  # a rank writes into the run that its parent has claimed
        if (run / "run.json").exists() and (ledger := Ledger(run, "train")).file.exists():
            name = Path(whole).relative_to(run).as_posix()
            if ledger.writer(f"{name.partition('/')[0]}/") == "train":
                return ledger, name
    return None
