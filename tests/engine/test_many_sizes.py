"""Work for each job must not grow with the sizes that wait, or with jobs in nobody's way."""

import pytest

from sim.policies.fair_tree.planner import Planner
from tests.direct import replay
from tests.engine import test_deep_queues
from tests.support import DAY, HOUR, job, many, starts

calls_per_job = test_deep_queues.calls_per_job


@pytest.mark.parametrize(
    ("policy", "most"),
    [
        ("easy", 1.3),
        ("priority", 1.3),
        ("kueue", 1.15),
        ({"name": "fair_tree", "bf_max_job_test": 10}, 2),  # each of those ten now plans for itself
    ],
    ids=str,
)
def test_a_hundred_times_the_sizes(calls_per_job, policy, most):
    def calls(sizes):
        jobs = [
            job(str(n), n * 20, 300 + n % 7 * 50, 200 + n * 37 % sizes * (200 // sizes), "a")
            | {"priority": n % 5 // 4, "time_limit": 700}
            for n in range(400)
        ]
        return calls_per_job(jobs, policy, 1, 1000)

    assert calls(200) < most * calls(2)


def test_backfill_past_forty_times_the_jobs_that_cannot_start_in_time(calls_per_job):
    """Short jobs slip in beside a long one, behind others that need its whole node."""

    def calls_per_short_job(blocked):
        ahead = [job("long", 0, HOUR, 4, time_limit=2 * HOUR)]
        ahead += many("whole", blocked, 1, 60, 8, time_limit=60)
        short = [job(f"short{n}", 60 + 60 * n, 20, 1, time_limit=60) for n in range(40)]
        few, all_of_them = (
            calls_per_job(jobs, "fair_tree", until="50m") * len(jobs)
            for jobs in (ahead + short[:10], ahead + short)
        )
        return (all_of_them - few) / 30

    assert (calls_per_short_job(205) - calls_per_short_job(5)) / 200 < 15


def test_backfill_rules_out_the_sizes_that_a_gap_is_too_short_for(monkeypatch):
    """Each would fit once `first` ends, but could not finish before `whole` takes the node."""
    searches, search = [], Planner._earliest
    monkeypatch.setattr(Planner, "_earliest", lambda *args: searches.append(0) or search(*args))

    def searches_for(sizes):
        jobs = [job("first", 0, 3000, 700, time_limit=3000)]
        jobs += [job("second", 0, 3500, 200, time_limit=3500)]
        jobs += [job("whole", 1, 9, 1000, time_limit=2 * DAY)]
        jobs += [job(f"s{n}", 2, 9, 101 + n, time_limit=1000) for n in range(sizes)]
        jobs += [job("with_room", 3, 9, 1, time_limit=3200)]
        searches.clear()
        assert starts(replay(jobs, "fair_tree", 1, 1000, until="100s"))["with_room"] == 30
        return len(searches)

    assert searches_for(200) == searches_for(20)
