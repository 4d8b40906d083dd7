"""What all plots share: colours, plain text in labels, and saving."""

import contextlib
import io
import warnings
from collections.abc import Iterator

import matplotlib
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
_STYLE = {
    "text.parse_math": False,  # A $ in a user's text is a dollar sign.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "qlda",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextlib.contextmanager
def canvas(width: float, height: float) -> Iterator[Figure]:
    """Yields an empty figure, sized in inches. Draw and `render` it inside the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # An SVG keeps its text as text, and the viewer's own fonts draw it.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield Figure(figsize=(width, height), layout="constrained")


def render(figure: Figure, kind: str) -> bytes:
    """Returns the figure as `png`, `svg` or `pdf`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=130, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()
