"""The `kueue` policy in a replay: keys, quotas from the accounts, nodes, time and causes."""

import random

import pytest

import sim
from sim.policies.kueue import candidates, scheduler
from sim.testing import check_policy
from tests.direct import replay
from tests.support import (
    EXAMPLE,
    HOUR,
    attempts_of,
    causes,
    gpus_at,
    job,
    many,
    outside_data,
    python,
    row,
    starts,
    victims,
)

RECLAIM = {"reclaim_within_cohort": "Any"}
CLASSICAL = {
    "within_cluster_queue": "LowerOrNewerEqualPriority",
    "reclaim_within_cohort": "Any",
    "borrow_within_cohort": "LowerPriority",
}
FAIR = {"within_cluster_queue": "LowerPriority", "fair_sharing": True} | RECLAIM
TWO_TEAMS = "a: {quota: 8}\nb: {quota: 8}\n"


@pytest.fixture
def kueue(write):
    def kueue(jobs, tree=TWO_TEAMS, keys=None, nodes=2, **settings):
        policy = {"name": "kueue"} | (keys or {})
        return replay(jobs, policy, nodes, accounts=write("tree.yaml", tree), **settings)

    return kueue


def assumed(run):
    return " ".join(one["text"] for one in run.info["assumptions"] if one["key"] == "policy")


# Quotas from the accounts.


def test_top_level_accounts_lend_to_each_other_and_a_borrower_is_not_funded(kueue):
    run = kueue(many("a", 2, 0, 100, 8, "a"))
    assert starts(run) == {"a0": 0, "a1": 1}
    assert run.attempts.sort_values("start").funded.tolist() == [True, False]


@pytest.mark.parametrize(
    ("tree", "held"),
    [
        ("a: {quota: 8, borrowing_limit: 3}\nb: {quota: 8}", 11),
        ("a: {quota: 8}\nb: {quota: 8, lending_limit: 2}", 10),
        ("a: {quota: 8}\nb: {quota: 4}", 12),
        ("a: {}\nb: {quota: 6}", 6),
        ("p: {quota: 9, borrowing_limit: 1, children: {a: {quota: 2}, c: {}}}\nb: {quota: 7}", 10),
        ("a: {quota: 6, borrowing_limit: 0, children: {c: {quota: 2, lending_limit: 1}}}\nb:", 5),
    ],
)
def test_limits_and_cohorts_bound_what_a_queue_holds(kueue, tree, held):
    assert sum(gpus_at(kueue(many("a", 16, 0, 100, 1, "a"), tree), 50).values()) == held


def test_without_quotas_they_follow_the_weights_and_fill_the_cluster(kueue):
    run = kueue([job("j", 0, 10, 16, "c")], "a: {weight: 2, children: {x: 1, y: 2}}\nb: 1\nc: 0")
    assert "GPUs: a/x 4, a/y 7, b 5, c 0." in assumed(run)
    assert starts(run) == {"j": 0}


def test_the_report_says_what_the_quotas_leave_out(kueue):
    text = assumed(kueue([job("j", 0, 10, 1, "a")], "a: {weight_changes: {1h: 2}}\nb: {quota: 6}"))
    assert "only borrow: a." in text
    assert "add up to 6 GPUs and the cluster has 16: the rest stay idle" in text
    assert "weight_changes are not applied" in text


def test_children_may_not_own_more_than_their_parent(kueue):
    with pytest.raises(sim.InputError, match="quotas below p exceed its own of 4"):
        kueue([job("j", 0, 10, 1, "a")], "p: {quota: 4, children: {a: {quota: 5}}}")


def test_a_job_beyond_all_that_its_queue_could_get_is_rejected_and_blocks_nobody(kueue):
    jobs = [job("big", 0, 10, 10, "a"), job("next", 0, 10, 9, "a")]
    tree = "a: {quota: 8, borrowing_limit: 1}\nb: {quota: 8}"
    run = kueue(jobs, tree, {"queueing_strategy": "StrictFIFO"})
    assert run.info["rejected"] == {"larger than all that ClusterQueue a owns and may borrow": 1}
    assert row(run, "next").start == 0


# Cycles.


def test_strict_fifo_blocks_where_best_effort_goes_past(kueue):
    jobs = [job("first", 0, 100, 12, "a"), job("big", 5, 9, 8, "a"), job("small", 6, 9, 1, "a")]
    assert starts(kueue(jobs)) == {"first": 0, "big": 100, "small": 6}
    assert row(kueue(jobs, keys={"queueing_strategy": "StrictFIFO"}), "small").start == 101


