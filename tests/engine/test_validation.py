"""An illegal decision stops the run, with the policy, the job and the time."""

import pytest

import sim
from sim.policies import Placement, Policy, Start, Wake
from tests.direct import replay
from tests.support import job, starts, victims

JOBS = [job("first", 0, 1000, 6), job("second", 70, 10, 4)]
HERE = Placement((0,), (4,))


class Rogue(Policy):
    """Starts the first job properly, and does as it is told with the second."""

    def __init__(self, decide, protect_s=0, allowed=True):
        self.decide, self.protect_s, self.allowed = decide, protect_s, allowed

    def schedule(self, view):
        waiting = view.queue[0]
        if waiting.job_id == "first":
            yield Start(waiting, view.place(waiting), protect_s=self.protect_s)
        else:
            yield self.decide(waiting, view)

    def may_preempt(self, job, victim, view):
        return self.allowed


def evict(job, view):
    return Start(job, HERE, view.running)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (
            Rogue(lambda job, view: Start(job, HERE)),
            "over-allocated node 0: it gave job second 4 GPUs there, of 2",
        ),
        (Rogue(evict, protect_s=500), "job first for job second, but it is protected until 500 s"),
        (Rogue(evict, allowed=False), "job second, which its own may_preempt does not allow"),
        (
            Rogue(lambda job, view: Start(job, HERE, view.running * 2)),
            "second, but it is not running",
        ),
        (
            Rogue(lambda job, view: Start(job, Placement((1,), (4,)), view.running)),
            "second needlessly",
        ),
        (
            Rogue(lambda job, view: Start(job, Placement((2,), (4,)))),
            "second on node 2, which does not",
        ),
        (Rogue(lambda job, view: Start(job, Placement((-1,), (4,)))), "second on node -1"),
        (Rogue(lambda job, view: Start(job, Placement((1,), (2,)))), r"second with \[2\] GPUs"),
        (
            Rogue(lambda job, view: Start(job, Placement((0, 1), (2, 2)))),
            r"second with \[2, 2\] GPUs",
        ),
        (
            Rogue(lambda job, view: Start(job, view.place(job), protect_s=-1)),
            "protected job second",
        ),
        (Rogue(lambda job, view: Start(job, None)), "second on None, which is not a Placement"),
        (
            Rogue(lambda job, view: Start(job._replace(gpus=1), HERE)),
            "second, which is not waiting",
        ),
        (Rogue(lambda job, view: Start(view.running[0].job, HERE)), "first, which is not waiting"),
        (Rogue(lambda job, view: Wake(view.now)), "woken at 70"),
        (Rogue(lambda job, view: job), "not a Start, Evict, Wake or Reserve"),
        (
            Rogue(lambda job, view: job.duration),
            r"AttributeError.*duration.*validation.py, line",
        ),
    ],
)
def test_illegal_decisions(policy, words):
    with pytest.raises(sim.PolicyError, match=f"Policy Rogue, at time 70 s, .*{words}"):
        replay(JOBS, policy, nodes=2)


def test_a_legal_preemption_passes():
    assert starts(replay(JOBS, Rogue(evict), until="71s"))["second"] == 70


def test_victims_may_be_a_generator():
    run = replay(JOBS, Rogue(lambda job, view: Start(job, HERE, iter(view.running))), until="71s")
    assert victims(run) == ["first"]


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (lambda job, view: None, "at time 0 s, ranked job first as None"),
        (lambda job, view: float("nan"), "ranked job first as nan"),
        (
            type("P", (Rogue,), {"peer_group": lambda *_: []})(lambda *_: Wake(999)),
            "an answer that led to TypeError",
        ),
        (
            type("P", (Rogue,), {"assumptions": lambda self: self.gone})(evict),
            "raised AttributeError",
        ),
    ],
)
def test_unusable_answers(policy, words):
    with pytest.raises(sim.PolicyError, match=words):
        replay(JOBS, policy, until="71s")


