"""Fills in the report's templates."""

import base64
import hashlib
import pathlib
import re
from typing import Any

import jinja2

from qlda_jax._util.figures import COLORS
from qlda_jax._util.printable import number, printable, shorten
from qlda_jax.explain.viewer import NUM_COLORS
from qlda_jax.runs.directory import SIGNATURE

_PAGE = pathlib.Path(__file__).parent / "page"


def render(**context: Any) -> str:
    """Returns the page."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "shorten": shorten,
        "number": context["names"].number if "names" in context else number,
        "percent": _percent,
        "count": "{:,}".format,
        "unsigned_zero": lambda cell: re.sub(r"\A-(?=0\.0+\Z)", "", str(cell)),
    }
    script = (_PAGE / "viewer.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    extras = {"script": script, "digest": digest, "colors": COLORS[:NUM_COLORS]}
    page = environment.get_template("report.html")
    return printable(page.render(**context, **extras, signature=SIGNATURE))


def _percent(share: float) -> str:
    """Rounding never makes "some" read as none, or "most" as all."""
    if 0 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 else f"{share:z.0%}"
