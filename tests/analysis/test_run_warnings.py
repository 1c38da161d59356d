"""A warning is given where it is true, and only there."""

import pytest

from sim.policies import Policy, Start
from tests.direct import replay
from tests.support import DAY, HOUR, job, warned

CHECKPOINTS = {"checkpoint_interval": "30m"}


class TakeTurns(Policy):
    """Whoever has waited longest evicts the running job, after `turn_s`."""

    interval = "10s"
    turn_s = 10

    def may_preempt(self, job, victim, view):
        return view.now - victim.start >= self.turn_s

    def schedule(self, view):
        head = view.queue[0]
        rivals = [rival for rival in view.running if self.may_preempt(head, rival, view)]
        if plan := view.plan(head, rivals):
            yield Start(head, *plan)


class LongTurns(TakeTurns):
    interval = "10m"
    turn_s = HOUR


@pytest.mark.parametrize("count", [2, 3])
def test_jobs_that_evict_each_other_are_named_even_if_no_work_is_lost(count):
    run = replay([job(f"j{n}", 0, 500, 8) for n in range(count)], TakeTurns)
    assert run.attempts.lost_s.sum() == 0
    assert warned(run, "Jobs kept evicting each other: j")


def test_taking_long_turns_is_no_loop():
    run = replay([job(name, 0, DAY, 8) for name in "ab"], LongTurns, assume=CHECKPOINTS)
    assert run.metrics["preemptions"] > 40
    assert not warned(run, "evict")


def evicted_by_many(gaps_s, **assume):
    """One job, which a different short job evicts after each gap."""
    jobs, time = [job("low", 0, DAY, 8, priority=0)], 0
    for number, gap_s in enumerate(gaps_s):
        jobs.append(job(f"top{number}", time := time + gap_s, 10, 8, priority=1))
    return replay(jobs, "priority", assume=CHECKPOINTS | assume)


def test_a_job_that_many_others_evict_is_not_said_to_evict_them():
    run = evicted_by_many([600] * 25)
    assert warned(run, "evicted 1 job 20 or more times in a row before a checkpoint (at worst 25).")
    assert not warned(run, "each other")
    abandoned = evicted_by_many([600] * 25, abandon_after=22)
    assert warned(abandoned, "(low): they were evicted faster than they could save")
    assert not warned(abandoned, "each other")


def test_evictions_are_counted_in_a_row_and_not_over_a_jobs_life():
    run = evicted_by_many([600, 600, 600, HOUR] * 10)
    assert (run.attempts.work_s == 0).sum() == 30
    assert not warned(run, "evict")


@pytest.mark.parametrize(("window", "warns"), [("6h", True), ("2d", False)])
def test_a_window_that_the_long_jobs_outlast(window, warns):
    jobs = [job("long", 0, DAY, 4), *(job(f"s{n}", n * HOUR, HOUR, 4) for n in range(24))]
    run = replay(jobs, {"window": window})
    assert warned(run, "longer than the window of 6 h have 50% of the GPU time") == warns
    assert warned(run, "policy.window") == warns
