"""Checks a run against its site's rules: resources, limits, dependencies and reservations."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Any

from sim.analysis.limit_use import LimitUse
from sim.analysis.timeline import with_requests
from sim.scenario.dependencies import conditions_in
from sim.store.run import Run

_Faults = Iterator[tuple[str, object]]
"""A rule's wording, and a job or node that breaks it."""


def site_faults(run: Run) -> _Faults:
    if run.requests.empty or run.is_recorded:
        return
    jobs = run.jobs[["job_id", "user", "part_of", "state"]]
    attempts = list(with_requests(run, run.attempts.merge(jobs)).itertuples())
    by_node = defaultdict(list)
    for attempt in attempts:
        for node, gpus in zip(attempt.nodes, attempt.node_gpus, strict=True):
            by_node[node].append((attempt, gpus))
    resources = run.info.get("node_resources", {})
    for node, held in by_node.items():
        has = {name: values[node] for name, values in resources.items() if node < len(values)}
        yield from _on_node(node, sum(run.info["node_gpus"][node : node + 1]), has, held)
    yield from _reservations(run, attempts)
    yield from _dependencies(list(jobs.merge(run.requests).itertuples()), attempts)
    for setting, job_id in LimitUse(run).broken():
        yield f"started beyond {setting}", job_id


def _on_node(node: int, gpus: int, has: dict[str, Any], held: list[tuple[Any, int]]) -> _Faults:
    types, per_gpu = has.get("gpu_types") or {}, has.get("shards_per_gpu", 0)
    most = {name: has.get(name) or float("inf") for name in ("cpus", "memory_mb")}
    most |= {"shards": gpus * per_gpu, **{f"GPUs of type {name}": n for name, n in types.items()}}
    changes: dict[int, Counter[str]] = defaultdict(Counter)
    for attempt, own in held:
        # A job's amounts divide evenly or by its GPUs, and the tables do not say which.
        part = min(1 / len(attempt.nodes), own / (sum(attempt.node_gpus) or 1) or 1)
        amounts = {
            name: int(getattr(attempt, name) * part) for name in ("cpus", "memory_mb", "shards")
        }
        amounts["shards"] += own * per_gpu
        if attempt.gpu_type in types:
            amounts[f"GPUs of type {attempt.gpu_type}"] = own
        changes[attempt.start].update(amounts)
        changes[attempt.end].subtract(amounts)
    used: Counter[str] = Counter()
    for time in sorted(changes):
        used.update(changes[time])
        yield from ((f"nodes had too few {name}", node) for name in used if used[name] > most[name])
    for attempt, _ in held:
        own_types = {has.get("gpu_type"), *types}
        if attempt.gpu_type and own_types.isdisjoint(
            [attempt.gpu_type, *attempt.gpu_type.split(",")]
        ):
            yield "ran on the wrong type of GPU", attempt.job_id
    if any(attempt.exclusive for attempt, _ in held):
        for (one, _), (other, _) in combinations(held, 2):
            kinds = {one.exclusive, other.exclusive}
            apart = "node" in kinds or ("user" in kinds and one.user != other.user)
            if apart and _overlap(one, other):
                yield "shared a node that was exclusive", one.job_id


def _overlap(one: Any, other: Any) -> bool:
    """Whether they ran together. A victim that is still saving has already given up its node."""
    return bool(max(one.start, other.start) < min(one.end - one.grace_s, other.end - other.grace_s))


def _reservations(run: Run, attempts: list[Any]) -> _Faults:
    windows = list(run.calendar.itertuples())
    for attempt in attempts if windows else ():
        start, nodes = attempt.start - attempt.handover_s, set(attempt.nodes)
        own = [window for window in windows if window.name == attempt.reservation]
        is_inside = any(start < window.end for window in own)
        current = [window.nodes for window in own if window.start <= start < window.end]
        if is_inside and not nodes <= set().union(*current):
            yield "ran outside their reservation", attempt.job_id
        for window in windows:
            reaches = window.announced <= start < window.end and window.start < start + max(
                attempt.time_limit, 1
            )
            if reaches and window not in own and nodes.intersection(window.nodes):
                yield "started on reserved nodes", attempt.job_id


def _dependencies(jobs: list[Any], attempts: list[Any]) -> _Faults:
    members = defaultdict(list)
    for job in (job for job in jobs if job.state != "rejected"):
        whole = job.part_of if isinstance(job.part_of, str) else job.job_id
        for name in {whole, job.array} - {""}:
            members[name].append(job)
    starts: dict[str, int] = {}
    ends = {}
    for attempt in attempts:
        starts.setdefault(attempt.job_id, attempt.start - attempt.handover_s)
        ends[attempt.job_id] = float("inf") if attempt.state == "unfinished" else attempt.end
    known = set(members)
    for job in (job for job in jobs if job.after and job.job_id in starts):
        for name, on_start, delay_s in conditions_in(job.after, known):
            others = [
                own
                for own in members.get(name, ())
                if not (on_start and isinstance(own.part_of, str))
            ]
            times = ((starts if on_start else ends).get(own.job_id, float("inf")) for own in others)
            if starts[job.job_id] < max(times, default=-delay_s) + delay_s:
                yield "started before what they depend on", job.job_id
