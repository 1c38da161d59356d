"""The rules of fair_share that are off by default, each on a case whose answer is evident."""

import pytest

import sim
from sim.config import presets
from sim.testing import check_policy
from tests.direct import replay
from tests.support import DAY, HOUR, MIN, attempts_of, causes, job, many, row, starts, victims

SAVES = {"checkpoint_interval": "30m"}


@pytest.fixture
def fair(write):
    def fair(jobs, tree="a: 1\nb: 1", nodes=1, assume=None, **keys):
        accounts = write("tree.yaml", tree)
        return replay(jobs, {"window": "10h"} | keys, nodes, accounts=accounts, assume=assume)

    return fair


def told(run, job_id):
    return " ".join(sim.explain(run.run, job_id).split())


def protections(run, job_id):
    own = attempts_of(run, job_id)
    return (own.protected_until - own.start).tolist()


# Beaker's variants.


def test_a_submitter_who_asks_for_no_protection_is_unfunded_and_gives_way(fair):
    """Both jobs are one user's, so no budget gives either a right."""
    jobs = [job("spare", 0, HOUR, 8, "a", min_runtime=0), job("paid", 60, 9, 8, "a", min_runtime=9)]
    assert starts(fair(jobs))["paid"] == HOUR
    run = fair(jobs, funding="submitter")
    assert (starts(run)["paid"], victims(run)) == (60, ["spare"])
    assert not attempts_of(run, "spare").funded.any()
    assert "It borrowed. Its account was at 0% of its budget." in told(run, "spare")


def test_a_job_that_chose_to_be_unfunded_goes_last_and_preempts_nobody(fair):
    jobs = [job("hog", 0, 9 * HOUR, 8, "a", min_runtime=1)]
    jobs += [job("spare", 8 * HOUR, 9, 8, "b", min_runtime=0)]
    jobs += [job("next", 8 * HOUR + 1, 9, 8, "a", min_runtime=1)]
    assert starts(fair(jobs))["spare"] == 8 * HOUR
    assert starts(fair(jobs, funding="submitter"))["spare"] == 9 * HOUR + 9


def test_a_request_over_the_cap_is_refused_and_one_for_the_most_is_not(fair):
    jobs = [job(f"{hours}h", 0, 9, 1, "a", min_runtime=hours * HOUR) for hours in (8, 16)]
    jobs += [job("most", 0, 9, 1, "a", preemptible=False)]
    assert protections(fair(jobs), "16h") == [8 * HOUR]
    run = fair(jobs, over_cap="refuse", window="7d")
    assert run.jobs.state.tolist() == ["finished", "rejected", "finished"]
    assert row(run, "16h").rejected_as == "a minimum runtime over 8 h"


BEHIND_A_BLOCKED_JOB = [
    job("running", 0, DAY, 5, "a", min_runtime=2 * HOUR),
    job("blocked", HOUR, 60, 8, "b", min_runtime=60),
    job("long", HOUR + 1, DAY, 1, "a", min_runtime=2 * HOUR),
    job("brief", HOUR + 2, DAY, 1, "a", min_runtime=30 * MIN),
    job("spare", HOUR + 3, DAY, 1, "a", min_runtime=0),
]


@pytest.mark.parametrize(
    ("backfill", "passing", "start"),
    [
        ("any", {"long", "brief", "spare"}, 3 * HOUR + 1),
        ("deadline", {"brief", "spare"}, 2 * HOUR),
        ("preemptible", {"spare"}, 2 * HOUR),
    ],
)
def test_who_may_pass_a_blocked_job(fair, backfill, passing, start):
    began = starts(fair(BEHIND_A_BLOCKED_JOB, backfill=backfill))
    assert {name for name, time in began.items() if HOUR < time < HOUR + 9} == passing
    assert began["blocked"] == start


def test_a_blocked_job_evicts_what_passed_it_whatever_the_budgets(fair):
    jobs = [job("running", 0, HOUR, 4, "a"), job("blocked", 1, 9, 8, "a")]
    jobs += [job("spare", 2, DAY, 4, "a", min_runtime=0)]
    assert starts(fair(jobs))["blocked"] == DAY + 2
    assert starts(fair(jobs, backfill="preemptible"))["blocked"] == HOUR


def test_start_up_is_part_of_the_wait_and_holds_the_gpus(fair):
    run = fair([job("first", 0, 100, 8, "a"), job("second", 1, 100, 8, "a")], startup="20s")
    assert starts(run) == {"first": 20, "second": 140}
    assert causes(run, "first") == {"held": 20}
    assert "For the last 20 s, it was being launched." in told(run, "second")


def test_a_users_jobs_take_turns(fair):
    jobs = [job(name, 0, 3 * HOUR, 8, "a", min_runtime=0) for name in "xyz"]
    assert starts(fair(jobs)) == {"x": 0, "y": 3 * HOUR, "z": 6 * HOUR}
    ran = fair(jobs, turn="1h").attempts.sort_values("start")
    assert ("".join(ran.job_id), list(ran.start)) == ("xyz" * 3, list(range(0, 9 * HOUR, HOUR)))


