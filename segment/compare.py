"""`python -m segment.compare`."""

from pathlib import Path
from typing import Annotated

from segment.core.keys import Key, Output, Place, checked
from segment.core.outputs import Result, claim
from segment.core.tables import read_csv


@checked
def compare(
    runs: Annotated[Place, Key("a sweep's output, or any folder with runs below it")],
    *,
    output: Output = None,
) -> Result:
    """Rank the runs under a folder, and say which differences are real.

    python -m segment.compare runs=outputs/sweep
    """
    from segment.reports.leaderboard import WRITES, write_leaderboard
    from segment.reports.runs import run_folders

    run_folders(root := Path(runs).expanduser())  # refuses a wrong folder before an output is made
    with claim(output, "compare", WRITES) as folder:
        table = write_leaderboard(root, folder)
    rows = list(read_csv(folder / "leaderboard.csv"))
    return Result(folder, {"leaderboard": rows}, f"{table}\n\nWrote {folder}: {', '.join(WRITES)}.")


if __name__ == "__main__":
    from segment.cli.main import run

    run("compare")
