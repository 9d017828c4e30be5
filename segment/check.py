"""`python -m segment.check`: decode a whole data set, and report what it holds and lacks."""

from pathlib import Path

from segment.cli.command import Invocation, run
from segment.core.outputs import claim


def check(invocation: Invocation) -> Path:
    from segment.data.loading.mirroring import augmentation_for
    from segment.data.opening import audit
    from segment.reports.check import WRITES, write_check

    config = invocation.config
    augmentation_for(None, config["augment"])  # refuses a mistake before the audit
    result = audit(config["data"])
    augmentation = augmentation_for(result.dataset, config["augment"])
    with claim(config["output"], "check", WRITES) as folder:
        summary = write_check(result, augmentation, folder)
    try:
        result.accept()
        print(summary)
    finally:
        print(f"Wrote {folder}: {', '.join(WRITES)}.")
    return folder


if __name__ == "__main__":
    run("check", check)
