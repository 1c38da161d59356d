import random

import pytest

import sim
from tests.direct import replay
from tests.support import (
    DAY,
    HOUR,
    MIN,
    attempts_of,
    causes,
    gpus_at,
    job,
    many,
    row,
    starts,
    victims,
    warned,
)


@pytest.fixture
def fair(write):
    """Replay under fair share; by default with the equal teams a and b."""

    def fair(jobs, tree="a: 1\nb: 1", nodes=1, assume=None, until=None, **keys):
        return replay(
            jobs, keys, nodes, accounts=write("tree.yaml", tree), assume=assume, until=until
        )

    return fair


class TestRequiredCases:
    def test_protection_ends_on_the_second(self, fair):
        jobs = [job("a", 0, DAY, 8, "a", min_runtime=DAY), job("b", 10 * MIN, HOUR, 8, "b")]
        run = fair(jobs, max_protection="1h")
        assert starts(run)["b"] == HOUR
        assert attempts_of(run, "b").start[0] == HOUR
        assert causes(run, "b")["protection"] == 50 * MIN

    @pytest.mark.parametrize("seed", [None, 1, 2])
    def test_equal_teams_at_one_instant_split_the_cluster(self, fair, seed):
        jobs = many("a", 100, 0, HOUR, 1, "a") + many("b", 100, 0, HOUR, 1, "b")
        if seed:
            random.Random(seed).shuffle(jobs)
        assert gpus_at(fair(jobs, nodes=2), 0) == {"a": 8, "b": 8}

    @pytest.mark.parametrize("usage", ["sliding", "decay", "tumbling"])
    def test_backlogged_teams_get_their_weights(self, fair, usage):
        jobs = many("a", 900, 0, 2 * HOUR, 2, "a") + many("b", 900, 0, 2 * HOUR, 2, "b")
        run = fair(jobs, "a: 3\nb: 1", 2, until="8d", window="1d", usage=usage)
        used = run.attempts.eval("end - start").groupby(run.attempts.job_id.str[0]).sum()
        assert used["a"] / used.sum() == pytest.approx(0.75, abs=0.02)

    def test_only_the_proportion_of_weights_matters(self, fair):
        rng = random.Random(0)
        jobs = [
            job(
                str(n),
                rng.randrange(DAY),
                rng.randrange(4 * HOUR),
                rng.choice([1, 4, 8]),
                rng.choice("ab"),
            )
            for n in range(60)
        ]
        small, large = (fair(jobs, f"a: {w}\nb: {w}", window="6h") for w in ("1", "1e7"))
        assert victims(small)
        assert small.attempts.equals(large.attempts)

    def test_all_zero_weights_are_refused(self, fair):
        with pytest.raises(sim.InputError, match="every weight at the top level is 0"):
            fair([job("a", 0, 1, 1, "a")], "a: 0\nb: 0")

    @staticmethod
    def four_nodes(protected_on):
        """Each node fills before the next, with 6 GPUs that may be protected and 2 that are not."""
        jobs = []
        for node in range(4):
            protection = 8 * HOUR if node in protected_on else 0
            jobs.append(job(f"six{node}", node, 4 * HOUR, 6, "a", min_runtime=protection))
            jobs.append(job(f"two{node}", node, 4 * HOUR, 2, "a", min_runtime=0))
        return [*jobs, job("big", 100, 60, 8, "b")]

    def test_scattered_reclaimable_gpus_preempt_nobody(self, fair):
        run = fair(self.four_nodes({0, 1, 2, 3}), nodes=4)
        assert victims(run) == []
        assert causes(run, "big") == {"fragmentation": 4 * HOUR - 100}

    def test_only_the_reclaimable_node_is_cleared(self, fair):
        run = fair(self.four_nodes({0, 1, 3}), nodes=4)
        assert victims(run) == ["six2", "two2"]
        assert starts(run)["big"] == 100

    def test_a_newcomer_gets_its_share_although_a_third_team_is_idle(self, fair):
        jobs = many("a", 24, 0, DAY, 1, "a", min_runtime=HOUR) + many(
            "b", 24, 60, DAY, 1, "b", min_runtime=HOUR
        )
        run = fair(jobs, "a: 1\nb: 1\nidle: 1", 3, until="2h")
        assert gpus_at(run, HOUR - 1) == {"a": 24}
        assert gpus_at(run, HOUR)["b"] >= 8

    def test_jobs_that_keep_evicting_each_other_are_reported(self, fair):
        jobs = [job("a", 0, 2 * DAY, 8, "a"), job("b", 0, 2 * DAY, 8, "b")]
        run = fair(jobs, assume={"checkpoint_interval": "1h"}, max_protection=0, window="6h")
        assert run.metrics["jobs_abandoned"] == 1
        assert warned(run, "kept evicting each other")