def test_heads_that_fail_take_no_time(kueue):
    jobs = [job("long", 0, HOUR, 12, "a"), job("short", 0, 100, 4, "b")]
    jobs += [*many("big", 300, 5, 1, 8, "a"), job("small", 6, 10, 4, "a")]
    assert row(kueue(jobs), "small").start == 100


def test_a_job_of_no_length_does_not_add_a_cycle_to_its_second(kueue):
    assert starts(kueue(many("j", 3, 0, 0, 1, "a"))) == {"j0": 0, "j1": 1, "j2": 2}


def test_a_job_that_a_limit_holds_does_not_block_a_strict_queue(kueue):
    jobs = [*many("u", 2, 0, 100, 1, "a", user="u"), job("v", 5, 10, 1, "a", user="v")]
    run = kueue(jobs, keys={"queueing_strategy": "StrictFIFO"}, limits={"jobs_per_user": 1})
    assert starts(run) == {"u0": 0, "u1": 100, "v": 5}


def test_a_parked_job_is_tried_again_when_it_stops_holding_out_for_one_rack(kueue):
    jobs = [job(f"j{n}", n, 10 if n in (1, 2) else HOUR, 8, "a") for n in range(4)]
    placement = {"name": "pack", "max_wait": "10m"}
    run = kueue([*jobs, job("wide", 20, 10, 16, "a")], "a:", nodes=4, racks=2, placement=placement)
    assert row(run, "wide").start == 620


def test_a_job_waits_out_announced_maintenance_and_lets_a_short_one_past(kueue, write):
    drains = write("drains.csv", "node,start,duration\n0,100,100\n")
    jobs = [job("long", 0, 500, 8, "a", time_limit=500), job("short", 1, 9, 8, "a", time_limit=9)]
    run = kueue(jobs, nodes=1, assume={"maintenance": drains, "maintenance_announced": True})
    assert starts(run) == {"long": 200, "short": 1}


# Preemption.


def test_an_owner_reclaims_in_one_cycle_and_starts_in_the_next(kueue):
    jobs = [*many("a", 2, 0, 1000, 8, "a"), job("owner", 100, 50, 8, "b")]
    assert row(kueue(jobs), "owner").start == 1000
    run = kueue(jobs, keys=RECLAIM)
    assert attempts_of(run, "a1")[["start", "end"]].to_numpy().tolist() == [[1, 100], [151, 1052]]
    assert causes(run, "owner") == {"policy": 1}


def test_quota_without_a_placement_evicts_only_what_clears_a_node(kueue):
    jobs = [job("x", 0, 999, 5, "a"), job("y", 1, 999, 6, "a"), job("z", 2, 999, 3, "a")]
    run = kueue([*jobs, job("owner", 100, 50, 8, "b")], "a: {quota: 0}\nb: {quota: 32}", RECLAIM)
    assert victims(run) == ["y"]
    assert row(run, "owner").start == 101


def test_a_preemptor_keeps_the_node_that_it_cleared(kueue):
    """`early` is ahead of it in the next cycle, and there is quota for both."""
    jobs = [job("low", 0, 999, 8, "a"), job("early", 5, 999, 1, "b", priority=9)]
    jobs.append(job("high", 10, 50, 8, "a", priority=1))
    run = kueue(jobs, keys={"within_cluster_queue": "LowerPriority"}, nodes=1)
    assert starts(run) == {"low": 0, "high": 11, "early": 61}


def test_weight_0_gives_way_to_any_other_borrower(kueue):
    tree = "a: {weight: 0}\nb: {weight: 1}\nlender: {quota: 16}"
    run = kueue([*many("a", 4, 0, 999, 4, "a"), *many("b", 4, 50, 999, 4, "b")], tree, FAIR)
    assert gpus_at(run, 100) == {"b": 16}


def test_fair_sharing_splits_what_is_borrowed_by_weight(kueue):
    tree = "a: {weight: 3}\nb: {weight: 1}\nlender: {quota: 16}"
    run = kueue([*many("b", 16, 0, 999, 1, "b"), *many("a", 16, 50, 999, 1, "a")], tree, FAIR)
    assert gpus_at(run, 200) == {"a": 12, "b": 4}


def test_victims_that_win_their_gpus_back_are_not_evicted_in_a_loop(kueue):
    """`small` returns within quota, ahead of `greedy`; `large` follows, so `a` borrows again."""
    jobs = [job("small", 0, HOUR, 1, "a", eligible=5), job("large", 1, HOUR, 7, "a")]
    jobs.append(job("greedy", 100, 10, 8, "b", priority=1))
    keys = CLASSICAL | {"queueing_strategy": "StrictFIFO"}
    run = kueue(jobs, "a: {quota: 4}\nb: {quota: 4}", keys, nodes=1, size=16)
    assert victims(run) == ["large", "small"]
    assert (run.jobs.state == "finished").all()


