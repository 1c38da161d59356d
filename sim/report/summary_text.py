"""A report's opening sentences: what changed, for whom, how sure, and what to distrust."""

from collections.abc import Iterator

import pandas as pd

from sim.analysis import intervals, metrics
from sim.analysis.metrics import worsening
from sim.analysis.objectives import Measure
from sim.model import keys
from sim.model.text import listed
from sim.model.units import counted, human_time
from sim.report import gains, numbers, summary, sweeps, topics
from sim.report.numbers import percent
from sim.report.report_data import ReportData
from sim.store.run import Run
from sim.store.study import Study

_MOST_CELLS, _MOST_NAMED = 6, 3
_MOST_IN_FULL = 2
"""Of more cells than this, the summary gives only the mean wait, and who pays."""
_BECAUSE = {
    "held": "jobs were not yet eligible, or had just been interrupted",
    "policy": "there was room, but the policy's order, quotas or timing held jobs back",
    "outage": "nodes were closed for repair",
    "cpu_memory": "there were GPUs, but their nodes had run out of CPUs or memory",
    "fragmentation": "there were enough GPUs, but scattered over nodes",
    "protection": "the jobs in the way were protected",
    "budget": "teams were over budget",
    "capacity": "the cluster was full",
}
_ASSUMED = {
    "cluster.nodes": "the cluster's size",
    "accounts.file": "the teams' budgets",
    "assume.priorities": "priorities",
    "assume.min_runtime": "the protection that jobs ask for",
    "assume.time_limit": "time limits",
    "assume.checkpoint_interval": "how often jobs save",
    "assume.restart_cost": "the cost of a restart",
    "assume.profiles": "the models that jobs train",
    "assume.interactive.share": "which jobs are interactive",
    "assume.outages": "outages",
    "assume.closed_loop": "how users react to waiting",
    "assume.backlog": "a standing backlog",
    "assume.gaming": "who games the rules",
}


def paragraphs(study: Study, report: ReportData) -> dict[str, list[str]]:
    """The opening paragraphs, by their headings."""
    found = {}
    if study.kind == "sweep":
        found["What varies"] = [_range(study, measure) for measure in sweeps.measures(study)]
    if len(study.runs) > 1:
        found |= {"What changes": list(_changes(study)), "For whom": list(_for_whom(study))}
    elif study.kind == "sweep":
        found["For whom"] = [f"Under {next(iter(study.runs))}: {s}" for s in _worst_served(report)]
    elif study.first.metrics["jobs_measured"]:
        found = {"What happens": [_what_happens(report)], "For whom": _worst_served(report)}
    else:
        found = {"What happens": ["No job was measured."]}
    return found | {"How sure": [_certainty(study)]}


def warnings(study: Study) -> list[str]:
    found = [*summary.failures(study), *summary.warnings(study)]
    if study.first.info["trace"]["generated"]:
        found.append("The jobs are generated. They are not the record of any real cluster.")
    noted = {key for run in study.runs.values() for key in _assumed_keys(run)}
    assumed = [what for key, what in _ASSUMED.items() if any(k.startswith(key) for k in noted)]
    if assumed:
        found.append(
            f"These are assumed, not taken from the trace: {listed(assumed, most=len(assumed))}."
        )
    return found


def _assumed_keys(run: Run) -> set[str]:
    """The keys with a note of an assumption, less those whose note describes the user's input."""
    cluster, given = run.config["cluster"], set()
    if any(cluster.get(key) for key in ("nodes", "file", "node_groups")):
        given.add("cluster.nodes")
    if run.config["accounts"]["file"]:
        given.add("accounts.file")
    return {note["key"] for note in run.info["assumptions"]} - given


def _certainty(study: Study) -> str:
    said = summary.certainty(study)
    if study.replicates == 1:
        said = (
            "One replay is one sample: moving submissions by a minute can change these numbers. "
            "A comparison with several replicates gives intervals."
        )
    elif study.first.config.get("resample") != "users":
        shake = human_time(keys.duration("shake", study.first.config["shake"]))
        said = (
            f"Small accidents of timing matter, so these are means of {study.replicates} copies of "
            f"the trace, each with its submissions moved by up to {shake}. A change is detectable "
            "if its 95% interval leaves out zero. That does not say how another month would fare."
        )
    return f"{said} A replay shows likely changes in order and waits; it does not replace a pilot."


def _what_happens(report: ReportData) -> str:
    ((label, data),) = report.runs.items()
    values, jobs = data.run.metrics, data.jobs
    said = ["No measured job waits."]
    if waited := int((jobs.wait > 0).sum()):
        said = [
            f"{waited:,} of {counted(len(jobs), 'job')} {'waits' if waited == 1 else 'wait'}. The "
            f"mean wait is {human_time(values['wait_mean_s'])}, "
            + f"9 in 10 wait at most {human_time(values['wait_p90_s'])}, " * (len(jobs) >= 10)
            + f"and the longest is {human_time(values['wait_max_s'])}."
        ]
    if waited and report.simulated:
        shares = report.waits("cause")[label].share
        said.append(f"For {shares.max():.0%} of the queued GPU time, {_BECAUSE[shares.idxmax()]}.")
    if values["utilization"] >= 0:
        said.append(f"Utilization is {percent(values['utilization'])}.")
    if (preemptions := values["preemptions"]) > 0:
        said.append(
            f"Jobs are preempted {counted(int(preemptions), 'time')}, and interruptions lose "
            f"{numbers.whole(values['lost_gpu_hours'])} GPU-hours of work."
        )
    return " ".join(said)


