"""Which Python `make` takes, on machines that a folder of programs stands in for."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VERSION = (ROOT / ".python-version").read_text().strip()
PYTHON = Path(sys.executable).resolve()

pytestmark = pytest.mark.skipif(
    not shutil.which("make") or not sys.version.startswith(f"{VERSION}."),
    reason="needs make, and the Python that it looks for",
)

OURS = f'exec "{PYTHON}" "$@"'
DISGUISE = "import sysconfig; sysconfig.get_python_version = lambda: '3.99'"
OTHER = f'exec "{PYTHON}" -c "{DISGUISE}; $2"'
IDLE_SHIM = "echo command not found >&2; exit 127"


@pytest.fixture
def plan(tmp_path):
    """What `make setup` would run, given programs by name."""
    for name in ("Makefile", ".python-version", "pyproject.toml"):
        (ROOT / name).copy_into(tmp_path)
    (path := tmp_path / "bin").mkdir()
    for name in ("make", "cat", "date", "grep"):
        (path / name).symlink_to(shutil.which(name))

    def make(programs, *arguments):
        for name, script in ({"python3": OTHER} | programs).items():
            (path / name).write_text(f"#!/bin/sh\n{script}\n")
            (path / name).chmod(0o755)
        return subprocess.run(
            ["make", "--dry-run", "setup", *arguments],
            cwd=tmp_path,
            env={"PATH": str(path)},
            capture_output=True,
            text=True,
        )

    return make


@pytest.mark.parametrize(
    ("programs", "arguments"),
    [
        ({f"python{VERSION}": OURS}, []),
        ({"python3": OURS}, []),
        ({f"python{VERSION}": IDLE_SHIM, "pyenv": f"echo '{PYTHON}'"}, []),
        ({"uv": f"echo '{PYTHON}'"}, []),
        ({"mine": OURS}, ["PYTHON=mine"]),
    ],
)
def test_it_finds_its_python_beside_another(plan, programs, arguments):
    done = plan(programs, *arguments)
    assert f'"{PYTHON}" -m venv' in done.stdout and not done.stderr


@pytest.mark.parametrize(("script", "arguments"), [(IDLE_SHIM, []), (OURS, ["PYTHON=python3"])])
def test_without_one_it_says_in_a_line_how_to_get_it(plan, script, arguments):
    done = plan({f"python{VERSION}": script}, *arguments)
    [line] = done.stderr.splitlines()
    assert done.returncode and not done.stdout and f"uv python install {VERSION}" in line


@pytest.mark.parametrize("change", [None, "other Python", "system upgraded", "Python removed"])
def test_a_venv_is_rebuilt_unless_its_python_is_ours(plan, change, tmp_path):
    venv.create(folder := tmp_path / ".venv", symlinks=True)
    (folder / "installed").touch()
    python = folder / "bin" / "python"
    if change == "system upgraded":
        (folder / "lib" / f"python{VERSION}").rename(folder / "lib" / "python3.11")
    elif change:
        python.unlink()
        python.symlink_to(tmp_path / "bin" / ("python3" if change == "other Python" else "gone"))
    planned = plan({f"python{VERSION}": OURS}).stdout
    assert ("rm -rf .venv " in planned) == ("pip install" in planned) == bool(change)
