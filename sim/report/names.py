"""Policies, groups and metrics by the names that readers know."""

from sim.analysis import metrics
from sim.analysis.groups import UNNAMED
from sim.policies import loading
from sim.store.study import ALL, Study

NOUNS = {
    "team": "team",
    "size": "job size",
    "kind": "kind of job",
    "qos": "QOS",
    "partition": "partition",
    "gpu_type": "GPU type",
    "user": "user",
}
"""Each grouping, in the order of a report."""
_POLICIES = {
    "fifo": "first come, first served",
    "easy": "EASY backfilling",
    "partition": "fixed team quotas",
    "priority": "static priority",
    "fair_tree": "Slurm Fair Tree",
    "kueue": "Kueue",
    "fair_share": "GPU-time budgets",
    "fair_share_plus": "extended GPU-time budgets",
    "recorded": "the recorded history",
}
_SCENARIOS = {
    "ai2_old": "Ai2's old priorities",
    "ai2_new": "GPU-time budgets",
    "ai2_plus": "extended GPU-time budgets",
}
_METRICS = {
    "wait_mean_s": "average wait",
    "wait_p90_s": "wait that 9 in 10 jobs stay within",
    "wait_p99_s": "wait that 99 in 100 jobs stay within",
    "wait_gpu_weighted_s": "average wait weighted by GPU time",
    "debug_wait_p90_s": "wait that 9 in 10 debug jobs stay within",
    "goodput": "share of GPU time that does useful work",
    "goodput_gpu_hours": "useful work (GPU-hours)",
    "fairness_worst": "worst-served team's share of its due",
    "fairness": "share of due GPU time received",
    "lost_gpu_hours": "work lost to interruptions (GPU-hours)",
    "jobs_preempted": "number of jobs preempted",
    "preemptions": "number of preemptions",
    "jobs_rejected": "number of jobs that can never run",
    "jobs_skipped": "number of jobs left out of the replay",
    "jobs_abandoned": "number of abandoned jobs",
    "jobs_unfinished": "number of unfinished jobs",
    "repairs_needing_person": "number of repairs that need a person",
    "interactive_interrupted_share": "share of sessions interrupted",
}


def of_cell(study: Study, label: str) -> str:
    """`fair_share window=1d` is `GPU-time budgets (window=1d)`. A user's own label stays."""
    head, _, rest = label.partition(" ")
    run, results = study.runs.get(label), study.results
    if study.varied.get(label, {}).get("scenario") == head:
        name = _SCENARIOS.get(head)
    else:
        is_ours = run is None or loading.is_built_in(run.config["policy"][loading.TARGET])
        is_its_name = "policy" not in results or head in set(results.policy[results.cell == label])
        name = _POLICIES.get(head) if is_ours and is_its_name else None
    if name is None:
        return label
    return f"{name} {rest}".strip() if rest in ("", "(today)") else f"{name} ({rest})"


def of_group(by: str, group: str) -> str:
    """The group's jobs, as the subject of a sentence: `jobs of QOS high`."""
    if by == ALL:
        return "jobs"
    if group == UNNAMED:
        return f"jobs with no {NOUNS[by]}"
    if by == "kind":
        return f"{group} jobs"
    return (
        f"jobs of {group.replace('Under', 'under')}"
        if by == "size"
        else f"jobs of {NOUNS[by]} {group}"
    )


def of_metric(metric: str) -> str:
    return _METRICS.get(metric) or metrics.named(metric).title


def of_measure(by: str, group: str, metric: str) -> str:
    """`the average wait`, or `the average wait for team vision`."""
    if by == ALL:
        return f"the {of_metric(metric)}"
    is_owner = by in ("team", "user") and group != UNNAMED
    return f"the {of_metric(metric)} for {f'{by} {group}' if is_owner else of_group(by, group)}"


def capital(text: str) -> str:
    """With a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]