def _worst_served(report: ReportData) -> list[str]:
    said = []
    for by, among in (("size", "By size, the"), ("team", "The")):
        means = next(iter(report.waits(by).values())).wait_mean_s.astype(float)
        if means.nunique() > 1:
            most, least = (
                f"{_name(by, group)} ({human_time(means[group])})"
                for group in (means.idxmax(), means.idxmin())
            )
            said.append(f"{among} mean wait is longest for {most} and shortest for {least}.")
    return [" ".join(said)] if said else []


def _name(by: str, group: str) -> str:
    return {"team": f"team {group}", "size": f"jobs of {group}", "kind": f"{group} jobs"}[by]


def _arrow(metric: str, row: pd.Series) -> str:
    show = numbers.shown(metric)
    if show(row.before) == show(row.after):
        return f"about {show(row.after)} under both"
    return f"{show(row.before)} → {show(row.after)}"


def _changes(study: Study) -> Iterator[str]:
    cells = list(intervals.differences(study.results_of_runs).groupby("cell", sort=False))
    mentioned = list(map(metrics.named, dict.fromkeys([*topics.headlines(study), *metrics.NAMES])))
    for cell, own in cells[:_MOST_CELLS]:
        rows = own.set_index("metric")
        said = [_mean_wait(study, cell, rows)]
        if topics.arrivals_differ(study) and (work := topics.THROUGHPUT[0]) in rows.index:
            unclear = study.replicates > 1 and not rows.detectable[work]
            said.append(
                f"Arrivals follow the schedule, so throughput counts too: "
                f"GPU-hours of work a day ({_arrow(work, rows.loc[work])})"
                f"{', which is no detectable change' * unclear}."
            )
        clear = rows[rows.detectable] if study.replicates > 1 else rows[rows.difference != 0]
        changed = [metric for metric in mentioned if metric.phrase and metric.name in clear.index]
        for word, sign in (("Better", -1), ("Worse", 1)) if len(cells) <= _MOST_IN_FULL else ():
            named = [
                f"{metric.phrase} ({_arrow(metric.name, clear.loc[metric.name])})"
                for metric in changed
                if sign * worsening(metric.worse, clear.difference[metric.name]) > 0
            ]
            said += [f"{word}: {listed(named, most=len(named))}."] if named else []
        yield from said if len(cells) == 1 else [" ".join(said)]
    if len(cells) > _MOST_CELLS:
        yield f"The tables below have {counted(len(cells) - _MOST_CELLS, 'more setting')}."


def _mean_wait(study: Study, cell: str, rows: pd.DataFrame) -> str:
    if "wait_mean_s" not in rows.index:
        return f"The waits under {cell} cannot be compared, since no job was measured."
    row = rows.loc["wait_mean_s"]
    both = (
        f"The mean wait is {human_time(row.after)} under {cell} and {human_time(row.before)} "
        f"under {row.baseline}"
    )
    if study.replicates == 1 or not (row.difference or row.margin):
        return f"{both}."
    change = numbers.interval("wait_mean_s", row.difference, row.margin, change=True)
    if not row.detectable:
        return f"{both}, which is no detectable difference ({change})."
    return f"{both}: detectably {'longer' if row.difference > 0 else 'shorter'} ({change})."


def _for_whom(study: Study) -> Iterator[str]:
    others = len(study.runs) - 1
    for cell, shifts in list(gains.shifts(study).items())[:_MOST_CELLS]:
        said = _groups_affected(study, shifts)
        said = said if others <= _MOST_IN_FULL else said[:1]
        yield from said if others == 1 else [f"Under {cell}: {' '.join(said)}"]


def _groups_affected(study: Study, shifts: list[gains.Shift]) -> list[str]:
    """Say which groups wait longer, then which wait less, then for which it is unclear."""
    tables = {shift.by: shift.of("wait_mean_s") for shift in shifts}
    sure = study.replicates > 1
    said = []
    for word, sign in (("longer", 1), ("shorter", -1)):
        parts = [
            _some(by, side)
            for by, rows in tables.items()
            if len(side := rows[(sign * rows.difference > 0) & (rows.detectable | (not sure))])
        ]
        if parts:
            said.append(f"The mean wait is {word} for {'; for '.join(parts)}.")
        elif sign > 0:
            said.append(f"No group's mean wait is {'detectably ' * sure}longer.")
    teams = tables.get("team")
    if sure and teams is not None and len(unclear := teams[~teams.detectable]):
        rising = unclear[unclear.difference > 0]
        may = f", though it may be longer for {_some('team', rising)}" if len(rising) else ""
        more = " More replicates would say more." * (len(unclear) > len(teams) / 2 and bool(may))
        said.append(
            f"For {len(unclear):,} of {len(teams):,} teams no change is detectable{may}.{more}"
        )
    return said


def _some(by: str, rows: pd.DataFrame) -> str:
    """Name the groups whose mean wait changes most."""
    rows = rows.sort_values("difference", key=abs, ascending=False, kind="stable")
    named = [
        f"{_name(by, group) if by == 'kind' else group} ({_arrow('wait_mean_s', row)})"
        for group, row in rows.head(_MOST_NAMED).iterrows()
    ]
    named += [f"{len(rows) - _MOST_NAMED:,} more"] * (len(rows) > _MOST_NAMED)
    lead = {"team": "teams " if len(rows) > 1 else "team ", "size": "jobs of ", "kind": ""}[by]
    return lead + listed(named)


def _range(study: Study, measure: Measure) -> str:
    means = measure.estimates(study.tables)["mean"]
    low, high = map(numbers.shown(measure.metric), (means.min(), means.max()))
    reach = f"{low} in each of" if low == high else f"from {low} to {high} over"
    return f"{measure.title}: {reach} {counted(len(means), 'setting')}."
