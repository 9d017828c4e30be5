"""The leaderboard of a folder of runs: as text, as CSV and as a page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from tabulate import tabulate

from segment.core.tables import write_csv
from segment.reports.charts import COLOURS, GREY, Series, chart, curve, read_log
from segment.reports.pages import duration, score, setting, write_page
from segment.reports.ranking import Standing, rankings
from segment.reports.runs import INCIDENTAL, Run, differing_keys, find_runs, variety

WRITES = ("leaderboard.csv", "report.html")
_FEW_IMAGES = 30
_COLUMNS = (
    *("status", "runs", "miou", "miou_std", "difference", "difference_low", "difference_high"),
    *("verdict", "train_seconds", "folder", "error"),
)


@dataclass(frozen=True)
class Board:
    """One ranking, ready to be shown."""

    standings: list[Standing]
    keys: list[str]

    @property
    def scored_on(self) -> str:
        folds = self.standings[0].variant.folds
        classes = len(folds[0][0].metrics["iou"])
        split = f" in {len(folds)} folds" if len(folds) > 1 else ""
        return f"{self.images:,} validation images{split}, {classes} classes"

    @property
    def images(self) -> int:
        return sum(seeds[0].metrics["images"] for seeds in self.standings[0].variant.folds)

    @property
    def advice(self) -> str | None:
        if self.images >= _FEW_IMAGES or all(one.is_settled for one in self.standings):
            return None
        return (
            f"{self.images} images can show only large differences, since one more could overturn "
            "a small one. Raise data.val_ratio, or sweep over data.fold."
        )

    def rows(self) -> list[list[str]]:
        """The cells under `header`."""
        return [self._row(rank, standing) for rank, standing in enumerate(self.standings, 1)]

    def header(self) -> list[str]:
        return ["#", "mIoU", *self.keys, "runs", "against the best (95%)", "verdict", "training"]

    def charts(self) -> dict[str, str | None]:
        colours = zip(self.standings, chain(COLOURS, repeat(GREY)), strict=False)
        runs = [(run, colour) for standing, colour in colours for run in standing.variant.runs]
        logs = [(read_log(run.folder), colour) for run, colour in runs]
        scores = [
            Series([(run.about.get("train_seconds") or 0, run.metrics["miou"])], colour)
            for run, colour in runs
        ]
        return {
            "Score against training time": chart(scores, "seconds", lines=False),
            "Validation mIoU": chart(
                (curve(g, "seconds", "val_miou", c) for g, c in logs), "seconds"
            ),
            "Training loss": chart((curve(g, "step", "train_loss", c) for g, c in logs), "step"),
        }

    def _row(self, rank: int, standing: Standing) -> list[str]:
        variant, interval = standing.variant, standing.interval
        settings = variant.best_run.settings
        difference = "" if standing.difference is None else f"{standing.difference:+.3f}"
        return [
            str(rank),
            score(variant.miou) + ("" if variant.spread is None else f" ± {variant.spread:.3f}"),
            *(setting(settings[key]) if key in settings else "" for key in self.keys),
            str(len(variant.runs)),
            difference + (f" ({interval.low:+.3f} to {interval.high:+.3f})" if interval else ""),
            standing.verdict,
            duration(variant.train_seconds),
        ]


def write_leaderboard(runs: Path, folder: Path) -> str:
    """Write `WRITES` into `folder` for the runs under `runs`, and give the text to print."""
    found = find_runs(runs)
    scored = [run for run in found if run.metrics]
    ranked = rankings(scored)
    keys = _columns(differing_keys(scored), ranked)
    boards = [Board(standings, keys) for standings in ranked]
    all_keys = differing_keys(found)
    failed = [(run, _described(run, all_keys)) for run in found if not run.metrics]
    rows = _csv_rows(boards, [run for run, _ in failed], _columns(all_keys, ranked))
    write_csv(folder / "leaderboard.csv", rows)
    write_page(
        folder / "report.html",
        "leaderboard.html",
        name=runs.resolve().name,
        runs=len(found),
        boards=boards,
        failed=failed,
        apart=_why_apart(boards),
        colours=COLOURS,
        grey=GREY,
        links={
            run: run.folder.relative_to(folder.resolve(), walk_up=True).as_posix() for run in found
        },
    )
    return _text(boards, failed)


def _columns(keys: Sequence[str], ranked: Sequence[Sequence[Standing]]) -> list[str]:
    """Those keys that have one value in each row."""
    rows = [standing.variant.runs for standing in chain(*ranked)]
    return [k for k in keys if k not in INCIDENTAL and all(variety(row, [k]) == 1 for row in rows)]


def _described(run: Run, keys: Sequence[str]) -> str:
    return " ".join(f"{key}={setting(run.settings[key])}" for key in keys if key in run.settings)


def _why_apart(boards: Sequence[Board]) -> str | None:
    if len(boards) < 2:
        return None
    scored_on = [
        [seeds[0].metrics["scored_on"] for seeds in board.standings[0].variant.folds]
        for board in boards
    ]
    cause = next(
        part
        for part in ("images", "classes", "masks")
        if part == "masks" or len({frozenset(f[part] for f in folds) for folds in scored_on}) > 1
    )
    return f"These runs were scored on different validation {cause}, so they are ranked apart."


def _text(boards: Sequence[Board], failed: Sequence[tuple[Run, str]]) -> str:
    parts = [
        f"On {board.scored_on}:\n{tabulate(board.rows(), board.header(), disable_numparse=True)}\n"
        + (f"{board.advice}\n" if board.advice else "")
        + f"Best run: {board.standings[0].variant.best_run.folder}"
        for board in boards
    ]
    problems = [
        f"  {run.name} ({run.status}) {settings}".rstrip() + (f": {run.error}" if run.error else "")
        for run, settings in failed
    ]
    unranked = "\n".join(["Not ranked:", *problems]) if failed else None
    return "\n\n".join(filter(None, [_why_apart(boards), *parts, unranked]))


def _csv_rows(
    boards: Sequence[Board], failed: Sequence[Run], keys: Sequence[str]
) -> Iterator[dict[str, Any]]:
    def row(run: Run, **values: Any) -> dict[str, Any]:
        settings = {key: run.settings.get(key) for key in keys}
        blank = dict.fromkeys(("ranking", "rank", *keys, *_COLUMNS))
        state = {"status": run.status, "folder": str(run.folder), "error": run.error}
        return blank | settings | state | values

    for number, board in enumerate(boards, 1):
        for rank, standing in enumerate(board.standings, 1):
            variant = standing.variant
            low, high = standing.interval or (None, None)
            yield row(
                variant.best_run,
                ranking=number,
                rank=rank,
                runs=len(variant.runs),
                miou=variant.miou,
                miou_std=variant.spread,
                difference=standing.difference,
                difference_low=low,
                difference_high=high,
                verdict=standing.verdict,
                train_seconds=variant.train_seconds,
            )
    yield from map(row, failed)
