"""Stepping, forking and submitting, against straight runs."""

import random
import threading
from dataclasses import fields
from functools import cache

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from sim.analysis.audit import broken_rules
from sim.policies import Policy, Start, Usage
from tests.released.schedules import POLICIES, SETTINGS, overloaded_day
from tests.support import DAY, HOUR, ROOT, causes, code_blocks, job, many, row, starts, victims

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

SMALL = {"cluster": {"nodes": 1}, "assume": "nothing", "warmup": 0}


class Lottery(Policy):
    """Its state is reached through a closure, a cache, a bound method and a random generator."""

    def begin(self, view):
        self.chance, self.usage, self.waiting = random.Random(1), Usage("2h"), []
        self.key = lambda job: (self.usage.of(job.user, view.now), self.tickets(job.user))
        self.tickets, self.join = cache(len), self.waiting.append

    def on_queued(self, job):
        self.join(job)

    def on_started(self, attempt):
        self.usage.start(attempt, attempt.job.user)

    def on_stopped(self, attempt, now):
        self.usage.stop(attempt, now)

    def schedule(self, view):
        self.chance.shuffle(self.waiting)
        for waiting in sorted(self.waiting, key=self.key):
            if placement := view.place(waiting):
                self.waiting.remove(waiting)
                yield Start(waiting, placement)


def shortest_first(job, view):
    return job.time_limit_s


EVERY_POLICY = POLICIES | {"plug-in": Lottery, "function": shortest_first}


def assert_same_tables(run, other):
    for field in fields(run):
        if isinstance(table := getattr(run, field.name), pd.DataFrame):
            pd.testing.assert_frame_equal(table, getattr(other, field.name), obj=field.name)
    assert run.metrics == pytest.approx(other.metrics, nan_ok=True, rel=0, abs=0)


def before(run, time):
    """The attempts as far as they had got at that time."""
    began = run.attempts[run.attempts.start < time]
    over = began.end < time
    known = began[["job_id", "start", "nodes", "node_gpus", "funded"]]
    return known.assign(end=began.end.where(over), outcome=began.outcome.where(over))


OWNERS = [{"account": "b", "user": "u"}, {"account": "a/x", "user": "new"}, {}]


def paused_at_random(policy, seed):
    """Some of a day's jobs, under one of the settings that bring in every rule of the engine."""
    jobs = overloaded_day().sample(60, random_state=seed)
    jobs[["submit", "eligible", "start"]] //= 3
    keys, time = list(SETTINGS.values())[seed % 4], random.Random(seed).randrange(8 * HOUR)
    simulation = sim.Simulation(jobs, EVERY_POLICY[policy], **keys).run(until=time)
    return simulation, sim.simulate(jobs, EVERY_POLICY[policy], **keys)


def check_steps_forks_and_submissions(policy, seed):
    simulation, straight = paused_at_random(policy, seed)
    time, fork, asked = simulation.now, simulation.fork(), simulation.fork()
    owner, later = OWNERS[seed % 3], time + 900
    asked.submit({"job_id": "new", "submit": later, "duration": 600, "gpus": 4} | owner)
    while simulation.step():
        pass
    assert fork.now == time
    assert_same_tables(simulation.result(), straight)
    assert_same_tables(fork.run().result(), straight)

    run = asked.run().result()
    assert broken_rules(run) == []
    states = {"rejected"} if policy == "partition" and not owner else {"finished", "unfinished"}
    assert (row(run, "new").submit, row(run, "new").state in states) == (later, True)
    pd.testing.assert_frame_equal(before(run, later), before(straight, later))


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "policy"), list(enumerate(EVERY_POLICY)))
def test_steps_and_forks_give_a_straight_run_and_a_submission_changes_nothing_before(policy, seed):
    check_steps_forks_and_submissions(policy, seed)


@pytest.mark.slow
@pytest.mark.parametrize("policy", EVERY_POLICY)
@settings(max_examples=6)
@given(seed=st.integers(12, 10**6))
def test_the_same_on_random_traces_at_random_times(policy, seed):
    check_steps_forks_and_submissions(policy, seed)


@pytest.mark.slow
@pytest.mark.parametrize("successor", [name for name in EVERY_POLICY if name != "partition"])
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6), policy=st.sampled_from(list(EVERY_POLICY)))
def test_any_policy_can_take_over_from_any_other(successor, seed, policy):
    simulation, straight = paused_at_random(policy, seed)
    assert broken_rules(simulation.result()) == []
    run = simulation.fork(EVERY_POLICY[successor]).run().result()
    assert broken_rules(run) == []
    pd.testing.assert_frame_equal(before(run, simulation.now), before(straight, simulation.now))


