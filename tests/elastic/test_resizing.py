"""What a resize costs, which ones the engine refuses, and how the run accounts for them."""

from dataclasses import replace

import pandas as pd
import pytest

import sim
from sim.analysis import gpu_hours
from sim.analysis.audit import broken_rules
from sim.analysis.run_data import RunData
from sim.policies import Placement, Resize, Start, Wake
from tests.direct import replay
from tests.elastic.cases import LINEAR, Scripted, elastic, held
from tests.support import HOUR, attempts_of, code_blocks, job, plain_keys, row, warned

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

COSTLY = LINEAR | {"restart_cost": "100s", "checkpoint_interval": "600s"}
JOB = elastic("a", 0, 3000, 4, 2, 8, "x")


def near(value):
    return pytest.approx(value, rel=0.002)


@pytest.mark.parametrize(
    ("assume", "lost_s", "restart_s", "end"),
    [
        ({}, 0, 100, 1000 + 100 + 2000 / 2),
        ({"elastic": {"keeps_work": False}}, 400, 100, 1000 + 100 + 2400 / 2),
        ({"checkpoint_save": "50s"}, 0, 50 + 100, 1000 + 50 + 100 + 2050 / 2 + 50),
    ],
)
def test_a_resize_costs_a_restart(assume, lost_s, restart_s, end):
    run = replay([JOB], Scripted(resizes={1000: 8}), assume=COSTLY | assume)
    first, second = attempts_of(run, "a").itertuples()
    assert (first.outcome, first.end, first.lost_s) == ("resized", 1000, lost_s)
    assert (second.restart_s, second.end) == (restart_s, near(end))
    assert (row(run, "a").preemptions, run.metrics["resizes"]) == (0, 1)


def test_saving_for_a_resize_is_time_on_the_cluster_and_no_wait():
    assume = COSTLY | {"checkpoint_save": "300s", "checkpoint_interval": "100h"}
    run = replay([JOB], Scripted(resizes={1000: 8}), assume=assume).run
    assert (held(run, "a"), row(run, "a").wait) == ([(0, 4), (1000, 8)], 0)
    hours = gpu_hours.by_use(RunData(run))
    assert (hours["restarts"], hours["idle"]) == (near(8 * 400 / HOUR), near(4 * 1000 / HOUR))
    assert broken_rules(run) == []


@pytest.mark.parametrize(
    ("changes", "to", "message"),
    [
        ({}, Placement((0,), (1,)), "at 1 GPUs, but its valid sizes are 2, 3, 4, 5, 6, 7, 8"),
        ({}, 1, "at 1 GPUs, but its valid sizes"),
        ({}, Placement((0,), (4,)), "GPUs that it already has"),
        ({}, Placement((0,), (8,)), "over-allocated node 0"),
        ({}, Placement((0, 1), (3, 3)), r"GPUs by node, not \[6\]"),
        ({}, Placement((7,), (2,)), "not a Placement that the nodes can hold"),
        ({}, "8", "not a Placement"),
        ({"user": "u"}, Placement((1,), (8,)), "beyond the limit per user"),
        ({"resumable": False}, Placement((0,), (2,)), "it cannot resume"),
        ({"preemptible": False}, Placement((0,), (2,)), "it is protected"),
        ({"min_gpus": 4, "max_gpus": 4}, Placement((1,), (4,)), "it is not elastic"),
    ],
)
def test_an_impossible_resize_is_refused(changes, to, message):
    jobs = [JOB | changes, job("b", 0, 3000, 1, user="u")]
    with pytest.raises(sim.PolicyError, match=message):
        replay(jobs, Scripted(resizes={10: to}), 2, limits={"gpus_per_user": 8})


def test_a_job_is_not_resized_as_it_starts_nor_for_ever_nor_started_in_a_forged_size():
    class Restless(Scripted):
        def schedule(self, view):
            for attempt in view.running:
                yield Resize(attempt, view.place_resized(attempt, 6 - attempt.job.gpus))
            yield from (Start(own, view.place(own)) for own in view.queue)
            yield Wake(view.now + 1)

    class Forger(Scripted):
        def schedule(self, view):
            yield Start(view.queue[0]._replace(gpus=2), Placement((0,), (4,)))

    with pytest.raises(sim.PolicyError, match="only just started"):
        replay([JOB], Scripted(resizes={0: Placement((0,), (2,))}))
    with pytest.raises(sim.PolicyError, match="1,000 times without progress"):
        replay([JOB], Restless(), assume=COSTLY)
    with pytest.raises(sim.PolicyError, match=r"view\.at_size did not give"):
        replay([JOB], Forger())


def test_a_resized_job_counts_against_limits_once_and_at_its_new_size():
    jobs = [JOB | {"user": "u"}, job("b", 20, 10, 3, user="u")]
    policy = Scripted(resizes={10: 6, 500: 3})
    run = replay(jobs, policy, 2, assume=LINEAR, limits={"gpus_per_user": 6})
    assert held(run, "a") == [(0, 4), (10, 6), (500, 3)]
    assert 500 <= row(run, "b").start <= 600


