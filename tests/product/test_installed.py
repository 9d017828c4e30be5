import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_adds_one_name_and_trains_from_another_folder(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    [wheel], site = tmp_path.glob("*.whl"), tmp_path / "site"
    names = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {name for name in names if not name.endswith(".dist-info")} == {"segment"}
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", site, wheel]
    subprocess.run(install, check=True, capture_output=True)

    (site / "segment" / "conf" / "scheduler" / "poly.yaml").rename(
        site / "segment/conf/scheduler/own.yaml"
    )
    keys = ["scheduler=own", "data.count=12", "data.size=[16,16]", "epochs=1", "output=run"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    command = [sys.executable, "-m", "segment.train", *keys]  # only this copy has that scheduler
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "Warning:" not in done.stderr, done.stderr
    assert (tmp_path / "run" / "report.html").exists()