@pytest.mark.parametrize("policy", ["easy", "fair_share", "kueue fair"])
def test_a_submitted_job_runs_as_if_it_had_been_in_the_trace(write, policy):
    jobs = overloaded_day().sort_values("submit", kind="stable").head(60).drop(columns="start")
    jobs[["submit", "eligible"]] -= jobs.submit.min()
    late = jobs.iloc[[30, 45]].assign(job_id=["x", "y"], gpus=[8, 999], nodes=None)
    keys = {"cluster": {"nodes": 4}, "warmup": 0, "assume": {"recorded_on": "v100"}}
    keys["accounts"] = write("tree.yaml", "a: {weight: 2, children: {x: 1, y: 1}}\nb: 1\nc: 1")
    simulation = sim.Simulation(jobs, POLICIES[policy], **keys).run(HOUR)
    simulation.submit(late)
    run = simulation.run().result()
    whole = sim.simulate(pd.concat([jobs, late]), POLICIES[policy], **keys)
    for table in ("jobs", "attempts", "waits", "causes", "supply"):
        pd.testing.assert_frame_equal(getattr(run, table), getattr(whole, table))
    assert (row(run, "x").state, row(run, "y").state) == ("finished", "rejected")


@pytest.mark.parametrize("policy", ["priority", "easy", "fair_share", "plug-in", "function"])
def test_a_policy_that_takes_over_from_its_like_goes_on_as_that_would_have(policy):
    """It is told the history, so it has the same queue, running jobs and usage."""
    rows = [job(f"a{n}", 0, HOUR, 8, "a", user="a") for n in range(5)]
    rows += [job(f"b{n}", 2 * HOUR + 9, 900 * (n + 1), 8, "b", user="b") for n in range(3)]
    chosen = EVERY_POLICY[policy]
    simulation = sim.Simulation(pd.DataFrame(rows), chosen, **SMALL).run(2 * HOUR + 60)
    again, same = simulation.fork(chosen).run().result(), simulation.run().result()
    assert again.jobs.groupby("user").start.min().equals(same.jobs.groupby("user").start.min())
    assert policy == "plug-in" or starts(again) == starts(same)  # a lottery draws afresh


def paused(policy="fifo", **keys):
    """At 50 s, `low` runs, and `big` and `urgent` wait."""
    rows = [job("low", 0, 1000, 6, priority=0), job("big", 10, 100, 8, priority=0)]
    rows.append(job("urgent", 20, 100, 4, priority=5))
    return sim.Simulation(pd.DataFrame(rows), policy, **SMALL | keys).run(until=50)


def test_each_step_is_one_instant():
    simulation = sim.Simulation(pd.DataFrame([job("a", 0, 9, 8), job("b", 4, 3, 8)]), **SMALL)
    seen = []
    while simulation.step():
        view = simulation.view
        seen.append((simulation.now, len(view.queue), [run.job.job_id for run in view.running]))
    assert seen == [(0, 0, ["a"]), (4, 1, ["a"]), (9, 0, ["b"]), (12, 0, [])]
    assert not simulation.step()
    assert simulation.run(until=DAY).now == DAY
    assert simulation.result().info["end_s"] == 12


def test_a_result_in_mid_run_has_the_waits_so_far():
    run = paused(metrics={"longest_s": lambda run: run.jobs.wait.max()}).result()
    assert run.metrics["longest_s"] == 40
    assert run.jobs.state.tolist() == ["unfinished"] * 3
    assert (run.jobs.wait.tolist(), run.attempts.end.tolist()) == ([0, 40, 30], [50])
    assert sim.Simulation(pd.DataFrame([job("a", 0, 9, 1)])).result().attempts.empty


def test_a_fork_under_another_policy_leaves_the_original_alone():
    simulation = paused()
    run = simulation.fork("priority").run().result()
    assert (starts(run)["urgent"], victims(run)) == (300, ["low"])
    assert causes(run, "urgent") == {"capacity": 30, "policy": 250}
    assert run.info["policy"] == run.config["policy"]["_target_"].rpartition(".")[2].lower()
    assert "The policy was fifo until 50 s." in str(run.info["assumptions"])
    assert starts(simulation.run().result()) == {"low": 0, "big": 1000, "urgent": 1100}


def test_a_fork_before_the_first_step_is_a_straight_run_of_its_policy():
    jobs, keys = overloaded_day().head(50), SETTINGS["racks"] | {"warmup": 0}
    fork = sim.Simulation(jobs, "partition", **keys).fork("fair_share").run()
    assert_same_tables(fork.result(), sim.simulate(jobs, "fair_share", **keys))


