"""`python -m segment.check`: decode a whole data set, and report what it holds and lacks."""

from pathlib import Path

from segment.cli.command import Invocation, run
from segment.core.outputs import claim


def check(invocation: Invocation) -> Path:
    from segment.data.loading.transforms import Augmentation
    from segment.data.opening import audit
    from segment.reports.check import WRITES, write_check

    config = invocation.config
    augmentation = Augmentation(**config["augment"])
    result = audit(config["data"])
    with claim(config["output"], "check", WRITES) as folder:
        summary = write_check(result, augmentation, folder)
    try:
        result.accept()
        print(summary)
    finally:
        print(f"Wrote {' and '.join(WRITES)} to {folder}")
    return folder


if __name__ == "__main__":
    run("check", check)