def test_a_policy_hears_of_a_resize_and_a_job_that_fails_queues_at_its_own_size(tmp_path):
    class Listener(Scripted):
        heard = []  # noqa: RUF012

        def on_queued(self, job):
            self.heard.append(("queued", job.gpus))

        def on_stopped(self, attempt, now, outcome):
            self.heard.append((outcome, attempt.job.gpus))

    (tmp_path / "drains.csv").write_text("node,start,duration\n0,20,5\n")
    replay([JOB], Listener(resizes={10: 2}), assume={"maintenance": tmp_path / "drains.csv"})
    assert Listener.heard == [
        *[("queued", 4), ("resized", 4), ("drained", 2)],
        *[("queued", 4), ("finished", 4)],
    ]


@pytest.fixture(scope="module")
def grown_and_shrunk():
    """An hour on 8 GPUs, and then an hour on 2, of which 100 s restart."""
    jobs = [elastic("a", 0, 2 * HOUR + 1750, 4, 2, 8, "x")]
    return replay(jobs, Scripted(first=8, resizes={HOUR: 2}), assume=COSTLY).run


def test_gpu_time_goes_by_what_was_held_and_work_by_what_was_asked(grown_and_shrunk):
    run = grown_and_shrunk
    assert row(run, "a").end == near(2 * HOUR)
    assert run.metrics["utilization"] == near(10 / 16)
    assert run.metrics["goodput"] == near(4 * (2 * HOUR + 1750) / (16 * HOUR))
    hours = gpu_hours.by_use(RunData(run))
    assert (hours["restarts"], hours["idle"]) == (near(200 / HOUR), near(6))
    team = gpu_hours.by_account(RunData(run)).loc["x"]
    assert (team.used, team.entitled) == (near(10), near(8 + 4))
    assert warned(run, "compare completion times")


def test_evictions_count_the_gpus_that_were_held_and_taken():
    class Usurper(Scripted):
        def may_preempt(self, job, victim, view):
            return job.job_id == "b"

        def schedule(self, view):
            for waiting in view.queue:
                sized = view.at_size(waiting, 8 if waiting.job_id == "a" else 2)
                if plan := view.plan(sized, view.running * (waiting.job_id == "b")):
                    yield Start(sized, *plan)

    metrics = replay([JOB, elastic("b", 10, 10, 6, 2, 6)], Usurper()).metrics
    assert metrics["evicted_gpus_per_gpu"] == 8 / (4 + 6)
    assert metrics["evicted_gpus_per_preemptor_gpu"] == 8 / 2


def test_what_scaling_wastes_is_not_goodput():
    jobs = [elastic("a", 0, HOUR, 8, 8, 16)]
    run = replay(jobs, Scripted(first=16), 2, cluster={"name": "pcie"})
    speedup = run.sizes.speedup.iloc[-1]
    assert speedup < 1.5
    assert (run.metrics["utilization"], run.metrics["goodput"]) == (1, near(speedup / 2))
    assert run.metrics["scaling_share"] == near(1 - speedup / 2)
    assert run.metrics["placement_share"] == run.metrics["hardware_share"] == 0


@pytest.mark.slow
def test_a_stored_run_explains_its_sizes(schedsim, tmp_path):
    jobs = [elastic("a", 0, HOUR, 4, 2, 8, "x"), job("b", 60, 60, 4, "x")]
    pd.DataFrame(jobs).to_csv(tmp_path / "jobs.csv", index=False)
    assert schedsim("run", "jobs.csv", "policy=elastic", "cluster.nodes=1", "out=o").status == 0
    assert broken_rules(sim.load_run(tmp_path / "o")) == []
    text = " ".join(sim.explain(tmp_path / "o", "a").split())
    assert "It is elastic, with 7 valid sizes from 2 to 8 GPUs." in text
    assert "On 8 GPUs in place of 4, a model assumed from its size trains at" in text
    assert "it was resized from 8 to 4 GPUs." in text
    assert "Its jobs were resized" in sim.explain(tmp_path / "o", account="x")


def test_the_documented_policy_resizes():
    names = {}
    exec(code_blocks("docs/reference/elastic.md", "python")[0], names)
    run = replay([JOB, job("b", 60, 60, 4)], names["Halving"])
    assert (held(run, "a"), row(run, "b").wait) == ([(0, 8), (60, 4)], 0)


def test_the_audit_knows_the_sizes(grown_and_shrunk):
    run = grown_and_shrunk
    narrower = replace(run, sizes=run.sizes[run.sizes.gpus > 2])
    assert broken_rules(narrower) == ["held the wrong number of GPUs: a"]
    protected = replace(run, attempts=run.attempts.assign(protected_until=2 * HOUR))
    assert broken_rules(protected) == ["resized while protected: a"]


@pytest.mark.parametrize("policy", [None, "easy", "fair_share", "fair_tree"])
def test_a_fork_goes_on_from_resized_jobs(policy):
    jobs = [JOB, job("b", 60, 60, 6, "y"), elastic("c", 70, 900, 8, 4, 8, "y")]
    simulation = sim.Simulation(pd.DataFrame(jobs), "elastic", **plain_keys(assume=COSTLY))
    run = simulation.run(until=100).fork(policy).run().result()
    assert held(run, "a")[:2] == [(0, 8), (60, 2)]
    assert (broken_rules(run), set(run.jobs.state)) == ([], {"finished"})
    assert policy or run.attempts.equals(simulation.run().result().attempts)
