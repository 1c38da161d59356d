"""The page's tables, as text. The index names each row; a `Policy` column gets its colours."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from sim.analysis import spending
from sim.analysis.episodes import Episode
from sim.analysis.waits import share
from sim.model.units import counted, human_time
from sim.report import numbers
from sim.report.numbers import percent, whole
from sim.report.report_data import ReportData, Tables

MOST_ROWS = 3000
_MOST_IN_THE_WAY = 6

_Columns = Mapping[str, tuple[str, Callable[[float], str]]]
_WAITS: _Columns = {
    "share": ("Of queued GPU time", percent),
    "jobs": ("Jobs", whole),
    "wait_mean_s": ("Mean", human_time),
    "wait_p50_s": ("Median", human_time),
    "wait_p90_s": ("p90", human_time),
    "wait_p99_s": ("p99", human_time),
    "wait_gpu_weighted_s": ("Mean, by GPU time", human_time),
    "preemptions": ("Preemptions", whole),
}
_BUDGETS: _Columns = {
    "granted": ("Granted", whole),
    "entitled": ("Entitled", whole),
    "used": ("Used", whole),
    "borrowed": ("Of which borrowed", whole),
    "lost": ("Lost", whole),
    "fairness": ("Used / entitled", percent),
}
_BURSTS: _Columns = {
    "hours": ("Hours of bursts", whole),
    "multiple": ("Use, times the grant", whole),
    "served": ("Demand served", percent),
}
_TACTICS: _Columns = {
    "jobs": ("Jobs", whole),
    "honest_delay": ("Mean delay if all are honest", human_time),
    "delay": ("With gaming", human_time),
}


def _by_row(tables: Tables, rows: Sequence[str], columns: _Columns, name: str) -> pd.DataFrame:
    """A line for each row and run. `attrs` counts the rows that there is no room for."""
    shown = {key: how for key, how in columns.items() if all(key in t for t in tables.values())}
    records = {label: table.to_dict("index") for label, table in tables.items()}
    kept = rows[: MOST_ROWS // max(1, len(tables))]
    lines = [
        [row, label, *(show(own[row][key]) for key, (_, show) in shown.items())]
        for row in kept
        for label, own in records.items()
        if row in own
    ]
    table = pd.DataFrame(lines, columns=[name, "Policy", *(header for header, _ in shown.values())])
    table = table.set_index(name).drop(columns=["Policy"] * (len(tables) == 1))
    table.attrs["left_out"] = len(rows) - len(kept)
    return table


def waits(evidence: ReportData, by: str) -> pd.DataFrame:
    return _by_row(evidence.waits(by), evidence.rows(by), _WAITS, by.capitalize())


def budgets(evidence: ReportData) -> pd.DataFrame:
    tables = {label: one.budgets for label, one in evidence.drawn.items()}
    return _by_row(tables, evidence.tree, _BUDGETS, "Account")


def bursts(evidence: ReportData) -> pd.DataFrame:
    tables = {
        label: pd.DataFrame(
            [
                (own.hours, *(share(own.held.sum(), of.sum()) for of in (own.due, own.wanted)))
                for own in one.bursts.values()
            ],
            list(one.bursts),
            list(_BURSTS),
        )
        for label, one in evidence.drawn.items()
    }
    teams = [team for team in evidence.teams if any(team in own.index for own in tables.values())]
    return _by_row(tables, teams, _BURSTS, "Team")


def tactics(evidence: ReportData) -> pd.DataFrame:
    tables = {}
    for label, one in evidence.drawn.items():
        groups = one.run.gaming.groupby(one.run.gaming.tactics.replace("", "(honest)"))
        tables[label] = groups[["honest_delay", "delay"]].mean().assign(jobs=groups.size())
    rows = sorted({row for table in tables.values() for row in table.index})
    return _by_row(tables, rows, _TACTICS, "Tactics")


def gpu_hours(evidence: ReportData) -> pd.DataFrame:
    """Uses that no run has are left out."""
    hours = pd.DataFrame({label: one.gpu_hours for label, one in evidence.simulated.items()})
    uses = [use for use in spending.USES if any(own[use] for _, own in hours.items())]
    columns = {
        label: [f"{whole(own[use])} ({percent(share(own[use], own.sum()))})" for use in uses]
        for label, own in hours.items()
    }
    return pd.DataFrame(columns, uses).rename_axis("GPU-hours")


def episodes(found: Sequence[Episode], end_s: float) -> pd.DataFrame:
    rows = [
        {
            "From": numbers.moment(one.start, end_s),
            "Lasting": human_time(one.end - one.start),
            "GPU-hours stranded": whole(one.gpu_hours),
            "Waiting job": one.job.job_id,
            "Team": one.job.account,
            "It needed": counted(one.job.gpus, "GPU"),
            "Available, scattered": counted(one.stranded_gpus, "GPU"),
        }
        for one in found
    ]
    return pd.DataFrame(rows, _numbered(len(rows))).rename_axis("Episode")


def in_the_way(found: Sequence[Episode]) -> pd.DataFrame:
    rows, numbers_of = [], []
    for number, one in zip(_numbered(len(found)), found, strict=True):
        for stay in one.in_the_way.head(_MOST_IN_THE_WAY).itertuples():
            protected_s = min(stay.protected_until, stay.end) - one.moment
            numbers_of.append(number)
            rows.append(
                {
                    "Job": stay.job_id,
                    "Team": stay.account,
                    "GPUs in the way": whole(stay.held),
                    "Stayed another": human_time(stay.end - one.moment),
                    "Protected for": human_time(protected_s) if protected_s > 0 else "none",
                }
            )
        if len(rest := one.in_the_way.iloc[_MOST_IN_THE_WAY:]):
            numbers_of.append(number)
            rows.append(
                {"Job": f"and {len(rest):,} more", "GPUs in the way": whole(rest.held.sum())}
            )
    return pd.DataFrame(rows, numbers_of).fillna("").rename_axis("Episode")


def _numbered(count: int) -> list[str]:
    return list(map(str, np.arange(1, count + 1)))
