"""A bar chart as SVG: a row for each label, and a panel for each measure."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from padless.shell.reports.templates import render
from padless.system.tables import printable


class Bar(NamedTuple):
    value: float
    spread: float  # drawn as a whisker to each side
    text: str
    marked: bool = False


def bar_chart(title: str, labels: Sequence[str], panels: Mapping[str, Sequence[Bar]]) -> str:
    """Bars start at zero, and each panel has its own scale."""
    scales = {
        name: max((bar.value + bar.spread for bar in bars), default=0) or 1
        for name, bars in panels.items()
    }
    margin = 24 + 8 * max(len(printable(text)) for text in [title, *labels])
    return render(
        "shell/reports/bars.svg",
        title=title,
        labels=labels,
        panels=panels,
        scales=scales,
        margin=margin,
    )
