import ast
import re
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import segment
from segment.core.installation import DOCS

PACKAGE = Path(segment.__file__).parent
LAYERS = ["core", "models", "data", "scoring", "inference", "reports", "training", "cli"]


def imports(folder):
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                yield file, node.module.split(".")
            elif isinstance(node, ast.Import):
                yield file, node.names[0].name.split(".")


def test_imports_point_down_and_only_the_top_knows_hydra():
    for height, layer in enumerate(LAYERS[:-1]):
        for file, (package, *inner) in imports(PACKAGE / layer):
            assert package not in ("hydra", "omegaconf"), file
            assert package != "segment" or inner[0] in LAYERS[: height + 1], file


def test_every_requirement_has_its_licence_listed_and_the_tests_own_are_not_imported():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    requirements = chain(project["dependencies"], *project["optional-dependencies"].values())
    names = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
    assert names <= set(re.findall(r"[\w-]+", (DOCS / "licences.md").read_text("utf-8")))
    assert "av" not in {module[0] for _, module in imports(PACKAGE)}


def test_help_and_config_mistakes_import_nothing_slow():
    program = """
import runpy, sys
from segment.cli.schema import COMMANDS
calls = [(command, key) for command in COMMANDS for key in ("--help", "no_key=1")]
for command, key in [*calls, ("train", "epochs=0")]:
    sys.argv = [command, key]
    try:
        runpy.run_module(f"segment.{command}", run_name="__main__")
    except SystemExit as stop:
        assert bool(stop.code) == (key != "--help"), (command, key)
    slow = {"torch"} if key == "epochs=0" else {"torch", "cv2"}
    assert not slow & sys.modules.keys(), (command, key)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("python -m segment.") >= 9


def test_the_data_commands_need_no_torch(shapes, tmp_path):
    program = f"""
import runpy, sys
for command in ("check", "split", "augment"):
    sys.argv = [command, {f"data.root={shapes}"!r}, "output=" + command]
    runpy.run_module("segment." + command, run_name="__main__")
    assert "torch" not in sys.modules, command
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)
