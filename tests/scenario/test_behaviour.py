"""Interactive jobs, users who game the rules, and users who react to their waits."""

import warnings

import pytest

import sim
from sim.analysis import groups, timeline
from sim.analysis.run_data import RunData
from sim.config.scenario_file import read_scenario
from tests.support import DAY, HOUR, attempts_of, gpus_at, job, many, replay, row, starts, warned

SESSION = [job("shell", 0, 1000, 8, kind="interactive"), job("high", 600, 100, 8, priority=1)]
FRAGILE = {"busy": 0.25, "restorable": False}


def submits(run):
    return dict(zip(run.jobs.job_id, run.jobs.submit, strict=True))


def test_an_interactive_job_mostly_idles():
    metrics = replay(SESSION[:1], assume={"interactive": FRAGILE}).metrics
    assert [metrics[name] for name in ("utilization", "goodput", "idle_holding_share")] == [
        1,
        0.25,
        0.75,
    ]


@pytest.mark.parametrize(("restorable", "end", "lost_s"), [(False, 1700, 600), (True, 1100, 0)])
def test_it_loses_its_state_unless_it_is_restorable(restorable, end, lost_s):
    assume = {"interactive": {"restorable": restorable}, "checkpoint_interval": "250s"}
    run = replay(SESSION, "priority", assume=assume)
    assert row(run, "shell").end == end
    assert run.metrics["interactive_lost_gpu_hours"] == pytest.approx(8 * lost_s / HOUR)
    assert run.metrics["interactive_interrupted_share"] == 1
    assert run.metrics["interactive_wait_mean_s"] == 100


def test_interactive_work_that_moves_to_cpus_is_counted():
    assume = {"interactive": {"share": 0.5, "on_cpu": 0.4}}
    metrics = replay(many("j", 5000, 0, 1, 1), size=5000, assume=assume).metrics
    assert metrics["jobs_read"] == 5000
    assert metrics["jobs_skipped"] == pytest.approx(1000, rel=0.1)
    assert metrics["interactive_jobs"] == pytest.approx(1500, rel=0.1)


# Gaming. With two users and a share of a half, exactly one of them plays.


def gamer(tactic, **more):
    jobs = [job(user, 0, 1, 1, user=user) for user in "uv"]
    table = replay(jobs, assume={"gaming": {tactic: 0.5, **more}}).gaming
    (player,), (other,) = table.user[table.tactics == tactic], table.user[table.tactics == ""]
    return player, other


@pytest.mark.parametrize(("policy", "gain", "resistance"), [("priority", 990, 0), ("fifo", 0, 1)])
def test_inflation_pays_under_priority_and_not_under_fifo(policy, gain, resistance):
    player, other = gamer("inflate")
    jobs = [
        job("honest", 0, 1000, 8, user=other, priority=1),
        job("inflated", 10, 100, 8, user=player, priority=0),
        job("top", 5000, 1, 1, user=other, priority=2),
    ]
    metrics = replay(jobs, policy, assume={"gaming": {"inflate": 0.5}}).metrics
    assert (metrics["gaming_gain_s"], metrics["gaming_resistance"]) == (gain, resistance)
    assert metrics["gaming_cost_s"] == (50 if gain else 0)


def test_inflation_can_spread_over_time():
    jobs = [job(f"{day} {n}", day * DAY, 1, 1, user=f"u{n}") for day in range(3) for n in range(10)]
    table = replay(jobs, assume={"gaming": {"inflate": 0.2, "inflate_final": 1}}).gaming
    assert (table.tactics != "").groupby(table.job_id.str[0]).sum().tolist() == [2, 6, 10]


def test_asking_for_the_longest_protection():
    player, other = gamer("protect")
    jobs = [job("a", 0, DAY, 1, user=player), job("b", 0, DAY, 1, user=other)]
    run = replay(jobs, "fair_share", assume={"gaming": {"protect": 0.5}, "min_runtime": "1h"})
    assert run.attempts.protected_until.tolist() == [8 * HOUR, HOUR]
    assert warned(
        replay(jobs, assume={"gaming": {"protect": 1}, "min_runtime": "cap"}), "does nothing"
    )


def test_a_split_job_renews_its_protection_and_is_measured_as_one_job():
    assume = {
        "gaming": {"split": 1, "split_length": "1h"},
        "min_runtime": "cap",
        "restart_cost": "10m",
    }
    run = replay([job("a", 0, 2 * HOUR, 8, user="u")], {"max_protection": "1h"}, assume=assume)
    assert submits(run) == {"a": 0, "a#2": HOUR, "a#3": 2 * HOUR}
    assert run.attempts.protected_until.tolist() == [HOUR, 2 * HOUR, 3 * HOUR]
    assert run.jobs.duration.tolist() == [3600, 3000, 600]
    counts = [run.metrics[f"jobs_{what}"] for what in ("read", "generated", "measured")]
    assert counts == [1, 2, 1]
    assert run.metrics["gaming_gain_s"] == -1200  # two restarts, and nobody to fend off


