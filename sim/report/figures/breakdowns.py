"""Figures that divide a whole: causes of waiting, GPU-hours and budgets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sim.analysis import groups, quantities
from sim.analysis.gpu_hours import by_account, by_use
from sim.report.figures import layout, paper, style
from sim.report.report_data import ReportData

_LEAST_IN_LEGEND = 0.0005
_IF_EMPTY = {True: "no waiting", False: "no GPUs queued"}
"""By whether every job has whole GPUs."""


def _stack(axes: Axes, shares: pd.DataFrame, colours: Mapping[str, str], if_empty: str) -> None:
    shares = shares.fillna(0)
    rights = shares.cumsum(axis=1)
    least = 0.36 / (axes.get_position().width * style.width())
    for name, colour in colours.items():
        own, right = shares[name].to_numpy(), rights[name].to_numpy()
        layout.bars(axes, range(len(shares)), right - own, right, 0.78, facecolor=colour)
        for row in np.flatnonzero(own >= least).tolist():
            middle = right[row] - own[row] / 2
            axes.text(
                middle, row, f"{own[row]:.0%}", ha="center", va="center", fontsize=style.small()
            )
    for row in np.flatnonzero(shares.sum(axis=1) == 0).tolist():
        axes.text(0, row, if_empty, va="center", fontsize=style.small(), color=style.GREY)
    axes.set(xlim=(0, 1), xticks=[])
    axes.spines[:].set_visible(False)


def _legend(tables: list[pd.DataFrame], colours: Mapping[str, str]) -> dict[str, Any]:
    """A legend of the parts that are large enough to see."""
    most = pd.concat(tables).max()
    return layout.swatches(colours, [name for name in colours if most[name] > _LEAST_IN_LEGEND])


def causes(report: ReportData, by: str) -> Figure:
    rows, labels = report.rows(by), list(report.simulated)
    if by == "team":  # on paper, all jobs take a team's panel
        rows = rows[: paper.most_teams(labels) - bool(style.paper_width())]
    tables = {}
    for label, data in report.simulated.items():
        overall = pd.DataFrame([quantities.queued_shares(data)])
        tables[label] = pd.concat([overall, groups.cause_shares(data, by).reindex(rows)])
    legend = _legend(list(tables.values()), style.CAUSE_COLOURS)
    names, what = ["All jobs", *rows], "Share of queued GPU time"
    all_whole = {label: data.jobs.gpus.all() for label, data in report.simulated.items()}
    if style.paper_width() and len(labels) > 1:  # a panel for each group, and not for each run
        figure, panels = paper.group_panels(names, labels, legend)
        for row, axes in enumerate(panels):
            table = pd.DataFrame([own.iloc[row] for own in tables.values()])
            _stack(axes, table, style.CAUSE_COLOURS, _IF_EMPTY[all(all_whole.values())])
    else:
        figure, panels = layout.named_rows(names, 0.26, legend, columns=len(tables))
        for axes, (label, table) in zip(panels, tables.items(), strict=True):
            _stack(axes, table, style.CAUSE_COLOURS, _IF_EMPTY[all_whole[label]])
            layout.title(axes, label)
    if style.paper_width():
        layout.caption(figure, what, paper.left_out(len(rows), len(report.rows(by)), by))
    else:
        panels[0].set_xlabel(what, loc="left")
    return figure


def gpu_hours(report: ReportData) -> Figure:
    hours = pd.DataFrame([by_use(data) for data in report.simulated.values()])
    shares = hours.div(hours.sum(axis=1), axis=0)
    legend = _legend([shares], style.USE_COLOURS)
    figure, (axes,) = layout.named_rows(list(report.simulated), 0.42, legend)
    _stack(axes, shares, style.USE_COLOURS, "no time was measured")
    axes.set_xlabel("Share of the cluster's GPU-hours", loc="left")
    return figure


def budgets(report: ReportData) -> Figure:
    room = paper.most_teams(list(report.drawn))
    rows = report.largest_accounts(room)
    if style.paper_width():  # the last team may have brought several accounts with it
        fewer = map(report.largest_accounts, range(room, 0, -1))
        rows = next((own for own in fewer if len(own) <= room), rows)
    tables = {
        label: by_account(data).reindex(rows).fillna(0) for label, data in report.drawn.items()
    }
    legend = layout.swatches(report.colours, tables)
    if any(table.borrowed.any() for table in tables.values()):
        legend["of which borrowed"] = Patch(color=style.GREY, alpha=style.BORROWED_ALPHA, lw=0)
    legend["granted"] = Line2D([], [], color=style.INK, marker="|", ms=10, mew=2, ls="")
    figure, slots = paper.slots(
        rows, list(tables), legend, 0.12, 0.1 if style.paper_width() else 0.4
    )
    for axes, label, paths, middles, thickness in slots:
        table, height = tables[label].loc[paths], 0.9 * thickness
        own, look = table.used - table.borrowed, {"facecolor": report.colours[label]}
        layout.bars(axes, middles, 0, own, height, **look)
        layout.bars(axes, middles, own, table.used, height, alpha=style.BORROWED_ALPHA, **look)
        reach = 0.62 * thickness
        axes.vlines(table.granted, middles - reach, middles + reach, style.INK, lw=2)
    most = pd.concat(tables.values())[["used", "granted"]].to_numpy().max(initial=0)
    for axes in figure.axes:
        axes.set_xlim(0, 1.03 * most or 1)
        style.round_ticks(axes.xaxis, 7, "{x:,.10g}")
        axes.grid(axis="x")
    if style.paper_width():
        shown = paper.left_out(len(rows), len(report.tree), "account")
        layout.caption(figure, "GPU-hours used", shown)
        return figure
    for text, path in zip(axes.texts, rows, strict=True):
        if any(other.startswith(f"{path}/") for other in rows):
            text.set_fontweight("bold")
    axes.set(title="Used against granted", xlabel="GPU-hours")
    return figure
