"""The baselines from the literature: small cases, plain rewrites, and published results."""

import ast
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import sim
from sim import policies
from sim.policies import Availability, Displace, Fifo, Policy, Rounds, Start, Wake
from sim.testing import check_policy
from tests.direct import replay
from tests.support import (
    BASELINES,
    HOUR,
    ROOT,
    attempts_of,
    code_blocks,
    job,
    many,
    outside_data,
    plain_keys,
    starts,
    victims,
    warned,
)
from tests.support import replay as whole_run

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")


def spans(run, job_id):
    return attempts_of(run, job_id)[["start", "end"]].to_numpy().tolist()


def random_jobs(seed, count=60, sizes=(1, 1, 2, 3, 4, 8, 12)):
    rng = np.random.default_rng(seed)
    submits, durations = np.sort(rng.integers(0, 3000, count)), rng.integers(1, 900, count)
    limits = (durations * rng.uniform(1, 4, count)).astype(int)
    rows = zip(submits, durations, rng.choice(sizes, count), limits, strict=True)
    return [job(f"j{n}", *row[:3], time_limit=row[3]) for n, row in enumerate(rows)]


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_uses_only_the_public_interface(name):
    tree = ast.parse((ROOT / "sim/policies/baselines" / f"{name}.py").read_text())
    assert "epart" in ast.get_docstring(tree)
    manual = (ROOT / "docs/reference/writing-a-policy.md").read_text()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("sim") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("sim"):
            assert node.module == "sim.policies"
            assert {alias.name for alias in node.names} <= set(policies.__all__)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("view", "self.view"):
            assert f"`{node.attr}" in manual