def test_the_waits_of_later_parts_count():
    jobs = [job("a", 0, 200, 8, user="u"), job("b", 50, 30, 8, user="u")]
    run = replay(jobs, assume={"gaming": {"split": 1, "split_length": "100s"}})
    assert run.metrics["wait_mean_s"] == (30 + 50) / 2


def test_a_squatter_has_gpus_ready_and_others_pay():
    player, other = gamer("squat")
    jobs = [
        job("first", 0, 10, 1, user=player),
        job("batch", 100, 1000, 8, user=other),
        job("debug", 500, 100, 1, user=player, kind="interactive"),
    ]
    run = replay(jobs, assume={"gaming": {"squat": 0.5}})
    assert attempts_of(run, f"squat:{player}").loc[0, ["start", "end"]].tolist() == [0, 600]
    assert run.guests[["job_id", "start", "end"]].to_numpy().tolist() == [["debug", 500, 600]]
    delays = run.gaming.set_index("job_id")[["delay", "honest_delay"]]
    assert delays.T.to_dict("list") == {"first": [0, 0], "batch": [500, 0], "debug": [0, 600]}
    counts = [run.metrics[f"jobs_{what}"] for what in ("read", "generated", "skipped", "measured")]
    assert counts == [3, 1, 1, 3]
    assert run.metrics["idle_holding_share"] > 0.09


def test_a_guest_waits_while_its_host_is_preempted():
    player, other = gamer("squat")
    jobs = [
        job("debug", 0, 1000, 1, user=player, kind="interactive"),
        job("high", 400, 300, 8, user=other, priority=1),
    ]
    run = replay(jobs, "priority", assume={"gaming": {"squat": 0.5}})
    assert run.guests[["start", "end", "interruptions"]].to_numpy().tolist() == [[0, 1300, 1]]
    assert run.metrics["interactive_wait_mean_s"] == 300


# Feedback.

HISTORY = [
    job("other", 0, 500, 8, user="v", start=0),
    job("a", 10, 100, 8, user="u", start=500),
    job("b", 20, 100, 8, user="u", start=600),
    job("c", 730, 100, 8, user="u", start=730),
]


@pytest.mark.parametrize(("nodes", "third"), [(1, 730), (3, 150)])
def test_in_a_closed_loop_users_think_as_long_as_they_did(nodes, third):
    run = replay(HISTORY, nodes=nodes, assume={"closed_loop": True})
    assert submits(run) == {"other": 0, "a": 10, "b": 20, "c": third}
    assert warned(run, "Compare throughput")


def test_a_late_submission_queues_behind_those_that_really_came_first():
    jobs = [
        job("block", 0, 1000, 8, user="w"),
        job("a", 1, 10, 8, user="u"),
        job("follows", 20, 10, 8, user="u"),
        job("long", 30, 100, 8, user="v"),
        job("later", 40, 10, 8, user="x"),
    ]
    run = replay(jobs, assume={"closed_loop": True})
    assert (starts(run)["later"], starts(run)["follows"]) == (1110, 1120)


def test_a_rejected_job_holds_up_nobody_and_an_early_stop_loses_no_job():
    jobs = [
        job("huge", 0, 10, 99, user="u"),
        job("a", 20, 500, 8, user="u"),
        job("b", 600, 1, 1, user="u"),
    ]
    run = replay(jobs, assume={"closed_loop": True}, until="100s")
    assert run.jobs.state.tolist() == ["rejected", "unfinished", "unfinished"]
    assert (starts(run)["a"], row(run, "b").wait, run.metrics["jobs_measured"]) == (10, 0, 1)


@pytest.mark.parametrize("count", [300, 1200])
def test_a_standing_backlog_has_a_steady_wait_however_long_the_trace(count):
    """By Little's law, 2.5 times the capacity in the system waits 1.5 run times."""
    jobs = [job(f"j{n}", n, 1000, 1, user=f"u{n % 5}") for n in range(count)]
    run = replay(jobs, assume={"backlog": 2.5})
    assert run.metrics["demand_mean"] == run.metrics["demand_peak"] == 2.5
    assert run.jobs.wait[20:].mean() == pytest.approx(1500, rel=0.01)  # after the first fill
    assert run.metrics["throughput_jobs_per_day"] == pytest.approx(8 * DAY / 1000, rel=0.01)


def test_a_starved_user_does_not_come_to_fill_the_backlog():
    jobs = [job(f"j{n}", n, 1000, 1, f"t{n % 4}", priority=int(n % 4 > 0)) for n in range(800)]
    run = replay(jobs, "priority", assume={"backlog": 3})
    starved = RunData(run).wanted.query("account == 't0'")
    assert timeline.gpus_held(starved).at([30_000])[0] == 13
    assert "t0" not in gpus_at(run, 30_000)


