"""Self-contained HTML pages."""

import json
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
from segment.core.labels import Colour, Labels


def write_page(path: Path, template: str, **context: Any) -> None:
    """Fill a file of `templates/`. Text is escaped, and the formats below are filters."""
    write_text(path, _templates().get_template(template).render(context))


def picture_uri(picture: np.ndarray, *, lossless: bool = False) -> str:
    """An RGB picture for an `<img src>`. Flat colours are both sharper and smaller `lossless`."""
    return _image_uri(Image.fromarray(picture), "png" if lossless else "jpeg")


def mask_uri(indices: np.ndarray, labels: Labels) -> str:
    """Class indices in their colours, at a byte a pixel or less."""
    mask = Image.fromarray(indices)
    mask.putpalette(labels.palette().tobytes())
    return _image_uri(mask, "png")


def data_uri(media_type: str, file: BytesIO) -> str:
    return f"data:{media_type};base64,{b64encode(file.getvalue()).decode()}"


def _image_uri(image: Image.Image, kind: str) -> str:
    file = BytesIO()
    image.save(file, kind, quality=80)
    return data_uri(f"image/{kind}", file)


def score(value: float | None) -> str:
    return "-" if value is None or isnan(value) else f"{value:.3f}"


def percent(share: float | None) -> str:
    if share is None or isnan(share):
        return "-"
    return "<0.01%" if 0 < share < 1e-4 else f"{share:.2%}" if share < 0.01 else f"{share:.1%}"


def signed(share: float | None) -> str:
    return "-" if share is None else f"{share:+.1%}"


def duration(seconds: float | None) -> str:
    if seconds is None or isnan(seconds):
        return "-"
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def setting(value: Any) -> str:
    """A config value, as one would type it."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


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
    templates.filters |= {f.__name__: f for f in (score, percent, signed, duration, setting, css)}
    return templates