@pytest.mark.slow
@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_conforms(name):
    check_policy(name, traces=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_can_take_over_and_says_whether_it_is_an_oracle(name):
    trace, keys = pd.DataFrame(random_jobs(0, 25)), plain_keys(2)
    run = sim.Simulation(trace, "easy", **keys).run(1500).fork(name).run(2000).fork().run().result()
    assert run.metrics["jobs_finished"] == 25
    assert warned(run, "is an oracle") == (name in ("sjf", "srtf", "themis"))


def test_sjf_blocks_unless_told_not_to():
    jobs = [job("runs", 0, 100, 4), job("long", 1, 50, 8), job("short", 2, 10, 8)]
    jobs.append(job("small", 3, 70, 4))
    assert starts(replay(jobs, "sjf")) == {"runs": 0, "short": 100, "long": 110, "small": 160}
    assert starts(replay(jobs, {"name": "sjf", "blocking": False}))["small"] == 3


def test_srtf_goes_by_what_is_left_with_the_restart():
    jobs = [job("a", 0, 100, 8), job("b", 10, 20, 8), job("c", 100, 60, 8)]
    run = replay(jobs, "srtf", assume={"restart_cost": "5s"})
    assert spans(run, "a") == [[0, 10], [30, 125]]
    assert starts(run)["c"] == 125


def test_evicting_first_can_leave_gpus_idle_where_placing_first_does_not():
    """Each node has a job that is nearly done, which `node` does not outrank, and a long one."""
    jobs = [job("s0", 0, 100, 4), job("l0", 1, 900, 4), job("s1", 2, 99, 4), job("l1", 3, 900, 4)]
    jobs.append(job("node", 10, 200, 8))
    assert victims(replay(jobs, "srtf", 2))[:2] == ["l0", "l1"]
    run = replay(jobs, {"name": "srtf", "evict_first": False}, 2)
    assert (starts(run)["node"], attempts_of(run, "l0").end[0]) == (100, 100)


def test_srtf_does_not_trade_gpus_back_and_forth_on_slow_hardware():
    jobs = [job("a", 0, 1000, 16), job("b", 10, 980, 16)]
    run = replay(jobs, "srtf", 2, cluster={"name": "pcie"}, assume={"recorded_on": "h100"})
    assert run.attempts.slowdown.min() > 1.1
    assert victims(run) == ["a"]


def test_tiresias_demotes_at_the_first_round_past_the_threshold():
    jobs = [job("old", 0, 5000, 8), job("new", 70, 100, 8)]
    run = replay(jobs, "tiresias")  # 18,000 GPU-seconds are 2,250 s, and the next round is at 2,280
    assert spans(run, "new") == [[2280, 2380]]
    assert spans(run, "old") == [[0, 2280], [2400, 5120]]
    assert starts(replay(jobs, {"name": "tiresias", "round": "0s"}))["new"] == 2251


def test_tiresias_evicts_within_a_queue_only_if_asked():
    jobs = [job("a", 0, 100, 4), job("wide", 1, 50, 8), job("b", 2, 900, 4)]
    assert victims(replay(jobs, "tiresias")) == []
    assert victims(replay(jobs, {"name": "tiresias", "running_first": False})) == ["b"]


def test_qssf_learns_from_finished_jobs_and_can_be_given_predictions():
    past = [job("p", 0, 10, 4, user="quick"), job("q", 0, 500, 4, user="slow")]
    now = [job("x", 0, 600, 8, user="x"), job("slow", 700, 5, 4, user="slow", guess=5)]
    now += [job("new", 701, 50, 4, user="new"), job("quick", 702, 900, 4, user="quick", guess=900)]

    def order(**keys):
        run = whole_run([*past, *now], {"name": "qssf", **keys})
        return run.attempts.sort_values("turn").job_id.tolist()[3:]

    assert order() == ["quick", "new", "slow"]  # an unknown user has the mean of that size
    assert order(prediction="guess", blend=1) == ["slow", "new", "quick"]
    with pytest.raises(sim.PolicyError, match=r"Policy qssf.*predicted seconds"):
        whole_run([job("a", 0, 9, 1, guess="soon")], {"name": "qssf", "prediction": "guess"})


def test_themis_gives_the_next_lease_to_the_job_that_waiting_hurts_most():
    run = replay([job("long", 0, 10 * HOUR, 8), job("short", 100, 300, 8)], "themis")
    assert spans(run, "short") == [[600, 900]]
    assert spans(run, "long") == [[0, 600], [900, 10 * HOUR + 300]]


def test_themis_lets_only_the_worst_off_bid():
    """A lease is worth most to `fresh`, but `stale` has waited for twice its length."""
    jobs = [job("a", 0, 6000, 8, preemptible=False), job("stale", 1, 3000, 8)]
    jobs.append(job("fresh", 5990, 500, 8))
    assert starts(replay(jobs, "themis"))["stale"] == 6000
    assert starts(replay(jobs, {"name": "themis", "fairness": 0}))["fresh"] == 6000


def test_drf_gives_the_allocation_of_its_papers_example():
    """9 CPUs and 18 GB; tasks of <1, 4> and <3, 1>. The first user gets 3, and the second 2."""
    jobs = many("a", 6, 0, 99, 1, user="a", cpus=1, memory_gb=4)
    jobs += many("b", 6, 0, 99, 1, user="b", cpus=3, memory_gb=1)
    run = whole_run(jobs, "drf", 1, 64, cluster={"cpus_per_node": 9, "memory_gb": 18})
    assert Counter(run.jobs.user[run.jobs.start == 0]) == {"a": 3, "b": 2}


def test_round_robin_takes_turns_but_never_before_a_checkpoint():
    jobs, policy = many("j", 3, 0, 250, 8), {"name": "round_robin", "round": "100s"}
    assert spans(replay(jobs, policy), "j0") == [[0, 100], [300, 400], [600, 650]]
    run = replay(jobs, policy, assume={"checkpoint_interval": "150s"})
    assert spans(run, "j0")[0] == [0, 200]
    assert run.attempts.work_s.min() > 0


def test_conservative_protects_every_waiting_job_where_easy_protects_the_first():
    jobs = [job("a", 0, 100, 6), job("b", 1, 100, 6), job("c", 2, 100, 8), job("d", 3, 250, 2)]
    assert (starts(replay(jobs, "easy"))["d"], starts(replay(jobs, "easy"))["c"]) == (3, 253)
    assert starts(replay(jobs, "conservative")) == {"a": 0, "b": 100, "c": 200, "d": 300}


def test_conservative_plans_anew_after_an_overrun():
    jobs = [job("a", 0, 500, 8, time_limit=100), job("b", 1, 10, 8), job("c", 2, 10, 8)]
    assert starts(replay(jobs, "conservative")) == {"a": 0, "b": 500, "c": 510}


@pytest.mark.parametrize("allowance", [0, 10**6])
def test_conservative_keeps_every_promise(monkeypatch, allowance):
    monkeypatch.setattr("sim.policies.baselines.conservative._MOST_MOVES_SAVED", allowance)
    run = whole_run(random_jobs(1, 150), "conservative", 3)
    promised = run.reservations.merge(run.jobs)
    assert set(promised.job_id) == set(run.jobs.job_id[run.jobs.wait > 0])
    assert (promised.start <= promised.due).all()
    assert (promised.start < promised.due).sum() > 50
    assert ("put off" in str(run.info["assumptions"])) == (not allowance)


class PlainConservative(Policy):
    """For one pool: a list of spans, searched afresh for each job."""

    def begin(self, view):
        self.spans, self.has_gaps = {}, False

    def on_stopped(self, attempt, now):
        del self.spans[attempt.job]
        self.has_gaps = True

    def schedule(self, view):
        booked = [own for own in view.queue if own in self.spans]
        due = [own for own in booked if self.spans[own][0] == view.now]
        new = [own for own in view.queue if own not in self.spans]
        for own in (booked if self.has_gaps else due) + new:
            self.spans.pop(own, None)
            times = {view.now, *(end for _, end in self.spans.values() if end > view.now)}
            start = min(time for time in times if self.fits(own, time, view))
            self.spans[own] = (start, start + own.time_limit_s)
            yield Start(own, view.place(own)) if start == view.now else Wake(start)
        self.has_gaps = False

    def fits(self, own, start, view):
        rises = [at for at, _ in self.spans.values() if start < at < start + own.time_limit_s]
        used = (
            sum(other.gpus for other, (a, b) in self.spans.items() if a <= time < b)
            for time in (start, *rises)
        )
        return all(gpus + own.gpus <= view.cluster.gpus for gpus in used)


@pytest.mark.parametrize("seed", range(3))
def test_exact_conservative_is_the_plain_algorithm(seed):
    jobs = random_jobs(seed, 30)
    ours, plain = (
        starts(replay(jobs, policy, 1, 16))
        for policy in ({"name": "conservative", "exact": True}, PlainConservative)
    )
    assert ours == plain


class PlainRounds(Policy):
    """Sorts every job in every pass."""

    oracle = True

    def __init__(self, rank=None, round_s=1):
        self.rank, self.round_s, self.interval = rank, round_s, "60s"

    def may_preempt(self, job, victim, view):
        return (self.rank(job, view), job.order) < (self.rank(victim.job, view), victim.job.order)

    def schedule(self, view):
        if view.now % self.round_s:
            return
        running = {attempt.job: attempt for attempt in view.running}
        left, chosen, evictions = view.cluster.gpus, [], []
        for own in sorted([*view.queue, *running], key=lambda j: (self.rank(j, view), j.order)):
            if own.gpus <= left:
                left -= own.gpus
                chosen += [] if own in running else [own]
            elif own in running:
                evictions.append(Displace(chosen[-1], [running[own]]))
        yield from evictions
        for own in chosen:
            if placement := view.place(own):
                yield Start(own, placement)


PLAIN = {
    "srtf": ({}, PlainRounds(lambda job, view: view.time_left_s(job))),
    "tiresias": (
        {"threshold": "1000s", "running_first": False},
        PlainRounds(lambda job, view: job.gpus * view.run_time_s(job) > 1000, 60),
    ),
}


@pytest.mark.parametrize("name", PLAIN)
def test_rounds_give_the_schedule_and_causes_of_sorting_everything(name):
    keys, plain = PLAIN[name]
    ours, theirs = (
        replay(random_jobs(0), policy, 3, assume={"restart_cost": "7s"}, exact_causes=True)
        for policy in ({"name": name, "interval": "60s", **keys}, plain)
    )
    assert len(victims(ours)) > 10
    assert ours.attempts.equals(theirs.attempts)
    if name == "srtf":  # between rounds, Tiresias goes by the ranks of the last one
        assert ours.jobs.equals(theirs.jobs)


def test_a_rank_that_cannot_be_sorted_is_the_plug_ins_fault():
    class Silent(Rounds):
        def rank(self, job, view):
            return None

    with pytest.raises(sim.PolicyError, match=r"Policy Silent.*ranked job a as None"):
        whole_run([job("a", 0, 9, 1)], Silent)


def test_availability_follows_bookings_node_by_node():
    class Looks(Fifo):
        def begin(self, view):
            super().begin(view)
            self.plan = Availability(view)

        def on_started(self, attempt):
            self.plan.start(attempt)

    jobs = [job("a", 0, 100, 5), job("b", 0, 200, 5), job("c", 0, 50, 6), job("d", 0, 120, 3)]
    live = sim.Simulation(pd.DataFrame(jobs), Looks, **plain_keys(2)).run(0)
    plan, (c, d) = live.policy.plan, live.view.queue
    assert plan.earliest(c, by=99) is None  # 6 GPUs are free, but not on one node
    plan.book(plan.earliest(c))
    assert plan.first_booking()[1:4] == (100, 150, ((0,), (6,)))
    assert plan.earliest(d)[1:4] == (0, 120, ((1,), (3,)))  # on node 0 it would delay c
    assert [plan.free_gpus_at(time) for time in (0, 100, 150, 200)] == [6, 5, 11, 16]
    plan.cancel(c)
    assert plan.earliest(d).placement.nodes == (0,)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "wait_s", "completion_s"),
    [
        ("sjf", 9325, 21_095),
        ("srtf", 829, 12_609),
        ({"name": "tiresias", "running_first": False}, 2915, 14_700),
    ],
    ids=["sjf", "srtf", "tiresias"],
)
def test_venus_as_published_by_the_documented_recipe(monkeypatch, policy, wait_s, completion_s):
    monkeypatch.chdir(outside_data("traces/helios_venus_2020-09.csv.gz").parent)
    exec(code_blocks("docs/reference/validation.md", "python")[0], names := {})
    found = names["each_team_alone"](policy)
    if policy == "sjf":
        assert tuple(map(int, found)) == (wait_s, completion_s)
    assert found == pytest.approx((wait_s, completion_s), rel=0.1)
