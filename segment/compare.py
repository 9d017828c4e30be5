"""`python -m segment.compare`: rank the runs under a folder, and say which differences are real."""

from pathlib import Path

from segment.cli.command import Invocation, run
from segment.core.outputs import claim


def compare(invocation: Invocation) -> None:
    from segment.reports.leaderboard import WRITES, write_leaderboard
    from segment.reports.runs import run_folders

    runs = Path(invocation.config["runs"]).expanduser()
    run_folders(runs)  # refuses a wrong folder before an output is made
    with claim(invocation.config["output"], "compare", WRITES) as folder:
        print(write_leaderboard(runs, folder))
    print(f"\nWrote {folder}: {', '.join(WRITES)}.")


if __name__ == "__main__":
    run("compare", compare)