def test_a_queue_stops_evicting_those_who_win_the_next_tournament(kueue):
    """The search passes its test with `own` taken out, and then spares `own`."""
    jobs = [job("own", 0, HOUR, 4, "a"), job("other", 1, HOUR, 8, "b")]
    jobs += many("big", 5, 100, 10, 8, "a", priority=1)
    run = kueue(jobs, "a: {weight: 1.2}\nb: {weight: 1}\nlender: {quota: 12}", FAIR, 1, size=16)
    assert victims(run) == ["other", "other"]
    # Once `own` has ended, `a` has the lower share, and its second eviction stands.
    assert attempts_of(run, "other")[["start", "end"]].to_numpy()[:2].tolist() == [
        [1, 100],
        [101, HOUR],
    ]
    assert starts(run)["big0"] == HOUR + 1


def test_waits_are_put_down_to_quota_budget_or_capacity(kueue):
    jobs = [job("a", 0, 100, 8, "a"), job("b", 0, 100, 8, "b"), job("more", 10, 10, 8, "a")]
    assert causes(kueue(jobs), "more") == {"capacity": 90}
    assert causes(kueue(jobs, keys=RECLAIM), "more") == {"budget": 90}
    assert causes(kueue(jobs, nodes=3), "more") == {"policy": 90}


# Keys.


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("policy.reclaim_within_cohort=any", "Did you mean Any?"),
        ("policy.reclaimWithinCohort=Any", "Did you mean policy.reclaim_within_cohort?"),
        ("policy.borrow_within_cohort=LowerPriority", "needs policy.reclaim_within_cohort"),
        ("policy.max_priority_threshold=high", "is not a number"),
        ("policy.fair_sharing=3", "must be true or false"),
        ("policy.preemption_strategies=[]", "or both in that order"),
        ("policy.manifests=absent.yaml", "absent.yaml: No such file"),
    ],
)
def test_a_bad_key_is_named(schedsim, setting, message):
    printed = schedsim("run", EXAMPLE, "policy=kueue", setting)
    assert printed.status == 2
    assert message in " ".join(printed.err.split())


# Random traces.


@pytest.mark.slow
@pytest.mark.parametrize("keys", [CLASSICAL, FAIR], ids=["classical", "fair"])
def test_it_conforms(keys):
    check_policy({"name": "kueue"} | keys, traces=2)


def test_an_independent_audit_accepts_the_run_folder(tmp_path):
    audit, policy = outside_data("../checks/audit.py"), {"name": "kueue"} | FAIR
    run = replay(EXAMPLE, policy, 4, assume="default", out=tmp_path / "run", report=False)
    assert victims(run)
    assert python(audit, tmp_path / "run", cwd=tmp_path) == "every rule holds\n"


NESTED = """
p: {quota: 14, lending_limit: 10, children: {a: {quota: 4, weight: 2}, b: {quota: 6}}}
q: {weight: 2, children: {c: {quota: 8, lending_limit: 5}, d: {borrowing_limit: 9}}}
e: {quota: 10}
"""


def busy_day(seed):
    rng = random.Random(seed)
    return [
        job(f"j{n}", 20 * rng.randrange(90), rng.randrange(1, 900), rng.choice([1, 1, 2, 3, 4, 8]))
        | {"account": rng.choice("aabcde"), "priority": rng.randrange(3)}
        for n in range(120)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, CLASSICAL, FAIR], ids=["default", "classical", "fair"])
def test_skipping_cycles_and_ruling_out_candidates_change_no_schedule(kueue, monkeypatch, keys):
    monkeypatch.setattr(scheduler, "PATIENCE", 10**6)
    quick = kueue(busy_day(1), NESTED, keys, nodes=4)
    assert bool(victims(quick)) == bool(keys)

    def every_borrower(self, highest, change):
        for side in self._claim.request.queue.path:
            self._add_siblings(side, 0, highest)

    monkeypatch.setattr(scheduler.Scheduler, "_next_heads", lambda self, patient: self._heads())
    monkeypatch.setattr(candidates.Candidates, "_add_by_quota", every_borrower)
    monkeypatch.setattr(candidates.Candidates, "_add_by_share", every_borrower)
    assert kueue(busy_day(1), NESTED, keys, nodes=4).attempts.equals(quick.attempts)
