"""Arrays and dependencies follow the simulated schedule, and a hold is not a wait."""

import pandas as pd
import pytest

import sim
from sim.model.submit_line import options_in
from tests.support import job, many, plain_keys, replay, row, starts, warned

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

POLICIES = ["fifo", "easy", "priority", "fair_share", "fair_tree", "kueue"]


@pytest.mark.parametrize("policy", POLICIES)
def test_a_throttle_holds_tasks_blocks_nobody_and_is_no_wait(policy):
    tasks = [job(f"t{n}", n, 100, 1, array="a%2") for n in range(5)]
    run = replay([*tasks, job("behind", 5, 10, 1)], policy)
    assert list(run.jobs.start) == [0, 1, 100, 101, 200, 5]
    assert list(run.jobs.wait) == list(run.jobs.hold) == [0, 0, 98, 98, 196, 0]
    assert run.metrics["wait_mean_s"] == run.metrics["wait_p90_s"] == 0
    assert run.metrics["hold_mean_s"] == pytest.approx(392 / 6)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_dependency_follows_the_replay_and_not_the_record(policy):
    jobs = [
        job("blocker", 0, 500, 8),
        job("parent", 1, 100, 8, start=1),
        job("child", 2, 10, 1, after="parent", eligible=101, start=101),
    ]
    run = replay(jobs, policy)
    assert starts(run) == {"blocker": 0, "parent": 500, "child": 600}
    assert run.metrics["wait_mean_s"] == pytest.approx(499 / 3)


def test_only_the_time_after_a_hold_is_waiting():
    jobs = [job("a", 0, 100, 1), job("b", 0, 300, 7), job("child", 0, 10, 8, after="a")]
    run = replay(jobs)
    assert (row(run, "child").wait, row(run, "child").hold) == (300, 100)
    assert run.metrics["wait_mean_s"] == pytest.approx(200 / 3)


@pytest.mark.parametrize(
    ("after", "start"),
    [
        ("a b", 200),
        ("a,b", 200),
        ("afterok:a:b", 200),
        ("afterany:a", 100),
        ("after:b+1", 60),
        ("x", 200),
    ],
)
def test_ways_to_write_a_dependency(after, start):
    jobs = [job("a", 0, 100, 1, array="x"), job("b", 0, 200, 1, array="x")]
    assert starts(replay([*jobs, job("child", 0, 10, 1, after=after)]))["child"] == start


def test_a_hold_that_the_dependency_does_not_explain_is_kept():
    jobs = [job("a", 0, 100, 1, start=0), job("b", 0, 10, 1, after="a", eligible=9000, start=9000)]
    assert starts(replay(jobs))["b"] == 9000


def test_a_dependency_on_an_absent_job_is_reported():
    run = replay([job("a", 0, 10, 1, after="gone", eligible=50)])
    assert starts(run) == {"a": 50}
    assert warned(run, "is not replayed")


def test_a_cycle_is_refused():
    with pytest.raises(sim.InputError, match="wait for each other"):
        replay([job("a", 0, 10, 1, after="b"), job("b", 0, 10, 1, after="a")])


def test_a_submitted_job_can_depend_on_one_of_the_replay():
    simulation = sim.Simulation(pd.DataFrame([job("a", 0, 100, 1)]), "fifo", **plain_keys())
    simulation.run(until=10)
    simulation.submit(pd.DataFrame([job("b", 20, 10, 1, after="a")]))
    assert starts(simulation.run().result()) == {"a": 0, "b": 100}


@pytest.mark.parametrize(("array", "start"), [("sweep", 30), (None, 1000)])
def test_backfill_reserves_for_twenty_tasks_of_an_array(array, start):
    """The tasks need both nodes. Were all 150 planned, backfill would never reach `short`."""
    jobs = [
        job("running", 0, 1000, 8, time_limit=1000),
        *many("t", 150, 0, 60, 16, time_limit=60, array=array),
        job("short", 1, 60, 8, time_limit=60),
    ]
    run = replay(jobs, {"name": "fair_tree", "bf_max_job_test": 100}, nodes=2)
    assert min(starts(run)["short"], 1000) == start


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("sbatch -a 0-9%2 -p a,b run.sh -p c", [("--array", "0-9%2"), ("--partition", "a,b")]),
        ("/bin/sbatch --dep=afterok:7 --wrap ls -d x", [("--dependency", "afterok:7")]),
        ("srun -t 5 --exclusive -Hpgpu python", [("--exclusive", None), ("--partition", "gpu")]),
        ("sbatch --exclusive=user --nice job.sh", [("--exclusive", "user"), ("--nice", None)]),
        ("python -p 3", []),
    ],
)
def test_a_submit_line_gives_slurms_options_and_not_the_scripts(line, options):
    assert list(options_in(line)) == options


@pytest.mark.parametrize("assume", [{"backlog": 1}, {"closed_loop": True}])
def test_feedback_submits_a_parent_that_comes_after_its_child(assume):
    jobs = [
        job("child", 0, 10, 8, user="u", after="parent"),
        job("grandchild", 1, 10, 8, user="u", after="child"),
        job("parent", 50, 100, 8, user="u"),
    ]
    run = replay(jobs, assume=assume)
    assert row(run, "grandchild").start == row(run, "parent").end + 10


def test_warnings_about_a_submitted_job_reach_the_run():
    simulation = sim.Simulation(pd.DataFrame([job("a", 0, 100, 1)]), "fifo", **plain_keys())
    simulation.submit(job("b", 20, 10, 1, after="gone"))
    assert warned(simulation.run().result(), "is not replayed")
