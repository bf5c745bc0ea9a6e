"""Charts as SVG to go inside a page. Users' text belongs in the page, never in a chart."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

BLUE, RED, GREY = "#2f6690", "#c8372d", "#6b7480"

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "simspark",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
}


def chart(draw: Callable[["Axes"], object], x_label: str, y_label: str, height: float = 3.7) -> Markup:
    """Call `draw` with Matplotlib axes, and return the picture."""
    # Imported here because it takes half a second, and not every report has a chart.
    import matplotlib.style
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(5.4, height))
        axes = figure.add_axes((0.14, 0.5 / height, 0.83, 1 - 0.78 / height), xlabel=x_label, ylabel=y_label)
        draw(axes)
        picture = io.StringIO()
        figure.savefig(picture, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = picture.getvalue()
    return Markup(svg[svg.index("<svg") :])


def plain_ticks(*axes: "Axis") -> None:
    """Label logarithmic axes 1, 10, 100, with no unlabelled ticks between."""
    from matplotlib.ticker import NullLocator

    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{value:,.6g}")
        axis.set_minor_locator(NullLocator())
