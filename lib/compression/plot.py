"""Accuracy against size, operations and time, for every model that was tried."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from howdah.lib.compression.search import Candidate
from howdah.lib.plotting import plain_log_ticks, with_legend_as_png

AXES = {
    "bytes": ("Megabytes", 1e6),
    "forward_flops": ("GOP an image", 1e9),
    "milliseconds": ("Milliseconds an image", 1),
}


def trade_offs(candidates: Sequence[Candidate], chosen: Candidate, max_drop: float) -> bytes:
    """A PNG file. The first candidate is the original."""
    original, *others = candidates
    groups: list[tuple[str, list[Candidate], dict[str, Any]]] = [
        ("Original", [original], {"marker": "s", "color": "black"}),
        ("Allowed", [each for each in others if not each.fault], {"color": "tab:blue"}),
        ("Loses too much", [each for each in others if each.fault], {"marker": "x", "color": "tab:red"}),
        ("Chosen", [chosen], {"s": 220, "facecolors": "none", "edgecolors": "tab:green"}),
    ]
    figure = Figure(figsize=(12, 4), layout="constrained")
    for panel, (field, (title, unit)) in zip(figure.subplots(1, 3, sharey=True), AXES.items(), strict=True):
        for label, members, style in (group for group in groups if group[1]):
            sizes = [getattr(each, field) / unit for each in members]
            panel.scatter(sizes, [100 * each.accuracy for each in members], label=label, **style)
        panel.axhline(100 * original.accuracy - max_drop, color="grey", linestyle=":", label="--max-drop")
        panel.set(xscale="log", xlabel=title)
        plain_log_ticks(panel.xaxis)
        panel.margins(0.1)
    figure.axes[0].set_ylabel("Validation accuracy, %")
    return with_legend_as_png(figure, panel)
