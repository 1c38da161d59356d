"""The text of `inspect`: what a trace holds, and what a replay of it would assume."""

from collections.abc import Iterator
from datetime import timedelta
from zoneinfo import ZoneInfo

import pandas as pd

from sim.config.cell import Cell
from sim.model.errors import some_of
from sim.model.units import HOUR, counted, human_time
from sim.model.workload import Workload, gpus_of
from sim.resources import shapes
from sim.scenario.build import Scenario
from sim.scenario.load import gpu_seconds
from sim.scenario.workloads import describe_rows

_SIZES = {
    "under 1": 0,
    "1": 1,
    "2-4": 4,
    "5-8": 8,
    "9-32": 32,
    "33-128": 128,
    "over 128": float("inf"),
}
_NAMED = {
    "user": "Users",
    "account": "Accounts",
    "partition": "Partitions",
    "qos": "QOS",
    "gpu_type": "GPU types",
}


def _row(label: str, text: str) -> str:
    return f"{label:<14}{text}"


def counts_of(workload: Workload) -> Iterator[str]:
    source, kept = workload.source, len(workload.jobs)
    skipped = sum(source.skipped.values())
    yield _row("Trace", source.name)
    yield _row("Format", source.format)
    yield _row("Jobs", f"{kept + skipped:,} read, {kept:,} kept, {skipped:,} skipped")
    for title, counts in (("Skipped", source.skipped), ("Kept, with a remark", source.noted)):
        if counts:
            yield from ("", title)
        for what, count in counts.items():
            yield f"  {count:,} {what}"
            yield from (f"      {line}" for line in source.examples.get(what, []))


def contents_of(workload: Workload, zone: str | None) -> Iterator[str]:
    jobs, origin = workload.jobs, workload.source.origin
    span_s = int(jobs.submit.max())
    dates = ""
    if origin:
        ends = [origin, origin + timedelta(seconds=span_s)]
        first, last = (end.astimezone(ZoneInfo(zone)) if zone else end for end in ends)
        dates = f", from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"
    yield from ("", _row("Span", f"{human_time(span_s)} of submissions{dates}"))
    work = gpus_of(jobs) * jobs.duration
    total = max(work.sum(), 1)
    yield _row("GPU time", f"{work.sum() / HOUR:,.1f} GPU-hours")
    for column, label in _NAMED.items():
        shares = (
            work.groupby(jobs[column]).sum().sort_values(ascending=False, kind="stable") / total
        )
        listed = some_of((f"{name} {share:.0%}" for name, share in shares.items()), 5)
        if listed or column in ("user", "account"):
            yield _row(label, f"{len(shares):,}, by GPU time: {listed}" if listed else "none named")
    yield _row("Durations", _spread(jobs.duration))
    waits = (jobs.start - jobs.eligible.fillna(jobs.submit)).dropna().clip(lower=0)
    yield _row(
        "Real waits",
        f"{_spread(waits)}, from eligible to first start" if len(waits) else "not recorded",
    )
    yield from ("", f"{'GPUs per job':<14}{'Jobs':>10}{'GPU time':>10}")
    sizes = pd.cut(jobs.gpus, [-1, *_SIZES.values()], labels=list(_SIZES))
    for size, group in work.groupby(sizes, observed=True):
        yield f"{size:<14}{len(group):>10,}{group.sum() / total:>10.0%}"
    yield f"The largest job has {counted(int(jobs.gpus.max()), 'GPU')}."


def _spread(seconds: pd.Series) -> str:
    median, high, most = map(human_time, seconds.astype(float).quantile([0.5, 0.9, 1]))
    return f"median {median}, p90 {high}, longest {most}"


def replay_of(scenario: Scenario, cell: Cell, assumed: list[dict[str, str]]) -> Iterator[str]:
    jobs, cluster = scenario.jobs, scenario.cluster
    fitting = jobs[shapes.fitting(jobs, cluster)]
    work, span_s = gpu_seconds(fitting), jobs.submit.max()
    offered = f"{work / cluster.gpus / span_s:.2f}" if span_s else "n/a: all jobs arrive at once"
    yield ""
    yield _row("Cluster", f"{counted(cluster.gpus, 'GPU')} in {counted(cluster.nodes, 'node')}")
    yield _row("Offered load", offered)
    measured = counted(int(jobs.measured.sum()), "job")
    yield _row("Warm-up", f"{human_time(scenario.warmup_s)}, which leaves {measured} to measure")
    yield from ("", f"A replay under {cell.label} would assume (with the key that changes it)")
    for key, text in dict.fromkeys((note["key"], note["text"]) for note in assumed):
        yield f"  {text}{'' if key in ('trace', 'policy') else f' [{key}]'}"
    shown = set(describe_rows(scenario.source)) - set(scenario.source.warnings)
    warnings = [text for text in (*scenario.notes.warnings, *cell.warnings) if text not in shown]
    if unfit := len(jobs) - len(fitting):
        warnings.append(f"The cluster cannot hold {counted(unfit, 'job')}, which it would reject.")
    if warnings:
        yield from ("", "Warnings", *(f"  {text}" for text in warnings))
