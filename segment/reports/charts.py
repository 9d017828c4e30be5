"""Small charts as SVG. Their legends are left to the page, where any script is legible."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from segment.reports.pages import data_uri

COLOURS = (
    *("#2563c9", "#e8730c", "#1f9d55", "#d0342c", "#8655c9"),
    *("#8c564b", "#de5fb2", "#a3a414", "#12a9bd", "#1c2430"),
)
GREY = "#b9c0cb"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "segment",
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "DejaVu Sans"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-3, 6),
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "grid.color": "#e9ecf1",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


class Series(NamedTuple):
    points: Sequence[tuple[float, float]]
    colour: str


type Log = Sequence[Mapping[str, str]]


def read_log(run: Path) -> Log:
    """The rows of a run's `logs/metrics.csv`, if it has one."""
    path = run / "logs" / "metrics.csv"
    if not path.is_file():
        return []
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def curve(log: Log, x: str, y: str, colour: str) -> Series:
    return Series([(float(row[x]), float(row[y])) for row in log if row[x] and row[y]], colour)


def chart(series: Iterable[Series], x_label: str, *, lines: bool = True) -> str | None:
    """A picture for an `<img src>`, or None if there is nothing to draw."""
    drawn = [one for one in series if one.points]
    if not drawn:
        return None
    from matplotlib import rc_context  # half a second, which a page with no chart need not pay
    from matplotlib.figure import Figure

    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((3.6, 2.5))
        axes = figure.add_axes((0.14, 0.17, 0.82, 0.75), xlabel=x_label)
        axes.locator_params(nbins=5)
        for points, colour in reversed(drawn):  # the first lies on top
            marks = "o" if not lines else ".-" if len(points) <= 30 else "-"
            x, y = zip(*points, strict=True)
            axes.plot(x, y, marks, color=colour, linewidth=1.4, markersize=5)
        axes.set_xlim(0, axes.get_xlim()[1] * 1.02)
        file = BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None})
    return data_uri("image/svg+xml", file)
