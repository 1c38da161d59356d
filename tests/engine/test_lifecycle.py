import pytest

from tests.direct import replay
from tests.support import HOUR, attempts_of, causes, job, many, row, starts, victims, warned

COSTLY = {"checkpoint_interval": "100s", "restart_cost": "30s"}


def low_then_high(**low):
    return [job("low", 0, 1000, 8, priority=0, **low), job("high", 250, 50, 8, priority=1)]


def test_gpus_freed_at_an_instant_are_used_at_that_instant():
    run = replay([job("a", 0, 100, 8), job("b", 100, 100, 8), job("c", 200, 1, 8)])
    assert starts(run) == {"a": 0, "b": 100, "c": 200}
    assert run.metrics["utilization"] == 1


def test_jobs_of_one_instant_arrive_in_file_order():
    run = replay([job("z", 0, 10, 8), job("a", 0, 10, 8), job("m", 0, 10, 8)])
    assert starts(run) == {"z": 0, "a": 10, "m": 20}


def test_the_policy_sees_every_arrival_of_an_instant_at_once():
    run = replay([job("low", 0, 10, 8, priority=0), job("high", 0, 10, 8, priority=1)], "priority")
    assert starts(run) == {"low": 10, "high": 0}
    assert victims(run) == []


def test_a_job_that_ends_as_a_rival_arrives_is_not_preempted():
    run = replay([job("low", 0, 50, 8, priority=0), job("high", 50, 9, 8, priority=1)], "priority")
    assert victims(run) == []


def test_a_victim_keeps_its_checkpoints_and_pays_to_restart():
    run = replay(low_then_high(), "priority", assume=COSTLY)
    columns = ["start", "end", "outcome", "work_s", "lost_s", "restart_s"]
    assert attempts_of(run, "low")[columns].to_numpy().tolist() == [
        [0, 250, "preempted", 200, 50, 0],
        [300, 1130, "finished", 800, 0, 30],
    ]
    assert attempts_of(run, "low").preempted_by[0] == "high"
    assert row(run, "low").submit == 0
    assert causes(run, "low") == {"held": 1, "capacity": 49}
    assert run.metrics["lost_gpu_hours"] == pytest.approx(8 * 50 / HOUR)


def test_a_job_that_cannot_resume_starts_over():
    run = replay(low_then_high(resumable=False), "priority", assume=COSTLY)
    assert attempts_of(run, "low").work_s.tolist() == [0, 1000]
    assert row(run, "low").end == 1300


def test_assuming_nothing_makes_preemption_free():
    run = replay(low_then_high(), "priority")
    assert row(run, "low").end == 1050
    assert run.metrics["lost_gpu_hours"] == 0


def test_preemption_during_a_restart_keeps_nothing_and_loses_only_the_restart():
    run = replay([*low_then_high(), job("again", 310, 5, 8, priority=1)], "priority", assume=COSTLY)
    assert attempts_of(run, "low").loc[1, ["work_s", "restart_s", "lost_s"]].tolist() == [0, 10, 0]


def test_a_victim_rejoins_one_second_later():
    jobs = [job("big", 0, 99, 8, priority=0), job("high", 10, 0, 1, priority=1)]
    assert attempts_of(replay(jobs, "priority"), "big").start.tolist() == [0, 11]


@pytest.mark.parametrize(("gap", "state"), [(50, "abandoned"), (200, "finished")])
def test_only_futile_attempts_in_a_row_lead_to_abandonment(gap, state):
    rivals = [
        job(f"h{n}", time, 1, 8, priority=1) for n, time in enumerate((50, 100, 100 + gap, 350))
    ]
    jobs = [job("low", 0, 1000, 8, priority=0), *rivals]
    run = replay(jobs, "priority", assume=COSTLY | {"abandon_after": 3})
    assert row(run, "low").state == state
    assert warned(run, "Abandoned 1 job") == (state == "abandoned")


def test_a_job_outruns_its_time_limit():
    assert row(replay([job("a", 0, 500, 1, time_limit=10)], "easy"), "a").end == 500


def test_a_job_that_can_never_fit_is_rejected_and_blocks_nobody():
    jobs = [job("huge", 0, 5, 17), job("fat", 0, 5, 9, nodes=1), job("wide", 0, 5, 3, nodes=3)]
    run = replay([*jobs, job("ok", 0, 5, 16)], nodes=2)
    assert run.jobs.state.tolist() == ["rejected", "rejected", "rejected", "finished"]
    assert row(run, "ok").wait == 0
    assert warned(run, "Rejected 3 jobs")
    assert run.metrics["jobs_measured"] == 1


def test_a_job_of_no_length_needs_a_placement_and_delays_nobody():
    run = replay([job("a", 0, 10, 8), *many("zero", 2, 1, 0, 8), job("b", 2, 5, 8)])
    assert starts(run) == {"a": 0, "zero0": 10, "zero1": 10, "b": 10}


def test_until_leaves_the_rest_unfinished():
    jobs = [
        job("done", 0, 60, 4),
        job("on", 0, 500, 4),
        job("queued", 10, 5, 8),
        job("late", 99, 5, 1),
    ]
    run = replay(jobs, until="60s")
    assert run.jobs.state.tolist() == ["finished", "unfinished", "unfinished", "unfinished"]
    assert run.jobs.wait.tolist() == [0, 0, 50, 0]
    assert run.jobs.measured.tolist() == [True, True, True, False]
    assert attempts_of(run, "on").loc[0, ["end", "outcome", "work_s"]].tolist() == [
        60,
        "unfinished",
        60,
    ]


def test_a_job_waits_until_it_is_eligible_without_blocking_others():
    run = replay([job("later", 0, 10, 8, eligible=100), job("now", 5, 10, 8)])
    assert starts(run) == {"later": 100, "now": 5}
    assert causes(run, "later") == {"held": 100}


def test_waiting_jobs_look_for_victims_only_at_the_interval():
    jobs = [
        job("low", 0, 9000, 4, priority=0),
        job("peer", 0, 410, 4, priority=1),
        job("big", 10, 10, 8, priority=1),
    ]
    run = replay(jobs, "priority")
    assert starts(run)["big"] == 600
    assert causes(run, "big") == {"capacity": 400, "policy": 190}
    assert starts(replay(jobs, {"name": "priority", "interval": "1m"}))["big"] == 420
