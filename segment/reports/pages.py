"""Self-contained HTML pages."""

from base64 import b64encode
from functools import cache
from io import BytesIO
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from segment.core.files import write_text
from segment.core.labels import Colour


def write_page(path: Path, template: str, **context: Any) -> None:
    """Fill a file of `templates/`. Text is escaped; `score`, `percent`, `duration` and `css` are
    there as filters."""
    write_text(path, _templates().get_template(template).render(context))


def picture_uri(picture: np.ndarray, *, lossless: bool = False) -> str:
    """An RGB picture for an `<img src>`. Flat colours are both sharper and smaller `lossless`."""
    kind, file = "png" if lossless else "jpeg", BytesIO()
    Image.fromarray(picture).save(file, kind, quality=80)
    return f"data:image/{kind};base64,{b64encode(file.getvalue()).decode()}"


def score(value: float | None) -> str:
    return "-" if value is None or isnan(value) else f"{value:.3f}"


def percent(share: float | None) -> str:
    if share is None or isnan(share):
        return "-"
    return "<0.01%" if 0 < share < 1e-4 else f"{share:.2%}" if share < 0.01 else f"{share:.1%}"


def duration(seconds: float | None) -> str:
    if seconds is None or isnan(seconds):
        return "-"
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("segment.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(score=score, percent=percent, duration=duration, css=css)
    return templates
