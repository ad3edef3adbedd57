"""The colours and helpers that give all figures the same look."""

from io import BytesIO
from typing import Any

BLUE, ORANGE, GREY = "#1c6bb0", "#d9730d", "#c4c9d0"
COLOURS = (BLUE, ORANGE, "#2b8a5c", "#9450a8", "#b8383d", "#5c6670")


def panels(count: int = 1, *, width: float = 7, height: float = 3) -> list[Any]:
    """Return a row of axes on a new figure. It avoids pyplot, so no window opens and no global state changes."""
    from matplotlib.figure import Figure

    row = Figure(figsize=(width, height), layout="constrained").subplots(1, count, squeeze=False)[0]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return list(row)


def as_label(text: object) -> str:
    """Escape a label, since matplotlib reads `$x$` as a formula and hides legend labels that start with `_`."""
    return "\u200b" * str(text).startswith("_") + str(text).replace("$", r"\$")


def png(axes: Any) -> bytes:
    image = BytesIO()
    axes.figure.savefig(image, format="png", dpi=110)
    return image.getvalue()
