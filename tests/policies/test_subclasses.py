"""A subclass of a built-in policy overrides a rule, and the rule is followed."""

import pytest

from sim import PolicyError
from sim.policies import FairShare, FairTree, Fifo, Priority, Usage
from sim.testing import check_policy
from tests.direct import replay
from tests.released.schedules import overloaded_day
from tests.support import DAY, HOUR, code_blocks, job, starts, victims, warned

HOG = job("hog", 0, 9 * HOUR, 8, "a", min_runtime=0)
LATE = job("late", HOUR, 60, 8, "b")


@pytest.fixture
def under(write):
    return lambda policy, *jobs: replay(list(jobs), policy, accounts=write("t.yaml", "a: 1\nb: 1"))


@pytest.mark.slow
@pytest.mark.parametrize("base", [FairShare, Priority])
def test_may_preempt_can_take_a_right_away_and_give_one(under, base):
    class Gentle(base):
        def may_preempt(self, job, victim, view):
            return False

    class SessionsFirst(base):
        def may_preempt(self, job, victim, view):
            return job.kind == "interactive" != victim.job.kind

    assert victims(under(base, HOG, LATE | {"priority": 1})) == ["hog"]
    assert victims(under(Gentle, HOG, LATE | {"priority": 1})) == []
    own = [job("batch", 60, 60, 8, "a"), job("shell", 60, 60, 8, "a", kind="interactive")]
    assert starts(under(base, HOG, *own))["shell"] > 9 * HOUR
    assert starts(under(SessionsFirst, HOG, *own))["shell"] == 60
    check_policy(SessionsFirst, traces=2)


@pytest.mark.parametrize("base", [Fifo, FairTree])
def test_a_may_preempt_that_nothing_asks_is_reported(under, base):
    class Hopeful(base):
        def may_preempt(self, job, victim, view):
            return True

    assert warned(under(Hopeful, HOG, LATE), "may_preempt does not choose its victims")
    assert not warned(under(base, HOG, LATE), "may_preempt")
    with pytest.raises(AssertionError, match="overrides may_preempt"):
        check_policy(Hopeful)


def test_the_usage_meter(under):
    class Forgetful(FairShare):
        def usage_meter(self):
            return Usage("1h", "tumbling")

    jobs = [
        job("past", 0, HOUR, 8, "a"),
        *(job(t, 2 * HOUR, 60, 8, t, min_runtime=0) for t in "ab"),
    ]
    assert starts(under(FairShare, *jobs))["a"] == 2 * HOUR + 60
    run = under(Forgetful, *jobs)
    assert starts(run)["a"] == 2 * HOUR
    assert run.info["policy_rules"]["budgets"]["usage"] == "tumbling"


def test_the_ratio(under):
    class Favouring(FairShare):
        def budget_ratio(self, name, used, held):
            return 0 if name == "a" else used + 1

    run = under(Favouring, HOG, LATE)
    assert (victims(run), run.attempts.funded.tolist()) == ([], [True, False])


def test_a_ratio_that_is_not_a_number_is_refused(under):
    class Undefined(FairShare):
        def budget_ratio(self, name, used, held):
            return float("nan")

    with pytest.raises(PolicyError, match="budget_ratio gave NaN for a"):
        under(Undefined, HOG, LATE)


def test_funding_decides_who_preempts(under):
    class OnlyTheSmall(FairShare):
        def is_funded(self, job, view):
            return job.gpus < 8 and self.ratio_of(job) < 1

    run = under(OnlyTheSmall, HOG, LATE, job("small", 2 * HOUR, 60, 1, "b"))
    assert run.attempts.preempted_by.dropna().tolist() == ["small"]


def test_protection(under):
    class Brief(FairShare):
        def protection_s(self, job, funded, view):
            return 2 * HOUR

    assert starts(under(Brief, HOG, LATE))["late"] == 2 * HOUR


def test_the_order_reaches_every_job_and_may_hold_one_back(under):
    class LastFirst(FairShare):
        def queue_order(self, jobs, view):
            return [job for job in reversed(jobs) if view.now >= 300]

    jobs = [job(name, 0, 60, 8, "a") for name in "xyz"]
    assert starts(under(LastFirst, *jobs)) == {"z": 300, "y": 360, "x": 420}


def test_the_choice_of_victims(under):
    class SparesY(FairShare):
        def victim_order(self, job, candidates, view):
            return [victim for victim in candidates if victim.job.job_id != "y"]

    jobs = [*(job(name, 0, DAY, 4, "a", min_runtime=0) for name in "xy"), LATE | {"gpus": 4}]
    assert [victims(under(policy, *jobs)) for policy in (FairShare, SparesY)] == [["y"], ["x"]]


def test_a_reservation_follows_the_order_and_the_choice_of_victims(under):
    class SparesAll(FairShare):
        def victim_order(self, job, candidates, view):
            return []

    class Pauses(FairShare):
        def queue_order(self, jobs, view):
            return [] if HOUR < view.now < 3 * HOUR else jobs

    jobs = [HOG | {"min_runtime": 2 * HOUR}, LATE]
    began = [starts(under(p(reserve=True), *jobs))["late"] for p in (FairShare, SparesAll, Pauses)]
    assert began == [2 * HOUR, 9 * HOUR, 3 * HOUR]


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", [{}, {"backfill": "deadline"}, {"funding": "submitter", "turn": "1h"}], ids=str
)
def test_the_plain_rules_give_the_schedule_of_the_indexes(keys):
    class Plain(FairShare):
        def may_preempt(self, job, victim, view):
            return super().may_preempt(job, victim, view)

    keys = keys | {"window": "6h", "max_protection": "1h"}
    quick, plain = (
        replay(overloaded_day(), policy(**keys), 8, assume="default")
        for policy in (FairShare, Plain)
    )
    assert len(victims(quick)) > 20
    assert plain.attempts.equals(quick.attempts)


@pytest.mark.slow
def test_the_documented_subclass_conforms(write):
    (code,) = code_blocks("docs/reference/fair-share.md", "python")
    check_policy(f"{write('courteous.py', code)}:Courteous", traces=5)
