"""What a plug-in may know and do: progress, columns, outcomes, oracles, nodes of its choosing."""

import re
from dataclasses import dataclass

import pandas as pd
import pytest

import sim
from sim.policies import Displace, Fifo, Placement, Policy, Priority, Start, key
from sim.testing import check_policy
from tests.support import attempts_of, job, plain_keys, replay, starts, victims, warned

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
SAVING = {"checkpoint_interval": "100s", "restart_cost": "30s"}
LOW_THEN_HIGH = [job("low", 0, 1000, 8, priority=0), job("high", 250, 50, 8, priority=1)]


def simulation(jobs, policy="fifo", *args, **keys):
    return sim.Simulation(pd.DataFrame(jobs), policy, **plain_keys(*args, **keys))


def assumed(run):
    return " ".join(note["text"] for note in run.info["assumptions"])


class Seer(Priority):
    oracle = True


def test_work_done_kept_and_left_follow_checkpoints_and_restarts():
    live = simulation(LOW_THEN_HIGH, Seer, assume=SAVING).run(0)
    view, low = live.view, live.view.running[0].job

    def at(time):
        live.run(time)
        return view.work_done_s(low), view.work_kept_s(low), view.time_left_s(low)

    assert at(249) == (249, 200, 751)
    assert at(260) == (200, 200, 830)  # it waits, has lost 50 s, and must restart
    assert view.first_save_s(low) == 130
    assert at(320) == (200, 200, 810)
    assert at(440) == (310, 300, 690)
    assert at(2000) == (1000, 1000, 0)
    assert view.duration_s(low) == 1000


def test_work_is_counted_at_the_recorded_pace():
    jobs = [job("a", 0, 10_000, 16)]
    live = simulation(jobs, nodes=2, cluster={"name": "pcie"}, assume={"recorded_on": "h100"})
    (attempt,) = live.run(5000).view.running
    slowdown = live.view.slowdown(attempt.job, attempt.placement)
    assert slowdown > 1.1
    assert live.view.work_done_s(attempt.job) == int(5000 / slowdown)


@pytest.mark.parametrize("asked", ["duration_s", "time_left_s"])
def test_only_an_oracle_is_told_durations_and_its_run_says_so(asked):
    def shortest(job, view):
        return getattr(view, asked)(job)

    jobs = [job("long", 0, 90, 8), job("short", 0, 10, 8)]
    with pytest.raises(sim.PolicyError, match=f"view.{asked}.*oracle"):
        replay(jobs, shortest)
    run = replay(jobs, {"name": shortest, "oracle": True})
    assert starts(run) == {"long": 10, "short": 0}
    assert "is an oracle" in run.info["warnings"][0]
    assert not warned(replay(jobs), "oracle")


def test_time_limits_that_are_true_durations_are_pointed_out_for_a_plug_in_that_reads_them():
    def by_limit(job, view):
        return job.time_limit_s

    class ByLimit(Policy):
        def schedule(self, view):
            for own in sorted(view.queue, key=lambda own: view.expected_run_s(own)):
                yield Start(own, view.place(own))

    policies = (by_limit, ByLimit, LastNodes)
    runs = [replay([job("a", 0, 9, 1)], policy) for policy in policies]
    assert [warned(run, "knows the future") for run in runs] == [True, True, False]


def test_a_fork_from_an_oracle_loses_its_sight_and_keeps_its_warning():
    fork = simulation(LOW_THEN_HIGH, Seer).run(10).fork("fifo")
    with pytest.raises(sim.PolicyError, match="oracle"):
        fork.view.duration_s(fork.view.running[0].job)
    assert warned(fork.run().result(), "is an oracle")


class Notes(Priority):
    def begin(self, view):
        super().begin(view)
        self.view, self.ends = view, []

    def on_stopped(self, attempt, now, outcome):
        super().on_stopped(attempt, now)
        self.ends.append((attempt.job.job_id, outcome, self.view.work_done_s(attempt.job)))


def test_on_stopped_is_told_the_outcome_if_it_asks(write):
    live = simulation(LOW_THEN_HIGH, Notes, assume=SAVING).run()
    assert live.policy.ends == [
        ("low", "preempted", 250),
        ("high", "finished", 50),
        ("low", "finished", 1000),
    ]
    later = simulation(LOW_THEN_HIGH, "priority").run(400).fork(Notes)
    assert [end[1] for end in later.policy.ends] == ["preempted", "finished"]
    drain = {"maintenance": write("drain.csv", "node,start,duration\n0,100,50")}
    drained = simulation(LOW_THEN_HIGH[:1], Notes, assume=drain).run()
    assert [end[1] for end in drained.policy.ends] == ["drained", "finished"]


