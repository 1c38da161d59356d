"""The study's tables, as Markdown. Bold changes' intervals leave out 0."""

from collections.abc import Iterable, Iterator

import pandas as pd

from reports.pages import markdown
from reports.study import wording
from reports.study.experiments import AI2, LAB, LONESTAR, SITES, TACTICS, VENUS
from reports.study.results import one, rows
from reports.study.wording import CELL_NAMES, METRIC_NAMES, SITE_NAMES, level, marked
from sim.analysis import metrics
from sim.report import numbers


def _name(metric: str) -> str:
    return METRIC_NAMES.get(metric) or metrics.named(metric).title


def _interval(row: pd.Series) -> str:
    return numbers.interval(row.metric, row.after, row.margin)


def policies() -> str:
    """Each policy's levels, in bold if they differ clearly from those before."""

    def cell(site: str, name: str, metric: str) -> str:
        if (site, metric) == (LONESTAR, "fairness_worst"):
            return ""
        text = level(one("policies", site, name, metric))
        is_clear = name != "before" and one("policies", site, name, metric, "before").clear
        return f"**{text}**" if is_clear else text

    shown = [*METRIC_NAMES, "goodput"]
    lines = (
        [SITE_NAMES[site] * (name == "before"), title, *(cell(site, name, m) for m in shown)]
        for site in SITES
        for name, title in CELL_NAMES.items()
    )
    return markdown(["", "", *map(_name, shown)], lines, labels=2)


def against_controls() -> str:
    def line(site: str, control: str) -> Iterator[str]:
        yield from (SITE_NAMES[site] * (control == wording.CONTROLS[0]), CELL_NAMES[control])
        for metric in METRIC_NAMES:
            has_it = (site, metric) != (LONESTAR, "fairness_worst")
            yield marked(one("policies", site, "fair_share", metric, control)) * has_it

    lines = (line(site, control) for site in SITES for control in wording.CONTROLS)
    return markdown(["", "Budgets against", *METRIC_NAMES.values()], lines, labels=2)


def robustness(changes: Iterable[pd.Series]) -> str:
    """For each change, its range over the seeds, and what other assumptions make of it."""

    def span(metric: str, values: Iterable[float]) -> str:
        ends = (f(values) for f in (min, max))
        return " to ".join(numbers.interval(metric, end, float("nan"), change=True) for end in ends)

    def line(row: pd.Series) -> list[str]:
        others = wording.variants(row)
        return [
            SITE_NAMES[row.site],
            CELL_NAMES[row.cell],
            CELL_NAMES[row.baseline],
            _name(row.metric),
            marked(row),
            span(row.metric, [row.least, row.most]),
            span(row.metric, list(others.change)),
            f"{others.clear.sum()} of {len(others)}",
            "; ".join(wording.overturning(row)) or "Never",
        ]

    header = ["", "Policy", "Against", "", "Change", "By seed", "By assumption", "Clear under"]
    return markdown([*header, "Overturned if"], map(line, changes), labels=4)


def reserve() -> str:
    def cell(site: str, metric: str, group: str) -> str:
        found = rows("settings", site, cell="reserve", baseline="7d_8h", metric=metric, group=group)
        return f"{level(found.iloc[0], 'before')}: {marked(found.iloc[0])}" if len(found) else ""

    sizes = ("1 GPU", "8 GPUs", "9–32 GPUs", "33–127 GPUs")
    shown = {f"Wait, {size}": ("wait_mean_s", size) for size in sizes}
    shown |= {_name(metric): (metric, "all") for metric in ("preemptions", "lost_share")}
    lines = ([title, *(cell(site, *what) for site in SITES)] for title, what in shown.items())
    return markdown(["", *(SITE_NAMES[site] for site in SITES)], lines)


def placement() -> str:
    lines = (
        [
            link,
            *(
                _interval(one(f"placement_{name}", VENUS, rule, metric))
                for metric in ("placement_share", "wait_mean_s")
                for rule in ("best_fit", "spread")
            ),
        ]
        for name, link in (("a100", "NVLink"), ("pcie", "PCIe"))
    )
    header = [f"{what}, {how}" for what in ("Lost", "Mean wait") for how in ("best fit", "spread")]
    return markdown(["", *header], lines)


def habits() -> str:
    """The old regime's levels, and those of budgets with the old habits and with honest users."""

    def line(site: str, metric: str) -> Iterator[str]:
        yield {AI2: SITE_NAMES[AI2], LAB: "Lab"}[site] * (metric == next(iter(METRIC_NAMES)))
        yield from (METRIC_NAMES[metric], level(one("regimes", site, "old", metric)))
        for cell in ("old_habits", "new"):
            yield marked(one("regimes", site, cell, metric, "old"))

    lines = (line(site, metric) for site in (AI2, LAB) for metric in METRIC_NAMES)
    return markdown(["", "", "`ai2_old`", "Budgets, old habits", "`ai2_new`"], lines, labels=2)


def regimes() -> str:
    found = rows("regimes", AI2, cell="new", baseline="old", group="*")
    found = found[
        ~found.metric.isin([*METRIC_NAMES, "repairs_needing_person"]) | (found.group != "all")
    ]
    lines = (
        [
            _name(row.metric) if row.group == "all" else f"Mean wait, {row.group}",
            *(level(row, "before"), level(row), marked(row)),
        ]
        for _, row in found.iterrows()
    )
    return markdown(["", "`ai2_old`", "`ai2_new`", "Change"], lines)


def gaming() -> str:
    shown = {"gaming_gain_s": "Gain a job", "gaming_cost_s": "Cost to others"}
    lines = (
        [
            tactic * (cell == "priority"),
            f"`{cell}`",
            *(_interval(one(f"gaming_{tactic}", LAB, cell, metric)) for metric in shown),
        ]
        for tactic in TACTICS
        for cell in ("priority", "fair_share")
    )
    return markdown(["", "", *shown.values()], lines, labels=2)
