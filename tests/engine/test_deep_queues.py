"""Work for each job must not grow with the depth of the queue or the number of nodes."""

import random
import sys

import pytest

from sim.engine.replay import Replay
from tests.direct import replay
from tests.support import DAY, OTHER_POLICIES, job


@pytest.fixture
def calls_per_job(monkeypatch):
    """Counts calls, Python's and built-in ones, while the clock runs."""

    def count(jobs, *args, **keys):
        calls, run = [], Replay.advance

        def counted(self, **limits):
            sys.setprofile(lambda *_: calls.append(None))
            try:
                return run(self, **limits)
            finally:
                sys.setprofile(None)

        with monkeypatch.context() as patch:
            patch.setattr(Replay, "advance", counted)
            replay(jobs, *args, **keys)
        return len(calls) / len(jobs)

    return count


def backlog(count, gap_s=1):
    return [
        job(
            str(n),
            n * gap_s,
            200 + n % 7 * 50,
            (1, 3, 8, 16)[n % 4],
            f"t/{n % 3}",
            priority=n % 5 // 4,
        )
        for n in range(count)
    ]


# Themis ranks every job at each lease. SRTF judges each one's cause of waiting at each interval.
INCREMENTAL = ["sjf", "drf", "tiresias", "conservative", {"name": "srtf", "interval": "99d"}]


@pytest.mark.parametrize(
    "policy",
    [*OTHER_POLICIES, *(pytest.param(own, marks=pytest.mark.slow) for own in INCREMENTAL)],
    ids=str,
)
def test_a_queue_eight_times_as_deep(calls_per_job, policy):
    if policy == "fair_tree":  # as in Slurm, backfill's work grows with the queue up to this bound
        policy = {"name": policy, "bf_max_job_test": 50}
    shallow, deep = (calls_per_job(backlog(count), policy, 4) for count in (200, 1600))
    assert deep < 1.5 * shallow


@pytest.mark.parametrize("policy", [*OTHER_POLICIES, "srtf", "conservative"])
def test_a_hundred_times_the_nodes(calls_per_job, policy):
    few, lots = (calls_per_job(backlog(200, 100), policy, nodes) for nodes in (20, 2000))
    assert lots < 1.1 * few


def users_under_a_limit(users):
    """Each has four jobs at once, of which two may run."""
    return [job(str(n), 0, 30 + n % 7, 1, "a", user=f"u{n % users}") for n in range(4 * users)]


# In each interval, fair_share finds a cause of waiting and seeks victims for every waiting user.
ONE_INTERVAL = {"name": "fair_share", "interval": "99d"}


@pytest.mark.parametrize(
    "policy",
    [
        *("priority", ONE_INTERVAL),
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("fifo", "easy", "sjf", "drf")),
    ],
    ids=str,
)
def test_eight_times_the_users_under_a_limit(calls_per_job, policy):
    few, lots = (
        calls_per_job(users_under_a_limit(users), policy, 2, limits={"jobs_per_user": 2})
        for users in (12, 96)
    )
    assert lots < 1.3 * few


@pytest.mark.parametrize("policy", ["priority", "fair_share"])
def test_held_jobs_cost_others_nothing(calls_per_job, policy):
    """While eight users are at their limit with more jobs to run, another's come and go."""

    def calls_per_short_job(sizes):
        long = [job(f"a{n}", 0, DAY, 1, "a", user=f"u{n}") for n in range(8)]
        held = [
            job(f"h{n}-{gpus}", 1, 10, gpus, "a", user=f"u{n}") for n in range(8) for gpus in sizes
        ]
        short = [job(f"s{n}", 10 + 2 * n, 1, 1, "a", user="other") for n in range(40)]
        keys = {"limits": {"jobs_per_user": 1}, "until": "250s"}
        few, all_of_them = (
            calls_per_job(jobs, policy, 4, **keys) * len(jobs)
            for jobs in (long + held + short[:10], long + held + short)
        )
        return (all_of_them - few) / 30

    assert calls_per_short_job(range(1, 9)) < 1.05 * calls_per_short_job([1])


def test_eight_times_the_waiting_accounts(calls_per_job):
    def calls(accounts):
        jobs = [job(str(n), 0, 3 + n % 5, 4, f"a{n % accounts}") for n in range(3 * accounts)]
        return calls_per_job(jobs, ONE_INTERVAL, 2)

    assert calls(160) < 1.3 * calls(20)


def test_eight_times_the_waiting_cluster_queues(calls_per_job):
    """The jobs offer about twice what the nodes can do."""

    def calls(queues):
        rng = random.Random(0)
        draws = [(rng.choice([1, 1, 2, 4, 8]), rng.randrange(queues)) for _ in range(5 * queues)]
        jobs = [job(str(n), 3 * n, 20 + n % 23, own, f"a{at}") for n, (own, at) in enumerate(draws)]
        return calls_per_job(jobs, "kueue", 2)

    assert calls(200) < 1.5 * calls(25)


def test_a_user_under_a_limit_with_eight_times_the_sizes(calls_per_job):
    """Each job that ends lifts the limit, and the next to start brings it back."""

    def calls(sizes):
        jobs = [job(str(n), 0, 5, 1 + n % sizes, "a", user="u") for n in range(96)]
        cluster = {"nodes": 1, "gpus_per_node": 16}
        return calls_per_job(jobs, "fair_share", cluster=cluster, limits={"jobs_per_user": 1})

    assert calls(16) < 1.5 * calls(2)


@pytest.mark.parametrize("policy", ["priority", "fair_share"])
def test_eight_times_the_distinct_sizes(calls_per_job, policy):
    def calls(sizes):
        jobs = [job(str(n), n, 8 + n % 5, 1000 - n * 37 % sizes, "a") for n in range(2 * sizes)]
        cluster = {"nodes": 1, "gpus_per_node": 4096}
        return calls_per_job(jobs, policy, cluster=cluster, assume={"recorded_on": "anywhere"})

    assert calls(240) < 1.3 * calls(30)


@pytest.mark.slow
def test_evictions_among_sixteen_times_the_running_jobs(calls_per_job, write):
    """One team has filled the cluster, and another takes back a job at a time."""

    def calls_per_eviction(nodes):
        held = [job(f"a{n}", n % 997, DAY, 1, "a", min_runtime=0) for n in range(nodes * 8)]
        late = [job(f"b{n}", 2000 + n, DAY, 1, "b") for n in range(100)]
        keys = {"assume": {"checkpoint_interval": "30m"}, "until": "3000s"}
        keys["accounts"] = write("tree.yaml", "a: 1\nb: 1")
        few, all_of_them = (
            calls_per_job(jobs, "fair_share", nodes, **keys) * len(jobs)
            for jobs in (held + late[:10], held + late)
        )
        return (all_of_them - few) / 90

    assert calls_per_eviction(512) < 1.2 * calls_per_eviction(32)