def test_a_policy_cannot_take_over_a_job_that_it_would_refuse():
    rows = [job("wide", 0, 99, 16, "a"), *many("b", 4, 0, 99, 8, "b")]
    simulation = sim.Simulation(pd.DataFrame(rows), "fifo", cluster={"nodes": 2}).run(5)
    with pytest.raises(sim.InputError, match="refuses job wide: larger than the partition of a"):
        simulation.fork("partition")


def test_a_job_is_submitted_just_after_now_and_only_to_its_own_fork():
    simulation = paused("easy")
    fork = simulation.fork()
    fork.submit([{"duration": 60, "gpus": 2, "time_limit": 60}])
    assert starts(fork.run().result())["submitted-3"] == 51
    assert len(simulation.run().result().jobs) == 3


def test_a_job_submitted_after_the_last_has_ended_meets_the_outages_since(write):
    assume = {"name": "nothing", "maintenance": write("drains.csv", "node,start,duration\n0,2h,2h")}
    simulation = paused(assume=assume).run(3 * HOUR)
    simulation.submit({"job_id": "late", "duration": 5, "gpus": 1})
    assert simulation.now == 3 * HOUR
    assert starts(simulation.run().result())["late"] == 4 * HOUR


@pytest.mark.parametrize("policy", ["easy", "priority", "drf"])
def test_a_submitted_job_may_be_the_first_under_a_limit(write, policy):
    accounts = write("tree.yaml", "a: 1\nb: {weight: 1, max_gpus: 1}")
    jobs = pd.DataFrame([job(f"a{n}", 0, 100, 6, "a") for n in range(3)])
    replay = sim.Simulation(
        jobs, policy, cluster={"nodes": 1}, accounts={"file": accounts}, assume="nothing"
    )
    replay.run(50)
    replay.submit([job(f"b{n}", 60, 10, 1, "b") for n in range(2)])
    replay.run()
    assert starts(replay.result()) == {"a0": 0, "a1": 100, "a2": 200, "b0": 60, "b1": 70}


def test_a_new_account_has_a_budget_from_its_first_job_on():
    rows = many("a", 8, 0, DAY, 1, "a", min_runtime=0)
    simulation = sim.Simulation(pd.DataFrame(rows), "fair_share", **SMALL).run(HOUR)
    simulation.submit({"job_id": "b", "duration": 60, "gpus": 2, "account": "b"})
    run = simulation.run().result()
    assert (starts(run)["b"], len(victims(run))) == (HOUR + 1, 2)
    assert run.accounts.query("account == 'b'")[["since", "share"]].to_numpy().tolist() == [
        [0, 0],
        [HOUR + 1, 0.5],
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"submit": 50}, "submit=50 has passed. The earliest is 51"),
        ({"submit": "noon"}, "submit=noon is not a number of seconds"),
        ({"job_id": "big"}, "already has a job with the id big"),
        ({"gpus": 0}, "1 job with no GPU"),
        ({"gpus": "lots"}, "lots"),
        ({"durration": 5}, "native columns, and not durration"),
    ],
)
def test_a_bad_job_is_refused_and_nothing_is_added(change, words):
    simulation = paused()
    with pytest.raises(sim.InputError, match=words):
        simulation.submit([{"duration": 5, "gpus": 1}, {"duration": 5, "gpus": 1} | change])
    assert len(simulation.run().result().jobs) == 3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: paused().run(until=49), "until=49 is out of range"),
        (lambda: paused().fork("recorded"), "cannot be stepped"),
        (lambda: paused(out="here"), "writes nothing"),
        (lambda: paused(replicates=2), "one replay"),
    ],
)
def test_what_a_simulation_cannot_do(call, words):
    with pytest.raises(sim.InputError, match=words):
        call()


def test_a_policy_that_cannot_be_copied_still_steps_and_hands_over():
    class Locked(sim.policies.Fifo):
        def begin(self, view):
            super().begin(view)
            self.lock = threading.Lock()

    simulation = paused(Locked)
    with pytest.raises(sim.PolicyError, match=r"Locked holds .* cannot be copied .*lock"):
        simulation.fork()
    assert starts(simulation.fork("fifo").run().result()) == starts(simulation.run().result())


def test_a_replay_does_not_go_on_from_half_an_instant():
    def broken(job, view):
        return 1 / (view.now - 1000)

    simulation = paused(broken)
    with pytest.raises(sim.PolicyError, match="at time 1000 s, raised ZeroDivisionError"):
        simulation.run()
    for call in (simulation.step, simulation.fork, simulation.result):
        with pytest.raises(sim.PolicyError, match="cannot go on"):
            call()


def test_the_example_in_the_docs_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(code_blocks("docs/reference/python.md", "python")[-1], {})
    printed = capsys.readouterr().out
    assert (printed.count("Name: mine"), "empty at 72300" in printed) == (2, True)
