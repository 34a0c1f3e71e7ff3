"""Time against multipliers and RAM, for every array that was tried."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from howdah.lib.accelerator.exploring import Choice
from howdah.lib.accelerator.fpgas import Fpga
from howdah.lib.plotting import plain_log_ticks, with_legend_as_png

AXES = {"multipliers": "Multipliers", "ram_blocks": "RAM blocks"}


def choices_plot(choices: Sequence[Choice], fpga: Fpga) -> bytes:
    """A PNG file. The first choice is the best."""
    figure, best = Figure(figsize=(12, 5.5), layout="constrained"), choices[0]
    for panel, (field, title) in zip(figure.subplots(1, 2, sharey=True), AXES.items(), strict=True):
        for p_num in sorted({each.p_num for each in choices}):
            line = sorted((each for each in choices if each.p_num == p_num), key=lambda each: each.p_ch)
            places = [(getattr(each, field), each.milliseconds) for each in line]
            (drawn,) = panel.plot(*zip(*places, strict=True), "o-", linewidth=0.6, label=f"P_num {p_num}")
            for each, place in zip(line, places, strict=True):
                style = {"textcoords": "offset points", "fontsize": 8, "color": drawn.get_color()}
                panel.annotate(str(each.p_ch), place, (5, 3), **style)
        ring = {"s": 260, "facecolors": "none", "edgecolors": "black"}
        panel.scatter(
            getattr(best, field), best.milliseconds, label=f"Best: {best.p_ch} × {best.p_num}", **ring
        )
        panel.axvline(getattr(fpga, field), color="grey", linestyle=":", label="The device's limit")
        panel.set(xscale="log", yscale="log", xlabel=f"{title} (points are labelled with P_ch)")
        for axis in (panel.xaxis, panel.yaxis):
            plain_log_ticks(axis)
    figure.axes[0].set_ylabel(f"Predicted milliseconds an image, at {fpga.clock:g} MHz")
    return with_legend_as_png(figure, panel)
