import pytest

import sim
from tests.direct import replay
from tests.support import OTHER_POLICIES, causes, job, row, starts, warned


def smallest_first(job, view):
    return job.gpus


@pytest.mark.parametrize("policy", [*OTHER_POLICIES, "sjf", "srtf", "conservative", smallest_first])
@pytest.mark.parametrize(
    "limits",
    [{"gpus_per_user": 4}, {"jobs_per_user": 2}, {"gpus_per_account": 5}, {"jobs_per_account": 2}],
)
def test_a_limit_holds_its_owner_and_nobody_else(policy, limits):
    jobs = [job(f"u{n}", n, 100, 2, "t/a", user="u") for n in range(3)]  # kueue starts one a second
    run = replay([*jobs, job("v", 3, 9, 2, "t/b", user="v")], policy, 2, limits=limits)
    assert starts(run) == {"u0": 0, "u1": 1, "u2": 100, "v": 3}
    assert causes(run, "u2") == {"policy": 98}


@pytest.mark.parametrize("policy", ["fair_tree", "kueue"])
def test_a_limit_is_free_again_after_a_grace_period(write, policy):
    """`wide` has to wait for the drained node, so `next` may run in its place."""
    jobs = [job("wide", 0, 9000, 9, "a", user="u"), job("next", 1, 9, 1, "a", user="u")]
    drain = write("drain.csv", "node,start,duration\n0,100,5000")
    assume = {"name": "default", "grace": "1m", "checkpoint_save": "1m", "maintenance": drain}
    run = replay(jobs, policy, 2, assume=assume, limits={"jobs_per_user": 1})
    assert 160 <= starts(run)["next"] <= 180


def test_a_users_limit_spans_their_accounts():
    jobs = [job("a", 0, 100, 1, "a", user="u"), job("b", 0, 9, 1, "b", user="u")]
    assert starts(replay(jobs, limits={"jobs_per_user": 1}))["b"] == 100


@pytest.mark.parametrize("limit", ["max_gpus: 3", "max_jobs: 1"])
def test_an_accounts_own_limit_covers_all_below_it(write, limit):
    accounts = write("t.yaml", f"a: {{{limit}, children: {{x: 1, y: 1}}}}\nb: 1")
    jobs = [job(name, 0, 100, 2, name) for name in ("x", "y", "b")]
    assert starts(replay(jobs, accounts=accounts)) == {"x": 0, "y": 100, "b": 0}


def test_a_job_above_the_limit_is_rejected():
    run = replay([job("big", 0, 9, 8, user="u")], limits={"gpus_per_user": 4})
    assert row(run, "big").state == "rejected"
    assert warned(run, "over the limit per user (u)")


def test_jobs_without_a_user_are_said_to_be_exempt():
    run = replay([job("a", 0, 9, 1, user="u"), job("b", 0, 9, 1)], limits={"jobs_per_user": 1})
    assert warned(run, "does not bind 1 job without a user")


def test_a_limit_per_user_needs_users():
    with pytest.raises(sim.InputError, match=r"limits\.jobs_per_user needs users"):
        replay([job("a", 0, 9, 1)], limits={"jobs_per_user": 1})
