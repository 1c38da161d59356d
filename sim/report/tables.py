"""The page's tables, as text. The index names each row; a `Policy` column gets its colours."""

from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from sim.analysis import fairness
from sim.analysis.fairness import bursts_by_team
from sim.analysis.gpu_hours import by_account, by_use
from sim.analysis.occupancy import Episode
from sim.analysis.statistics import share
from sim.model.units import counted, human_time
from sim.report import numbers
from sim.report.names import NOUNS, capital
from sim.report.numbers import percent, whole
from sim.report.report_data import ByLabel, ReportData

MOST_ROWS = 3000
_MOST_IN_THE_WAY = 6

_Columns = Mapping[str, tuple[str, Callable[[float], str]]]
"""For each column: its short heading in this table, and how to write its values."""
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
_OWED: _Columns = {
    "owed": ("Owed", whole),
    "used": ("Used", whole),
    "owed_delivered": ("Delivered", percent),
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


def _by_row(tables: ByLabel, rows: Sequence[str], columns: _Columns, name: str) -> pd.DataFrame:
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


def waits(report: ReportData, by: str) -> pd.DataFrame:
    return _by_row(report.waits(by), report.rows(by), _WAITS, capital(NOUNS.get(by, by)))


def budgets(report: ReportData) -> pd.DataFrame:
    tables = {label: by_account(data) for label, data in report.drawn.items()}
    return _by_row(tables, report.tree, _BUDGETS, "Account")


def owed(report: ReportData) -> pd.DataFrame:
    tables = {label: fairness.by_account(data) for label, data in report.drawn.items()}
    return _by_row(tables, report.teams, _OWED, "Team")


def bursts(report: ReportData) -> pd.DataFrame:
    tables = {}
    for label, data in report.drawn.items():
        rows = [(own.hours, own.multiple, own.served) for own in bursts_by_team(data).values()]
        tables[label] = pd.DataFrame(rows, list(bursts_by_team(data)), list(_BURSTS))
    teams = [team for team in report.teams if any(team in own.index for own in tables.values())]
    return _by_row(tables, teams, _BURSTS, "Team")


def tactics(report: ReportData) -> pd.DataFrame:
    tables = {}
    for label, data in report.drawn.items():
        groups = data.run.gaming.groupby(data.run.gaming.tactics.replace("", "(honest)"))
        tables[label] = groups[["honest_delay", "delay"]].mean().assign(jobs=groups.size())
    rows = sorted({row for table in tables.values() for row in table.index})
    return _by_row(tables, rows, _TACTICS, "Tactics")


def gpu_hours(report: ReportData) -> pd.DataFrame:
    """GPU-hours by use, with a column for each run. Uses that no run has are left out."""
    hours = pd.DataFrame({label: by_use(data) for label, data in report.simulated.items()})
    uses = [use for use, own in hours.iterrows() if own.any()]
    columns = {
        label: [f"{whole(own[use])} ({percent(share(own[use], own.sum()))})" for use in uses]
        for label, own in hours.items()
    }
    return pd.DataFrame(columns, uses).rename_axis("GPU-hours")


def episodes(found: Sequence[Episode], end_s: float) -> pd.DataFrame:
    rows = [
        {
            "From": numbers.moment(episode.start, end_s),
            "Lasting": human_time(episode.end - episode.start),
            "GPU-hours stranded": whole(episode.gpu_hours),
            "Waiting job": episode.job.job_id,
            "Team": episode.job.account,
            "It needed": counted(episode.job.gpus, "GPU"),
            "Available, scattered": counted(episode.stranded_gpus, "GPU"),
        }
        for episode in found
    ]
    return pd.DataFrame(rows, [str(n + 1) for n in range(len(rows))]).rename_axis("Episode")


def in_the_way(found: Sequence[Episode]) -> pd.DataFrame:
    rows = []
    for number, episode in enumerate(found, 1):
        for attempt in episode.in_the_way.head(_MOST_IN_THE_WAY).itertuples():
            protected_s = min(attempt.protected_until, attempt.end) - episode.moment
            protected = human_time(protected_s) if protected_s > 0 else "none"
            held, ran = whole(attempt.held), human_time(attempt.end - episode.moment)
            rows.append((str(number), attempt.job_id, attempt.account, held, ran, protected))
        if len(rest := episode.in_the_way.iloc[_MOST_IN_THE_WAY:]):
            rows.append(
                (str(number), f"and {len(rest):,} more", "", whole(rest.held.sum()), "", "")
            )
    columns = ["Episode", "Job", "Team", "GPUs in the way", "Stayed another", "Protected for"]
    return pd.DataFrame(rows, columns=columns).set_index("Episode")
