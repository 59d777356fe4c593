"""Accuracy against tagging speed, from what `compare.py` found: plot.py FOLDER"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot, ticker

PANELS = {"bulk": "In bulk", "single": "One sentence a call"}


def main(folder: Path) -> None:
    taggers = json.loads((folder / "tagging.json").read_text())
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"}
    figure, axes = pyplot.subplots(1, 2, figsize=(9, 3.4), sharex=True, sharey=True)
    for panel, (mode, title) in zip(axes, PANELS.items(), strict=True):
        for name, runs in taggers.items():
            # Each model at its fastest, however many threads or processes that takes.
            point = max(run[mode] for run in runs), 100 * runs[0]["accuracy"]
            panel.plot(*point, "o", color="#1f6fb2" if "padless" in name else "#c2620a")
            shift, side = ((-7, -3), "right") if "reference" in name else ((0, 6), "center")
            panel.annotate(name, point, shift, textcoords="offset points", ha=side, size=9)
        panel.set(title=title, xscale="log", xlabel="tokens a second")
        panel.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
        panel.margins(0.15)
        panel.grid(color="#e4e7eb")
        panel.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("UPOS on EWT's test split, %")
    figure.tight_layout()
    figure.savefig(folder / "tagging.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