def test_a_turn_begins_after_the_start_up(fair):
    jobs = [job(name, 0, 20 * MIN, 8, "a", min_runtime=0) for name in "xy"]
    ran = fair(jobs, turn="10m", startup="10m").attempts
    assert (ran.end - ran.start).tolist() == [10 * MIN] * 4


@pytest.mark.parametrize("waiting", [{"user": "other"}, {"priority": 0}])
def test_no_turn_is_owed_to_another_user_or_a_lower_priority(fair, waiting):
    own = {"min_runtime": 0, "priority": 1, "user": "me"}
    jobs = [job("x", 0, 3 * HOUR, 8, "a", **own), job("y", 1, 9, 8, "a", **own | waiting)]
    assert victims(fair(jobs, "a: 0\nb: 1", turn="1h")) == []  # a has no budget to preempt on


# The rules of fair_share_plus.


def test_holding_counts_at_once(fair):
    """On usage alone, a is within budget for 5 hours, and so is funded as it takes everything."""
    jobs = [job(f"a{n}", n, DAY, 2, "a", min_runtime=MIN) for n in range(4)]
    funded = [fair(jobs, holding=weight).attempts.funded.tolist() for weight in (0, 1)]
    assert funded == [[True] * 4, [True, True, False, False]]


def test_holding_lets_no_job_strike_back_within_an_interval(fair):
    jobs = [job(team, 0, HOUR, 8, team, min_runtime=0) for team in "ab"]
    run = fair(jobs, holding=1)
    assert attempts_of(run, "a").start.diff().min() >= 5 * MIN
    assert 2 < len(victims(run)) < 50


def test_large_jobs_go_first(fair):
    jobs = [
        job("first", 0, 60, 16, "a", min_runtime=60),
        job("large", 1, 60, 16, "a"),
        job("small", 2, 60, 1, "b"),
    ]
    assert starts(fair(jobs, nodes=2))["large"] == 120
    assert starts(fair(jobs, nodes=2, large_first=8))["large"] == 60


def test_small_jobs_go_first_and_gain_no_right_to_preempt(fair):
    jobs = [
        job("first", 0, 60, 8, "a", min_runtime=0),
        job("node", 1, 60, 8, "a", min_runtime=0),
        job("small", 2, 60, 7, "a", min_runtime=0),
    ]
    assert starts(fair(jobs)) == {"first": 0, "node": 60, "small": 120}
    assert starts(fair(jobs, small_first=True)) == {"first": 0, "node": 120, "small": 60}


@pytest.mark.parametrize(
    ("changes", "start"), [({}, 6 * HOUR), ({"time_limit": 2 * HOUR}, 9 * HOUR)]
)
def test_the_fast_lane_serves_a_short_job_of_a_team_over_budget(fair, changes, start):
    jobs = [job("long", 0, 9 * HOUR, 8, "a", min_runtime=0)]
    jobs += [
        job("debug", 6 * HOUR, 60, 1, "a", **{"time_limit": 600, "min_runtime": DAY} | changes)
    ]
    assert starts(fair(jobs))["debug"] == 9 * HOUR
    run = fair(jobs, fast_lane="1h")
    assert starts(run)["debug"] == start
    assert protections(run, "debug") == [0 if changes else 600]


