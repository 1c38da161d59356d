"""`inspect`: what a trace holds, and what a replay of it would assume."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd

from sim.config.cell import Cell
from sim.config.trace import FileKeys
from sim.experiments.replaying import replay_cell
from sim.model.errors import InputError, some_of
from sim.model.units import HOUR, counted, human_time
from sim.model.workload import Workload
from sim.policies.base import overrides
from sim.resources import shapes
from sim.scenario.build import Scenario, build
from sim.scenario.workloads import describe_rows, load_workload
from sim.traces.reader import survey, why_empty
from sim.traces.writing import form_of, write_trace

_SIZES = {"1": 1, "2-4": 4, "5-8": 8, "9-32": 32, "33-128": 128, "over 128": float("inf")}
_NAMED = {
    "user": "Users",
    "account": "Accounts",
    "partition": "Partitions",
    "qos": "QOS",
    "gpu_type": "GPU types",
}


def inspect(cell: Cell) -> Iterator[str]:
    """Lines of text, as they become known: what was read is worth seeing even if a key is wrong."""
    config, out = cell.config, cell.config.out
    trace = config.trace
    files = trace.file if isinstance(trace, FileKeys) else ()
    cell.new_policy()  # a bad key should not wait for a long trace to be read
    if out:
        _check_out(out, files)
    if isinstance(trace, FileKeys) and files:
        workload = survey(files, trace.spelling, trace.selection)
    else:
        workload = load_workload(trace, config.seed)
    yield from _counts(workload)
    if workload.jobs.empty:
        yield from ("", f"It {why_empty(workload)}")
    else:
        yield from _contents(workload, trace.spelling.timezone)
        scenario = build(workload, config, cell.memory_s(), None)
        yield from _replay(scenario, cell, workload)
    if out:
        write_trace(workload, out)
        yield from ("", f"Wrote {counted(len(workload.jobs), 'job')} to {out}.")
        if workload.source.flat and (gpus := workload.source.gpus):
            yield f"Replay it with cluster.nodes=1 cluster.gpus_per_node={gpus}."


def _check_out(out: Path, files: tuple[Path, ...]) -> None:
    form_of(out)
    if out.exists() and any(path.exists() and out.samefile(path) for path in files):
        raise InputError(f"out={out} is the trace itself. Name another file.")


def _row(label: str, text: str) -> str:
    return f"{label:<14}{text}"


def _counts(workload: Workload) -> Iterator[str]:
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


def _contents(workload: Workload, zone: str | None) -> Iterator[str]:
    jobs, origin = workload.jobs, workload.source.origin
    span_s = int(jobs.submit.max())
    dates = ""
    if origin:
        ends = [origin, origin + timedelta(seconds=span_s)]
        first, last = (end.astimezone(ZoneInfo(zone)) if zone else end for end in ends)
        dates = f", from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"
    yield from ("", _row("Span", f"{human_time(span_s)} of submissions{dates}"))
    work = jobs.gpus.astype(float) * jobs.duration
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
    sizes = pd.cut(jobs.gpus, [0, *_SIZES.values()], labels=list(_SIZES))
    for size, group in work.groupby(sizes, observed=True):
        yield f"{size:<14}{len(group):>10,}{group.sum() / total:>10.0%}"
    yield f"The largest job has {counted(int(jobs.gpus.max()), 'GPU')}."


def _spread(seconds: pd.Series) -> str:
    median, high, most = map(human_time, seconds.astype(float).quantile([0.5, 0.9, 1]))
    return f"median {median}, p90 {high}, longest {most}"


def _replay(scenario: Scenario, cell: Cell, workload: Workload) -> Iterator[str]:
    jobs, cluster = scenario.jobs, scenario.cluster
    fitting = jobs[shapes.fitting(jobs, cluster)]
    work, span_s = (fitting.gpus.astype(float) * fitting.duration).sum(), jobs.submit.max()
    offered = f"{work / cluster.gpus / span_s:.2f}" if span_s else "n/a: all jobs arrive at once"
    yield ""
    yield _row("Cluster", f"{counted(cluster.gpus, 'GPU')} in {counted(cluster.nodes, 'node')}")
    yield _row("Offered load", offered)
    measured = counted(int(jobs.measured.sum()), "job")
    yield _row("Warm-up", f"{human_time(scenario.warmup_s)}, which leaves {measured} to measure")
    yield from ("", f"A replay under {cell.label} would assume (with the key that changes it)")
    for key, text in _assumptions(scenario, cell, workload):
        yield f"  {text}{'' if key in ('trace', 'policy') else f' [{key}]'}"
    shown = set(describe_rows(workload.source)) - set(workload.source.warnings)
    warnings = [text for text in (*scenario.notes.warnings, *cell.warnings) if text not in shown]
    if unfit := len(jobs) - len(fitting):
        warnings.append(f"The cluster cannot hold {counted(unfit, 'job')}, which it would reject.")
    if warnings:
        yield from ("", "Warnings", *(f"  {text}" for text in warnings))


def _assumptions(scenario: Scenario, cell: Cell, workload: Workload) -> list[tuple[str, str]]:
    policy = cell.new_policy()
    notes = [*scenario.source.assumed, *scenario.notes.assumptions]
    if overrides(policy, "assumptions"):  # it knows them once it has begun
        begun = replace(cell, config=cell.config.replace(until_s=1, warmup_s=0))
        stated = replay_cell(begun, workload).info["assumptions"]
        notes += [note for note in stated if note["key"] == "policy"]
    unused = () if policy.uses_time_limits else ("assume.time_limit",)
    return list(dict.fromkeys((n["key"], n["text"]) for n in notes if n["key"] not in unused))
