"""A conformance check for authors of policies to call from their own tests."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sim.analysis.audit import broken_rules
from sim.api import simulate
from sim.config.policy_choice import PolicyChoice, build_policy, choose_policy
from sim.model.errors import PolicyError, ReplayWarning
from sim.model.units import HOUR
from sim.policies.base import Policy, ignores_may_preempt
from sim.store.run import Run

__all__ = ["check_policy"]

_SETTINGS: tuple[dict[str, Any], ...] = (
    {"cluster": {"nodes": 4}, "assume": "nothing"},
    {"cluster": {"nodes": 6, "nodes_per_rack": 2}},
    {"cluster": {"nodes": 5, "gpus_per_node": 4}, "assume": {"non_preemptible": 0.2}},
    {"cluster": {"nodes": 4}, "limits": {"gpus_per_user": 16, "jobs_per_account": 3}},
    {"cluster": {"nodes": 6, "nodes_per_rack": 3}, "placement": {"name": "pack", "max_wait": "1h"}},
    {"cluster": {"nodes": 4}, "assume": {"elastic": {"share": 0.5}}},
)


def check_policy(policy: PolicyChoice, *, traces: int = 10, seed: int = 0) -> None:
    """Replay seeded random traces, and raise AssertionError at the first thing that is wrong.

    `policy` is anything that `sim.simulate` takes. It must make only legal decisions, run every
    job, decide the same way twice, and have a `peer_group` that agrees with its `may_preempt`.
    It must not override that method under a built-in `schedule` that would ignore it.
    """
    if traces < 1:
        raise ValueError("traces must be at least 1")
    chosen = choose_policy(policy)
    built = build_policy(chosen.label, chosen.values | chosen.changes, chosen.given)
    if ignores_may_preempt(built):
        raise AssertionError("The policy overrides may_preempt, which its schedule never asks.")
    for number in range(traces):
        jobs = _random_jobs(np.random.default_rng([seed, number]))
        settings = _SETTINGS[number % len(_SETTINGS)]
        where = f"on trace {number} of seed {seed}, with {settings}"
        try:
            fault = next(_faults(policy, built, jobs, settings), None)
        except PolicyError as error:
            raise AssertionError(f"{error} This was {where}.") from error
        if fault:
            raise AssertionError(f"The policy {fault}. This was {where}.")


def _faults(
    choice: PolicyChoice, built: Policy, jobs: pd.DataFrame, settings: dict[str, Any]
) -> Iterator[str]:
    def replay(policy: PolicyChoice) -> Run:
        with warnings.catch_warnings(action="ignore", category=ReplayWarning):
            return simulate(jobs, policy, warmup=0, exact_causes=True, **settings)

    run = replay(choice)
    for rule in broken_rules(run):
        yield f"led to jobs that {rule}"
    if not run.metrics["jobs_finished"]:
        yield "finished no job"
    if not replay(choice).attempts.equals(run.attempts):
        yield "gave two schedules for one trace; it must not use unseeded chance or shared state"
    if built.preempts and not replay(_judged_job_by_job(built)).jobs.equals(run.jobs):
        yield "gives jobs of one peer_group different answers from may_preempt or over_budget"


def _judged_job_by_job(policy: Policy) -> Policy:
    twin = copy.deepcopy(policy)
    slow = {"peer_group": Policy.peer_group, "reach": Policy.reach}
    twin.__class__ = type(type(policy).__name__, (type(policy),), slow)
    return twin


def _random_jobs(rng: np.random.Generator, count: int = 60) -> pd.DataFrame:
    """An overloaded day, with ties, jobs of no length, fixed shapes and outrun time limits."""
    gpus = rng.choice([1, 1, 1, 2, 3, 4, 8, 8, 12, 16], count)
    submit = np.sort(rng.integers(0, 40, count)) * 600
    duration = (rng.lognormal(np.log(HOUR), 1.2, count) * (rng.random(count) > 0.05)).astype(int)
    return pd.DataFrame(
        {
            "job_id": [f"j{number}" for number in range(count)],
            "submit": submit,
            "duration": duration,
            "gpus": gpus,
            "nodes": np.where((gpus > 1) & (rng.random(count) < 0.15), 2, np.nan),
            "user": rng.choice(["u1", "u2", "u3", "u4"], count),
            "account": rng.choice(["a/x", "a/y", "b"], count),
            "priority": rng.integers(0, 3, count),
            "time_limit": (duration * rng.uniform(0.7, 3, count)).astype(int),
            "min_runtime": rng.choice([0, 600, 2 * HOUR], count),
            "resumable": rng.random(count) < 0.9,
            "eligible": submit + (rng.random(count) < 0.1) * 900,
        }
    )
