"""Rendering a horizontal bar chart as SVG, with a row per label and a panel per metric."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from padless.shell.reports.templates import render
from padless.system.tables import printable


class Bar(NamedTuple):
    """One bar of a chart."""

    value: float
    spread: float  # The error bar extends this far to each side of `value`.
    text: str  # printed beside the bar
    marked: bool = False  # A marked bar is drawn in a darker color.


def bar_chart(title: str, labels: Sequence[str], panels: Mapping[str, Sequence[Bar]]) -> str:
    """Return the chart's SVG. `panels` maps each panel's heading to one bar for each label.

    Bars start at zero, and each panel has its own scale.
    """
    scales = {
        name: max((bar.value + bar.spread for bar in bars), default=0) or 1
        for name, bars in panels.items()
    }
    # The width of the label column in pixels, at about 8 pixels per character.
    margin = 24 + 8 * max(len(printable(text)) for text in [title, *labels])
    return render(
        "shell/reports/bars.svg",
        title=title,
        labels=labels,
        panels=panels,
        scales=scales,
        margin=margin,
    )