def test_a_quiet_team_bursts_above_its_share_unless_partitions_stop_it(write):
    accounts = write("tree.yaml", "a: {quota: 8}\nb: {quota: 8}\n")
    jobs = [
        job("b", 0, 1, 1, "b"),
        *many("a", 2, 8 * DAY, DAY, 8, "a"),
        job("end", 9 * DAY, 1, 1, "b"),
    ]
    shared, split = (
        replay(jobs, name, 2, accounts=accounts).metrics for name in ("fair_share", "partition")
    )
    assert (shared["burst_hours"], shared["burst_multiple"], shared["burst_served"]) == (24, 2, 1)
    assert (split["burst_multiple"], split["burst_served"]) == (1, 0.5)


@pytest.mark.parametrize(
    ("assume", "words"),
    [
        ({"gaming": {"inflate": 0.5}}, "needs users"),
        ({"gaming": {"inflate": 0.5, "inflate_final": 0.2}}, "inflate_final=0.2 is out of range"),
        ({"gaming": {"squatt": 1}}, "Did you mean assume.gaming.squat"),
        ({"backlog": 2, "closed_loop": True}, "Choose one"),
        ({"outages": {"evict_after": "1h"}}, "must be longer than assume.outages.patience"),
        ({"outages": {"repair": 5}}, "has no unit"),
        ({"checkpoint_save": "1m"}, "needs an assume.checkpoint_interval"),
        ({"interactive": {"share": 1, "on_cpu": 1}}, "leaves no job"),
    ],
)
def test_bad_keys(assume, words):
    with pytest.raises(sim.InputError, match=words):
        replay([job("a", 0, 1, 1)], assume=assume)


def test_the_two_regimes_differ_only_in_policy_and_habits():
    old, new = (read_scenario(name).keys for name in ("ai2_old", "ai2_new"))
    differing = {key for key in old | new if old.get(key) != new.get(key)}
    assert {key.removeprefix("assume.").split(".")[0] for key in differing} == {"policy", "gaming"}


@pytest.mark.slow
def test_bounded_protection_bounds_the_drains_of_an_overloaded_lab():
    with warnings.catch_warnings(action="ignore"):
        old, new = sim.compare(
            {"name": "lab_32", "span": "3w"},
            scenario=["ai2_old", "ai2_new"],
            assume={"outages": {"drains_per_node_day": 0.3}},
            replicates=1,
        ).itertuples()
    assert new.drain_max_s <= 8 * HOUR < old.drain_max_s
    assert 2 < old.demand_mean < 3
    assert 2 < new.demand_mean < 3


def test_a_groups_goodput_leaves_out_idle_holding():
    rows = [job("shell", 0, 10 * HOUR, 1, kind="interactive"), job("last", 10 * HOUR, 0, 1)]
    table = groups.summarise(replay(rows, "fifo", assume={"interactive": {"busy": 0.2}}))
    assert table.set_index("group").goodput_gpu_hours["interactive"] == pytest.approx(2)


def test_guests_that_waited_for_their_host_take_turns():
    rows = [job("big", 0, 10 * HOUR, 8, user="v")]
    rows += [
        job(f"i{n}", (1 + 2 * n) * HOUR, HOUR, 1, user="u", kind="interactive") for n in range(3)
    ]
    rows += [job("last", 20 * HOUR, 1, 1, user="v")]
    run = replay(rows, "fifo", 1, 8, assume={"gaming": {"squat": 1}})
    assert list(run.guests.start) == [10 * HOUR, 11 * HOUR, 12 * HOUR]
    assert list(run.guests.end - run.guests.start) == [HOUR] * 3


def test_the_guests_of_a_rejected_idle_job_are_counted_and_not_measured():
    rows = [job("shell", 0, HOUR, 1, user="u", kind="interactive"), job("b", 9, 9, 1, user="u")]
    run = replay(rows, "fifo", assume={"gaming": {"squat": 1, "squat_gpus": 640}})
    assert (run.metrics["jobs_measured"], run.metrics["wait_max_s"]) == (1, 0)
    assert warned(run, "would have held 1 job")


@pytest.mark.parametrize(
    ("assume", "warning"),
    [
        ({"gaming": {"inflate": 0.05}}, "too small a share: 0 of 1 users"),
        ({"interactive": {"share": 0.5}}, "every job has a kind"),
        ({"restart_cost": "1m", "interactive": {"restorable": True}}, "does not hold for 1 job"),
    ],
)
def test_an_assumption_that_does_nothing_says_so(assume, warning):
    rows = [job("shell", 0, HOUR, 1, user="u", kind="interactive", resumable=False)]
    assert warned(replay(rows, "fifo", assume=assume), warning)


def test_a_closed_loop_is_not_measured_over_its_slowest_users_tail():
    rows = [job("other", 0, 1000, 8, user="v")]
    rows += [job(f"own{n}", n * 100, 10, 1, user="u") for n in range(5)]
    run = replay(rows, "fifo", 1, 8, assume={"closed_loop": True})
    assert run.jobs.submit.max() == 1400
    assert run.metrics["utilization"] == 1
