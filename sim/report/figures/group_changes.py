"""The figure of who gains and who pays: a difference and its interval for each group."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sim.analysis import metrics
from sim.analysis.metrics import HIGHER
from sim.report import numbers
from sim.report.figures import layout, style
from sim.report.gains import Shift
from sim.report.report_data import MOST_TEAMS_DRAWN

_PANELS = {
    "wait_mean_s": "Change in mean wait",
    "goodput_gpu_hours": "Change in work done",
    "lost_gpu_hours": "Change in work lost",
}
_WIDEST = 4
"""A panel reaches this many times the largest difference. A wider interval runs off it."""
_UNITS = {"s": "seconds", "min": "minutes", "h": "hours", "d": "days", "": "GPU-hours"}


def changes(shifts: Sequence[Shift], colours: Mapping[str, str]) -> Figure:
    """Draw the shifts, which are of one grouping and each of another cell."""
    rows = shifts[0].groups(MOST_TEAMS_DRAWN)
    cells = [shift.cell for shift in shifts]
    legend = {cell: Line2D([], [], color=colours[cell], marker="o") for cell in cells}
    legend["no detectable difference"] = Line2D([], [], color=style.GREY, marker="o", mfc="white")
    known = {key: title for key, title in _PANELS.items() if any(len(s.of(key)) for s in shifts)}
    height = 0.13 + 0.11 * len(shifts)
    figure, panels = layout.named_rows(rows, height, legend, columns=max(1, len(known)))
    for axes, (metric, title) in zip(panels, known.items(), strict=False):
        tables = [shift.of(metric).reindex(rows) for shift in shifts]
        largest = max(table.difference.fillna(0).abs().max() for table in tables)
        size, unit = numbers.unit_of(metric, largest)
        axes.hlines(range(len(rows)), 0, 1, "#f2f2f2", transform=axes.get_yaxis_transform())
        for n, (shift, table) in enumerate(zip(shifts, tables, strict=True)):
            colour = colours[shift.cell]
            places = np.arange(len(rows)) - 0.35 + 0.7 * (n + 0.5) / len(shifts)
            axes.hlines(places, table.low / size, table.high / size, colour, lw=1.4)
            faces = [colour if clear else "white" for clear in table.detectable.eq(True)]
            axes.scatter(table.difference / size, places, 24, faces, edgecolors=colour, zorder=3)
        axes.axvline(0, color=style.INK, lw=0.8)
        ends = np.nan_to_num([table[["low", "difference", "high"]] for table in tables])
        ends = ends.clip(-_WIDEST * largest, _WIDEST * largest) / size
        low, high = min(0, ends.min()), max(0, ends.max())
        spare = 0.06 * (high - low) or 1
        better = "left" if metrics.named(metric).worse == HIGHER else "right"
        axes.set(title=title, xlabel=f"{_UNITS[unit]} ({better} is better)")
        axes.set_xlim(low - spare, high + spare)
        style.round_ticks(axes.xaxis, 4, min_n_ticks=3)
    return figure