def test_a_policy_that_has_learnt_can_be_given_to_the_next_replay():
    class Counts(Fifo):
        seen = 0

        def on_started(self, attempt):
            self.seen += 1

    first = simulation(LOW_THEN_HIGH, Counts, assume="default").run().policy
    assert (simulation(LOW_THEN_HIGH, first).run().policy.seen, first.seen) == (4, 2)


def by_deadline(job, view):
    return view.column(job, "deadline") or 10**9


DUE = [
    job("a", 0, 10, 8, deadline=None, colour="red"),
    job("b", 0, 10, 8, deadline=70, colour="blue"),
    job("c", 0, 10, 8, deadline=50, colour=None),
]


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "jsonl", "reloaded"])
def test_an_extra_column_reaches_the_policy(tmp_path, form):
    trace = frame = pd.DataFrame(DUE)
    if form != "frame":
        path = tmp_path / f"jobs.{form}"
        if form == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            (frame.to_parquet if form == "parquet" else frame.to_csv)(path, index=False)
        trace = {"file": path, "extra": ["deadline"]}
    run = replay(sim.load_trace(trace) if form == "reloaded" else trace, by_deadline)
    assert starts(run) == {"a": 20, "b": 10, "c": 0}
    assert "ignored: colour." in assumed(run)
    assert "reads these columns: deadline." in assumed(run)


def test_columns_keep_their_types_through_forks_and_submissions():
    live = simulation([own | {"model": "gpt", "urgent": True} for own in DUE]).run(0).fork()
    live.submit([job("d", 5, 10, 8, deadline=2.5, colour="green"), job("e", 5, 10, 8)])
    view = live.run(5).view
    seen = [
        (own.model, *(view.column(own, name) for name in ("deadline", "colour", "urgent")))
        for own in view.queue
    ]
    assert seen == [
        ("gpt", 70, "blue", True),
        ("gpt", 50, None, True),
        ("", 2.5, "green", None),
        ("", None, None, None),
    ]
    with pytest.raises(sim.InputError, match="dedline"):
        live.submit(job("f", 9, 10, 8, dedline=1))


@pytest.mark.parametrize("keys", [{"resample": "users"}, {"trace.demand": 2}])
def test_a_column_stays_with_its_job_in_replicates_and_copies(keys):
    jobs = [job(f"j{n}", 9000 * n, 99, 1, user=f"u{n % 3}", number=n) for n in range(30)]
    seen = []

    def note(job, view):
        seen.append((job.job_id, view.column(job, "number")))
        return 0

    trace = {"file": pd.DataFrame(jobs), "demand": keys.get("trace.demand", 1)}
    resample = keys.get("resample", "none")
    sim.compare(trace, [note], replicates=2, resample=resample, **plain_keys())
    assert len(seen) > 45
    assert all(re.match(r"j(\d+)", name)[1] == str(number) for name, number in seen)


def test_a_column_that_is_missing_or_gives_the_future_away_is_named(write):
    path = write("jobs.csv", "job_id,submit,duration,gpus,deadline,end\na,0,9,1,9,9")
    with pytest.raises(sim.PolicyError, match=r"trace\.extra=deadline"):
        replay(path, by_deadline)
    for name, words in [("dedline", "Did you mean deadline"), ("end", "meaning of its own")]:
        with pytest.raises(sim.InputError, match=words):
            replay({"file": path, "extra": name})
    with pytest.raises(sim.InputError, match="anonymize"):
        replay({"file": path, "extra": "deadline", "anonymize": True})
    assert warned(replay({"file": path, "extra": "deadline"}, by_deadline), "in effect an oracle")


def test_the_predicted_step_time_is_the_one_that_the_job_then_has():
    jobs = [job("a", 0, 999, 16), job("b", 0, 999, 16)]
    keys = {"racks": 3, "assume": "default", "cluster": {"uplink_contention": True}}
    live = simulation(jobs, "fifo", 4, **keys).run(0)
    view = live.view
    predicted = [view.step_time_s(own.job, own.placement) for own in view.running]
    a = view.running[0].job
    assert view.step_time_s(a) == predicted[0]
    assert view.slowdown(a) == 1
    assert 0.5 <= view.slowdown(a, 32) < 1 < view.slowdown(a, 8) <= 2
    assert live.run().result().attempts.step_time_s.tolist() == predicted
    for impossible in (0, 33, Placement((0,), (9,)), Placement((4,), (1,))):
        with pytest.raises(sim.PolicyError, match="job a on"):
            view.step_time_s(a, impossible)
    assert simulation(jobs, "fifo", 4).view.step_time_s(a) is None