class TestRules:
    def test_a_job_over_budget_borrows_without_protection(self, fair):
        jobs = [job("spend", 0, HOUR, 8, "a"), job("next", HOUR, HOUR, 8, "a", min_runtime=HOUR)]
        stay = attempts_of(fair(jobs, window="2h"), "next").iloc[0]  # the ratio is exactly 1
        assert (stay.funded, stay.protected_until) == (False, HOUR)

    def test_usage_leaves_the_window(self, fair):
        jobs = [job("spend", 0, HOUR, 8, "a"), job("next", 2 * HOUR + 1, 9, 8, "a")]
        assert attempts_of(fair(jobs, window="2h"), "next").funded[0]

    def test_granted_protection_counts_as_usage(self, fair):
        run = fair(many("a", 8, 0, 10, 1, "a", min_runtime=2 * HOUR), window="2h")
        assert run.attempts.funded.tolist() == [True] * 4 + [False] * 4

    def test_unused_protection_is_given_back(self, fair):
        jobs = [job("short", 0, 10, 8, "a", min_runtime=8 * HOUR), job("next", 10, 9, 8, "a")]
        assert attempts_of(fair(jobs, window="2h"), "next").funded[0]

    def test_a_siblings_borrowing_costs_the_place_in_order_but_not_protection(self, fair):
        jobs = [
            job("hog", 0, 2 * HOUR, 8, "x", min_runtime=2 * HOUR),
            job("y", 1, 60, 8, "y", min_runtime=60),
            job("b", 2, 60, 8, "b", min_runtime=60),
        ]
        run = fair(jobs, "a: {children: {x: 1, y: 1}}\nb: 1", window="2h")
        assert starts(run) == {"hog": 0, "b": 2 * HOUR, "y": 2 * HOUR + 60}
        assert attempts_of(run, "y").protected_until[0] == 2 * HOUR + 120

    def test_a_weight_of_zero_only_borrows(self, fair):
        jobs = [job("free", 0, HOUR, 8, "b", min_runtime=HOUR), job("paid", 5, 10, 8, "a")]
        run = fair(jobs, "a: 1\nb: 0")
        assert not attempts_of(run, "free").funded.any()
        assert starts(run) == {"free": 0, "paid": 5}

    def test_users_of_one_account_preempt_each_other_on_its_budget(self, fair):
        run = fair([job("u", 0, HOUR, 8, "a", user="u"), job("v", 60, 9, 8, "a", user="v")])
        assert victims(run) == ["u"]

    def test_a_user_whom_the_tree_lists_has_a_budget_of_their_own(self, fair):
        jobs = [
            job("spend", 0, HOUR, 8, "a", user="u"),
            *(job(u, HOUR, 9, 1, "a", user=u) for u in "uv"),
        ]
        run = fair(jobs, "a: {children: {u: 1, v: 3}}", window="2h")
        assert [attempts_of(run, user).funded[0] for user in "uv"] == [False, True]
        assert row(run, "u").account == "a/u"

    @pytest.mark.parametrize(("margin", "preempted"), [(1.1, ["a"]), (1.25, [])])
    def test_the_victim_must_be_ahead_by_the_margin(self, fair, margin, preempted):
        jobs = [
            job("earlier", 0, 100, 8, "b"),
            job("a", 100, 130, 8, "a"),
            job("b", 220, 1, 8, "b"),
        ]
        assert victims(fair(jobs, margin=margin)) == preempted

    def test_victims_come_from_the_highest_ratio_and_then_lose_least(self, fair):
        jobs = [
            job("a-saved", 0, DAY, 2, "a"),
            job("a-unsaved", 1000, DAY, 2, "a"),
            job("b-new", 1790, DAY, 4, "b"),
            job("c", 1810, 9, 2, "c"),
        ]
        run = fair(jobs, "a: 1\nb: 1\nc: 1", assume={"checkpoint_interval": "30m"}, until="1811s")
        assert victims(run) == ["a-saved"]

    def test_within_a_leaf_priority_orders_but_never_preempts(self, fair):
        jobs = [
            job("on", 0, 50, 8, "a"),
            job("low", 1, 9, 8, "a"),
            job("high", 2, 9, 8, "a", priority=1),
        ]
        assert starts(fair(jobs)) == {"on": 0, "low": 59, "high": 50}