def test_a_job_cannot_be_preempted_as_it_starts():
    class Fickle(Rogue):
        def schedule(self, view):
            for _ in range(2):
                yield from super().schedule(view)

    with pytest.raises(sim.PolicyError, match="at the instant that it started"):
        replay([job("first", 0, 9, 6), job("second", 0, 9, 4)], Fickle(evict))


class Stubborn(Policy):
    def schedule(self, view):
        return [Start(one, HERE) for one in view.queue]


@pytest.mark.parametrize(
    ("sizes", "words"),
    [([4, 2], r"job 1 with \[4\] GPUs by node, not \[2\]"), ([4, 4, 4], "over-allocated node 0")],
)
def test_a_placement_that_has_passed_is_not_legal_for_good(sizes, words):
    jobs = [job(str(row), row, 100, gpus) for row, gpus in enumerate(sizes)]
    with pytest.raises(sim.PolicyError, match=words):
        replay(jobs, Stubborn)


def test_a_placement_made_of_lists_is_read_afresh_at_each_start():
    class Thrifty(Policy):
        def begin(self, view):
            self.placement = Placement([0], [8])

        def schedule(self, view):
            for one in view.queue:
                self.placement.nodes[0] = one.order
                yield Start(one, self.placement)

    jobs = [job(str(row), row, 100, 8) for row in range(3)]
    assert replay(jobs, Thrifty, nodes=3).attempts.nodes.explode().tolist() == [0, 1, 2]
    with pytest.raises(sim.PolicyError, match="job 2 on node 2, which does not exist"):
        replay(jobs, Thrifty, nodes=2)


def test_a_limit_binds_a_policy_that_ignores_it():
    policy = Rogue(lambda job, view: Start(job, Placement((1,), (4,))))
    with pytest.raises(sim.PolicyError, match="job second beyond the limit per account"):
        replay(JOBS, policy, nodes=2, limits={"jobs_per_account": 1})


class Idle(Policy):
    def schedule(self, view):
        return []


class SteadyIdle(Idle):
    steady = True


class Insomniac(Policy):
    def schedule(self, view):
        yield Wake(view.now + 1)


@pytest.mark.parametrize("policy", [Idle, SteadyIdle, Insomniac])
def test_a_policy_that_starts_nothing_ends_the_run(policy):
    with pytest.raises(sim.PolicyError, match=r"2 jobs waiting on an idle cluster.*job first"):
        replay(JOBS, policy)


def test_a_policy_may_sleep_for_as_long_as_it_asks():
    class Patient(Policy):
        def schedule(self, view):
            if view.now < 10**7:
                yield Wake(10**7)
            elif placement := view.place(view.queue[0]):
                yield Start(view.queue[0], placement)

    assert starts(replay(JOBS, Patient)) == {"first": 10**7, "second": 10**7 + 1000}


def test_the_view_cannot_be_changed():
    policy = Rogue(lambda job, view: setattr(view, "free_gpus", 99))
    with pytest.raises(sim.PolicyError, match="AttributeError"):
        replay(JOBS, policy)


def test_protection_beyond_any_time_is_unlimited():
    class Generous(Policy):
        def schedule(self, view):
            for one in view.queue:
                yield Start(one, view.place(one), protect_s=10**30)

    attempts = replay([job("a", 0, 50, 1)], Generous()).attempts
    assert attempts.loc[0, ["unlimited", "protected_until"]].tolist() == [True, 50]


def test_a_policy_is_woken_when_it_asked_even_if_no_job_waits():
    passes = []

    class Ticking(Policy):
        def schedule(self, view):
            passes.append((view.now, len(view.queue)))
            yield from (Start(job, view.place(job)) for job in view.queue)
            yield Wake(view.now + 40)

    run = replay([job("a", 0, 100, 1)], Ticking)
    assert (passes, run.info["end_s"]) == ([(0, 1), (40, 0), (80, 0)], 100)
