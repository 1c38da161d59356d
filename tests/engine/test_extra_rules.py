"""The rules of fair_share that are off by default: their short cuts save work, and only that."""

import random

import pytest

from sim.policies import FairShare
from tests.direct import replay
from tests.engine import test_deep_queues
from tests.support import DAY, job, victims

calls_per_job = test_deep_queues.calls_per_job


@pytest.mark.parametrize(
    "rule", [{"funding": "submitter"}, {"turn": "1h"}, {"fast_lane": "1h"}], ids=str
)
def test_an_extra_right_beside_sixteen_times_the_running_jobs(calls_per_job, rule):
    """Protected jobs fill all but one GPU, for which another user's short jobs queue."""

    def calls_per_short_job(nodes):
        held = [job(f"a{n}", 0, DAY, 1, "a", min_runtime=DAY) for n in range(nodes * 8 - 1)]
        short = [job(f"b{n}", 1 + n, 9, 1, "b", min_runtime=9, time_limit=9) for n in range(30)]
        policy = {"interval": "10s", "max_protection": "1d", "protect": "all"} | rule
        few, all_of_them = (
            calls_per_job(jobs, policy, nodes, until="300s") * len(jobs)
            for jobs in (held + short[:10], held + short)
        )
        return (all_of_them - few) / 20

    assert calls_per_short_job(32) < 1.2 * calls_per_short_job(2)


def test_no_victims_are_weighed_for_a_job_that_they_would_not_make_room_for(calls_per_job):
    """A node's worth of GPUs is free, but every node has a protected job that cannot be moved."""

    def calls_per_interval(nodes):
        fixed = [job(f"f{n}", 0, DAY, 5, "a", min_runtime=DAY) for n in range(nodes)]
        small = [job(f"s{n}", 1, DAY, 2, "a", min_runtime=0) for n in range(nodes)]
        jobs = [*fixed, *small, job("whole", 2, 9, 8, "a")]
        policy = {"defragment": True, "max_protection": "1d", "protect": "all", "interval": "10s"}
        early, late = (
            calls_per_job(jobs, policy, nodes, until=until) * len(jobs)
            for until in ("100s", "300s")
        )
        return (late - early) / 20

    assert calls_per_interval(64) < 1.2 * calls_per_interval(8)


def test_classes_of_jobs_among_eight_times_the_waiting_accounts(calls_per_job):
    def calls(accounts):
        jobs = [job(str(n), 0, 3 + n % 5, 4, f"a{n % accounts}") for n in range(3 * accounts)]
        return calls_per_job(jobs, test_deep_queues.ONE_INTERVAL | {"small_first": True}, 2)

    assert calls(160) < 1.3 * calls(20)


@pytest.mark.parametrize("borrowers", ["preemptible", "by_branch"])
@pytest.mark.parametrize(
    "rules",
    [{"fast_lane": "5m", "defragment": True, "turn": "3m"}, {"funding": "submitter", "turn": "3m"}],
    ids=str,
)
def test_the_sums_by_branch_equal_asking_about_every_attempt(rules, borrowers):
    class Plain(FairShare):
        def may_preempt(self, job, victim, view):
            return super().may_preempt(job, victim, view)

    rng, jobs = random.Random(0), []
    for n in range(70):
        limit, gpus = rng.choice([200, 900]), rng.choice([1, 2, 3, 3, 8, 12])
        own = {"user": f"u{n % 2}", "time_limit": limit, "min_runtime": rng.choice([0, 0, 150])}
        account = rng.choice(["t", "t/a", "t/b", "u/c", "v"])
        jobs.append(job(str(n), 50 * n, rng.randrange(100, limit), gpus, account, **own))
    keys = rules | {"window": "30m", "borrowers": borrowers, "small_first": True}
    assume = {"checkpoint_interval": "60s"}
    quick, plain = (
        replay(jobs, policy(**keys), 3, assume=assume, exact_causes=True)
        for policy in (FairShare, Plain)
    )
    assert len(victims(quick)) > 10
    assert quick.attempts.equals(plain.attempts)
    assert quick.jobs.equals(plain.jobs)