class TestVariants:
    @pytest.mark.parametrize(
        ("usage", "time", "funded"),
        [
            ("sliding", 4 * HOUR, False),  # three of the last four hours, against a budget of two
            ("tumbling", 4 * HOUR, True),  # a new window has begun
            ("sliding", 6 * HOUR + 1, True),
        ],
    )
    def test_tumbling_usage_resets(self, fair, usage, time, funded):
        jobs = [
            job("b", 0, 1, 1, "b"),
            job("spend", HOUR, 3 * HOUR, 8, "a"),
            job("next", time, 9, 8, "a"),
        ]
        assert attempts_of(fair(jobs, window="4h", usage=usage), "next").funded[0] == funded

    @pytest.mark.parametrize(("usage", "first"), [("sliding", "a"), ("decay", "b")])
    def test_decayed_usage_remembers_beyond_the_window(self, fair, usage, first):
        jobs = [
            job("spend", 0, HOUR, 8, "a"),
            job("a", 9 * HOUR, 9, 8, "a"),
            job("b", 9 * HOUR, 9, 8, "b"),
        ]
        assert starts(fair(jobs, window="2h", usage=usage))[first] == 9 * HOUR

    @pytest.mark.parametrize(
        ("cap", "start"), [(0, 600), ("8h", 8 * HOUR), ("unlimited", 20 * HOUR)]
    )
    def test_protection_from_none_to_unlimited(self, fair, cap, start):
        jobs = [job("a", 0, DAY, 8, "a", min_runtime=20 * HOUR), job("b", 600, 9, 8, "b")]
        assert starts(fair(jobs, max_protection=cap))["b"] == start

    @pytest.mark.parametrize(("protect", "start"), [("funded", 5), ("all", 600)])
    def test_protecting_borrowers_too(self, fair, protect, start):
        jobs = [job("borrow", 0, HOUR, 8, "b", min_runtime=600), job("a", 5, 9, 8, "a")]
        assert starts(fair(jobs, "a: 1\nb: 0", protect=protect))["a"] == start

    @pytest.mark.parametrize(
        ("charge", "funded"), [(1, False), (0.6, False), (0.4, True), (0, True)]
    )
    def test_a_lower_charge_for_borrowing_restores_the_budget_sooner(self, fair, charge, funded):
        jobs = [
            job("paid", 0, HOUR, 8, "a"),
            job("borrowed", HOUR, 2 * HOUR, 8, "a"),
            job("next", 3 * HOUR, 9, 8, "a"),
        ]
        assert (
            attempts_of(fair(jobs, window="2h", borrowed_charge=charge), "next").funded[0] == funded
        )

    def test_ordering_only_reorders_and_never_preempts(self, fair):
        jobs = [job("on", 0, HOUR, 8, "a"), job("a", 1, 9, 8, "a"), job("b", 2, 9, 8, "b")]
        assert starts(fair(jobs))["b"] == 2
        assert starts(fair(jobs, preempt=False)) == {"on": 0, "a": HOUR + 9, "b": HOUR}

    @pytest.mark.parametrize(("rebalance", "start"), [(False, 4 * HOUR), (True, 3 * HOUR)])
    def test_rebalancing_lets_one_borrower_preempt_another(self, fair, rebalance, start):
        jobs = [
            job("spend", 0, HOUR, 8, "b"),
            job("a", HOUR, 3 * HOUR, 8, "a"),
            job("b", 3 * HOUR, 9, 8, "b"),
        ]
        run = fair(jobs, "a: 1\nb: 1\nidle: 18", window="8h", rebalance_surplus=rebalance)
        assert starts(run)["b"] == start

    @pytest.mark.parametrize(
        ("model", "start"),
        [("cap", 8 * HOUR), ("45m", 45 * MIN), ("checkpoint", 22 * MIN), (0, 60)],
    )
    def test_models_of_the_minimum_runtime(self, fair, model, start):
        assume = {"min_runtime": model, "checkpoint_interval": "20m", "restart_cost": "2m"}
        assert (
            starts(fair([job("a", 0, DAY, 8, "a"), job("b", 60, 9, 8, "b")], assume=assume))["b"]
            == start
        )

    def test_a_non_preemptible_job_gets_the_cap_and_no_more(self, fair):
        run = fair([job("a", 0, DAY, 8, "a", preemptible=False), job("b", 60, 9, 8, "b")])
        assert starts(run)["b"] == 8 * HOUR

    def test_so_does_one_that_is_assumed_to_be(self, fair):
        run = fair(
            [job("a", 0, DAY, 8, "a"), job("b", 60, 9, 8, "b")], assume={"non_preemptible": 1}
        )
        assert starts(run)["b"] == 8 * HOUR

    @pytest.mark.parametrize(("own", "start"), [("30m", 30 * MIN), ("2d", 8 * HOUR)])
    def test_an_accounts_cap_lowers_protection_for_all_below_it(self, fair, own, start):
        jobs = [job("x", 0, DAY, 8, "x", min_runtime=DAY), job("b", 60, 9, 8, "b")]
        assert (
            starts(fair(jobs, f"a: {{max_protection: {own}, children: {{x: 1}}}}\nb: 1"))["b"]
            == start
        )

    @pytest.mark.parametrize("when", ["2024-03-05", "4d"])
    def test_weights_change_on_their_dates(self, fair, when):
        jobs = [
            one
            for team in "ab"
            for one in many(team, 900, "2024-03-01 00:00:00", 2 * HOUR, 1, team)
        ]
        run = fair(
            jobs, f"a: {{weight: 1, weight_changes: {{{when}: 3}}}}\nb: 1", until="8d", window="1d"
        )
        spells = run.attempts.assign(
            team=run.attempts.job_id.str[0], used=run.attempts.eval("end - start")
        )
        used = spells.groupby([spells.start // (2 * DAY), "team"]).used.sum().unstack()
        assert (used.a / used.sum(axis=1))[[1, 3]].tolist() == pytest.approx([0.5, 0.75], abs=0.02)
        assert run.accounts.query("account == 'a'")[["since", "share"]].to_numpy().tolist() == [
            [0, 0.5],
            [4 * DAY, 0.75],
        ]


SSHARE = """\
Account|User|RawShares|NormShares|RawUsage
root|||0.0|{usage}
 a||1|0.5|{usage}
  a|u|3|0.75|0
  a|v|1|0.25|0
 b||1|0.5|0
  b|w|1|1|0
"""


@pytest.mark.parametrize("usage", ["sliding", "decay"])
def test_usage_from_sshare_counts_until_it_has_faded(write, usage):
    """6,980,000 GPU-seconds is what Slurm shows for 8 GPUs held for ever: twice a's share."""
    accounts = write("shares.psv", SSHARE.format(usage=6_980_000))
    jobs = [job(f"day {day}", day * DAY, 1, 1, "a", user="u") for day in (0, 3, 4, 6, 8)]
    run = replay(jobs, {"usage": usage}, accounts=accounts)
    unfunded = 2 if usage == "sliding" else 4
    assert run.attempts.funded.tolist() == [False] * unfunded + [True] * (5 - unfunded)


def test_users_that_slurm_lists_keep_their_shares(write):
    jobs = [*many("u", 9, 0, 99, 1, "a", user="u"), *many("v", 9, 0, 99, 1, "a", user="v")]
    run = replay(jobs, "fair_share", accounts=write("shares.psv", SSHARE.format(usage=0)))
    assert run.jobs[run.jobs.start == 0].user.value_counts().to_dict() == {"u": 6, "v": 2}