def test_the_fast_lane_is_for_one_attempt_and_spares_large_and_short_jobs(fair):
    debug = job("debug", 60, 60, 1, "a", time_limit=600)
    for other in (job("x", 0, DAY, 16, "a"), job("x", 0, DAY, 8, "a", time_limit=HOUR)):
        run = fair([other | {"min_runtime": 0}, debug], nodes=other["gpus"] // 8, fast_lane="1h")
        assert victims(run) == []


SCATTERED = [
    job("stays", 0, DAY, 1, "a", min_runtime=0),
    job("leaves", 0, 60, 7, "a", min_runtime=0),
    job("moves", 1, DAY, 1, "a", min_runtime=0),
    job("node", 100, HOUR, 8, "a", min_runtime=0),
]


def test_a_job_that_only_fragmentation_blocks_moves_a_small_one(fair):
    assert starts(fair(SCATTERED, nodes=2))["node"] == DAY
    run = fair(SCATTERED, nodes=2, defragment=True)
    assert (starts(run)["node"], victims(run)) == (100, ["moves"])
    assert attempts_of(run, "moves").start.tolist() == [1, 101]


def test_a_job_moves_nobody_when_too_few_gpus_are_free(fair):
    jobs = [*many("x", 2, 0, DAY, 1, "a", min_runtime=0), job("node", 100, HOUR, 8, "a")]
    assert victims(fair(jobs, defragment=True)) == []


def test_a_borrower_backs_off_from_its_second_eviction_up_to_the_cap(fair):
    jobs = [job("borrower", 0, 9 * DAY, 8, "b", min_runtime=DAY)]
    jobs += [job(f"a{n}", (n + 1) * DAY, 60, 8, "a", min_runtime=0) for n in range(6)]
    run = fair(jobs, "a: 1\nb: 0", backoff="1h", max_protection="6h")
    assert protections(run, "borrower") == [hours * HOUR for hours in (0, 0, 1, 2, 4, 6, 6)]


def test_victims_by_least_loss_go_across_accounts(fair):
    """At 70 minutes, `over` has 10 minutes unsaved, and `saved` has 1."""
    jobs = [
        job("over", 0, DAY, 4, "b", min_runtime=0),
        job("saved", 9 * MIN, DAY, 4, "c", min_runtime=0),
    ]
    jobs += [job("new", 70 * MIN, 60, 4, "a")]
    runs = (
        fair(jobs, "a: 8\nb: 1\nc: 2", assume=SAVES, victims=v) for v in ("by_ratio", "least_loss")
    )
    evicted = (run.attempts.query("preempted_by == 'new'").job_id.item() for run in runs)
    assert list(evicted) == ["over", "saved"]


@pytest.mark.parametrize(("growth", "start"), [("1m", 30 * MIN), ("3h", 15 * MIN)])
def test_a_job_waits_for_its_victims_checkpoint_or_until_it_has_waited_enough(fair, growth, start):
    jobs = [job("victim", 0, DAY, 8, "b", min_runtime=0), job("new", 10 * MIN, 60, 8, "a")]
    assert starts(fair(jobs, assume=SAVES))["new"] == 10 * MIN
    run = fair(jobs, assume=SAVES, max_loss="2m", max_loss_growth=growth)
    assert starts(run)["new"] == start
    assert causes(run, "new") == {"policy": start - 10 * MIN}


def test_a_victims_checkpoints_count_from_after_its_start_up(fair):
    jobs = [job("victim", 0, DAY, 8, "b", min_runtime=0), job("new", 20 * MIN, 60, 8, "a")]
    run = fair(jobs, assume=SAVES, max_loss="2m", startup="5m")
    evicted = attempts_of(run, "victim").iloc[0]
    assert (evicted.end, evicted.work_s) == (35 * MIN, 30 * MIN)


def test_a_reservation_that_is_due_keeps_within_the_loss_allowed(fair):
    jobs = [job("victim", 0, DAY, 8, "b", min_runtime=50 * MIN), job("new", 200, 60, 8, "a")]
    assert starts(fair(jobs, assume=SAVES, reserve=True))["new"] == 50 * MIN
    assert starts(fair(jobs, assume=SAVES, reserve=True, max_loss=0))["new"] == HOUR


def test_a_job_that_was_evicted_before_costs_more(fair):
    jobs = [job(name, 0, DAY, 4, "b", min_runtime=0) for name in "xy"]
    jobs += [job(f"a{n}", n * HOUR, 60, 4, "a", min_runtime=0) for n in (1, 2)]
    keys = {"tree": "a: 9\nb: 1", "victims": "least_loss"}
    assert victims(fair(jobs, **keys)) == ["y", "y"]
    assert victims(fair(jobs, **keys, eviction_cost="1s")) == ["x", "y"]


@pytest.mark.parametrize("key", ["eviction_cost", "turn"])
def test_a_key_that_could_do_nothing_is_refused(fair, key):
    with pytest.raises(sim.InputError, match=f"{key} needs"):
        fair([job("x", 0, 9, 1, "a")], preempt=False, **{key: "1m"})


@pytest.mark.slow
def test_with_its_rules_off_fair_share_plus_is_fair_share():
    usual, changes = sim.policies.FairShare(), presets.preset("policy", "fair_share_plus")
    off = {key: getattr(usual, key) for key in changes if key != "_target_"}
    trace = {"gpus": 64, "users": 20, "span": "1w"}
    plain, plus, undone = (
        replay(trace, policy, 8, assume="default").attempts
        for policy in ("fair_share", "fair_share_plus", {"name": "fair_share_plus", **off})
    )
    assert undone.equals(plain)
    assert not plus.equals(plain)


def test_explain_states_the_rules_and_claims_no_others(fair):
    run = fair(SCATTERED, nodes=2, name="fair_share_plus")
    assert "may move jobs of less than a node" in told(run, "moves")
    assert "times as far into their budgets" not in told(run, "moves")
    assert any("last saved a checkpoint" in note["text"] for note in run.info["assumptions"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"funding": "submitter", "backfill": "deadline", "startup": "30s", "turn": "30m"},
        {"name": "fair_share_plus", "backfill": "preemptible", "reserve": True},
    ],
    ids=str,
)
def test_rules_in_combination_conform(keys):
    check_policy({"window": "6h"} | keys, traces=5)