class LastNodes(Priority):
    def choose_nodes(self, job, free, view):
        if job.shape.nodes == 1:
            return Placement((max(n for n in free if free[n] >= job.gpus),), (job.gpus,))
        return None


class Scatter(Priority):
    splits_jobs = True

    def choose_nodes(self, job, free, view):
        taken, left = {}, job.gpus
        for node in sorted(free, key=free.get):
            if left:
                taken[node] = min(left, free[node])
                left -= taken[node]
        return Placement(tuple(taken), tuple(taken.values()))


def test_a_placement_rule_of_ones_own():
    run = replay([job("a", 0, 9, 2), job("b", 0, 9, 7), job("c", 0, 9, 16)], LastNodes, 4)
    assert run.attempts.nodes.tolist() == [(3,), (2,), (0, 1)]
    live = simulation([job("a", 0, 9, 8), job("b", 5, 9, 8)], LastNodes, 4).run(0)
    forks = (live.fork(), live.fork("fifo"))
    assert [fork.run(5).view.running[1].placement.nodes for fork in forks] == [(2,), (0,)]


def test_a_rule_that_chooses_what_is_not_free_is_an_error():
    class Wrong(Fifo):
        def choose_nodes(self, job, free, view):
            return Placement((0,), (job.gpus,))

    with pytest.raises(sim.PolicyError, match=r"Policy Wrong.*job b.*choose_nodes"):
        replay([job("a", 0, 9, 8), job("b", 0, 9, 8)], Wrong, 2)


def test_a_split_job_starts_sooner_and_runs_slower():
    jobs = [job("a", 0, 5000, 5), job("b", 0, 5000, 5), job("wide", 1, 1000, 6)]

    def first_come(job, view):
        return 0

    assert starts(replay(jobs, first_come, 2))["wide"] == 5000
    split = {"name": first_come, "splits_jobs": True}
    run = replay(jobs, split, 2, assume="default", cluster={"name": "v100"})
    wide = attempts_of(run, "wide").iloc[0]
    assert (wide.start, wide.node_gpus) == (1, (3, 3))
    assert wide.slowdown > 1
    assert "split across nodes" in assumed(run)
    assert attempts_of(replay(jobs, Scatter, 2), "b").node_gpus[0] == (3, 2)
    with pytest.raises(sim.InputError, match="under way"):
        simulation(jobs, "fifo", 2).run(1).fork(Scatter)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [LastNodes, Scatter])
def test_own_placement_conforms(policy):
    check_policy(policy, traces=1)


def test_an_ordering_function_blocks_only_if_asked():
    def first_come(job, view):
        return job.order

    def own(job, view, blocking=3):
        return job.order * blocking

    jobs = [job("a", 0, 100, 4), job("b", 1, 10, 8), job("c", 2, 10, 4)]
    assert starts(replay(jobs, first_come))["c"] == 2
    assert starts(replay(jobs, {"name": first_come, "blocking": True}))["c"] == 110
    assert starts(replay(jobs, own))["c"] == 2  # a parameter of that name is still its own
    with pytest.raises(sim.InputError, match=r"policy\.blocking"):
        replay(jobs, {"name": first_come, "blocking": "maybe"})


def test_displacing_needs_a_right_to_preempt_but_no_placement():
    class Clears(Policy):
        def may_preempt(self, job, victim, view):
            return job.priority > victim.job.priority

        def schedule(self, view):
            for waiting in view.queue:
                if placement := view.place(waiting):
                    yield Start(waiting, placement)
                elif view.now == 5:
                    yield Displace(waiting, view.running[:1])

    jobs = [job("a", 0, 99, 4, priority=0), job("b", 0, 99, 4, priority=0)]
    assert victims(replay([*jobs, job("c", 5, 9, 8, priority=1)], Clears)) == ["a"]
    with pytest.raises(sim.PolicyError, match="may_preempt does not allow"):
        replay([*jobs, job("c", 5, 9, 8, priority=0)], Clears)


def test_a_declared_key_is_checked_and_typed():
    @dataclass(kw_only=True)
    class Patient(Fifo):
        patience: str = key("1h", "period", "How long.")

    assert Patient().read_key("patience") == 3600
    with pytest.raises(sim.InputError, match=r"policy\.patience"):
        Patient(patience="0s").read_key("patience")
