"""Slurm's rules, on cases whose answers are evident."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from sim.policies import FairTree
from tests.direct import replay
from tests.strategies import traces
from tests.support import DAY, HOUR, MIN, attempts_of, causes, job, many, starts, victims, warned

QOS = {"high": {"priority": 100, "preempt": ["low"]}, "low": {}, "other": {"priority": 50}}
PREEMPT = {"preempt_type": "qos", "qos": QOS}


@pytest.fixture
def slurm(write):
    def slurm(jobs, tree="a: 1\nb: 1", nodes=1, more=None, **keys):
        policy = {"name": "fair_tree"} | keys
        return replay(jobs, policy, nodes, accounts=write("tree.yaml", tree), **more or {})

    return slurm


def first_of(run, *names):
    return min(names, key=starts(run).get)


def assumed(run):
    return " ".join(one["text"] for one in run.info["assumptions"])


# Usage and priority.


def rivals(at):
    """Two jobs that wait behind a third, and of which `a` came first."""
    return [job("wall", at, 10, 8, "a"), job("a", at + 1, 10, 8, "a"), job("b", at + 2, 10, 8, "b")]


def test_ranks_move_only_at_ticks(slurm):
    past = [job("past", 0, 100, 8, "a")]
    assert first_of(slurm(past + rivals(200)), "a", "b") == "a"
    assert first_of(slurm(past + rivals(300)), "a", "b") == "b"
    assert first_of(slurm(past + rivals(300), priority_type="basic"), "a", "b") == "a"


def test_a_job_between_two_ticks_is_free_unless_limits_are_enforced(slurm):
    jobs = [job("past", 0, 100, 8, "a"), *rivals(300)]
    assert first_of(slurm(jobs, enforce_limits=False), "a", "b") == "a"


@pytest.mark.parametrize(("half_life", "first"), [("0s", "b"), ("25h", "b"), ("23h", "a")])
def test_usage_halves_in_a_half_life(slurm, half_life, first):
    """`a` used twice as much as `b`, a day earlier."""
    past = [job("old", 0, HOUR, 8, "a"), job("new", DAY, HOUR, 4, "b")]
    run = slurm(past + rivals(2 * DAY), priority_decay_half_life=half_life)
    assert first_of(run, "a", "b") == first


def test_backlogged_accounts_get_their_shares(slurm):
    jobs = [*many("a", 80, 0, HOUR, 4, "a"), *many("b", 80, 0, HOUR, 4, "b")]
    done = slurm(jobs, "a: 3\nb: 1").jobs.query("start < 40 * 3600")
    assert done.account.value_counts().to_dict() == pytest.approx({"a": 60, "b": 20}, abs=1)


def test_an_idle_user_of_a_busy_account_follows_a_busy_user_of_a_quiet_one(slurm):
    past = [job("x", 0, HOUR, 6, "a", user="x"), job("z", 0, HOUR, 2, "b", user="z")]
    jobs = [*past, job("a", 1, 10, 8, "a", user="y"), job("b", 2, 10, 8, "b", user="z")]
    assert first_of(slurm(jobs), "a", "b") == "b"


@pytest.mark.parametrize(
    ("keys", "first"),
    [
        ({}, "old"),
        ({"priority_weight_job_size": 100}, "large"),
        ({"priority_weight_job_size": 100, "priority_favor_small": True}, "small"),
        ({"priority_weight_tres": 100}, "large"),
        ({"priority_weight_qos": 100, "qos": QOS}, "urgent"),
        ({"priority_weight_qos": 100, "qos": QOS, "priority_weight_age": 10**6}, "old"),
        ({"partitions": {"fast": {"priority_tier": 2}}, "priority_weight_tres": 100}, "small"),
    ],
)
def test_each_factor_orders_the_queue(slurm, keys, first):
    jobs = [
        job("wall", 0, HOUR, 8, "a"),
        job("old", 1, 10, 6, "a"),
        job("large", 1000, 10, 8, "a"),
        job("small", 1001, 10, 5, "a", partition="fast"),
        job("urgent", 1002, 10, 6, "a", qos="high"),
    ]
    assert first_of(slurm(jobs, **keys), "old", "large", "small", "urgent") == first


# The two schedulers.

BEHIND_A_HEAD = [
    job("running", 0, HOUR, 6, "a"),
    job("head", 1, 10, 4, "a"),
    job("long", 2, 2 * HOUR, 2, "a"),
    job("short", 3, MIN, 2, "a"),
]


def test_backfill_runs_on_a_timer_and_reserves_whole_nodes(slurm):
    run = slurm(BEHIND_A_HEAD)
    assert starts(run) == {"running": 0, "head": HOUR, "long": HOUR, "short": 30}
    assert causes(run, "short") == {"policy": 27}


@pytest.mark.parametrize(
    ("keys", "name", "start"),
    [
        ({"scheduler_type": "sched/builtin"}, "short", HOUR),
        ({"bf_interval": "7s"}, "short", 7),
        ({"bf_max_job_test": 2}, "short", HOUR),
        ({"bf_max_job_user": 2}, "short", HOUR),
        ({"bf_window": "30m"}, "long", 30),
    ],
)
def test_backfill_keys(slurm, keys, name, start):
    assert starts(slurm(BEHIND_A_HEAD, **keys))[name] == start


def test_the_expected_start_is_the_last_end_in_a_batch(slurm):
    """`head` fits at 3,000 s. The batch runs to 630 + 3,840 s, so it is expected at 4,000 s."""
    jobs = [job(f"r{end}", 0, end, 2, "a") for end in (600, 3000, 4000)]
    jobs += [job("head", 1, 10, 6, "a"), job("filler", 2, 3500, 2, "a")]
    assert starts(slurm(jobs))["filler"] == 30
    assert starts(slurm(jobs, bf_window_linear="60s"))["filler"] > 3000


@pytest.mark.parametrize(
    ("other_s", "qos", "start"), [(590, "other", 3000), (610, "other", 30), (610, "low", 3000)]
)
def test_a_batch_runs_on_past_a_job_of_another_partition(slurm, write, other_s, qos, start):
    """If `other` ends the first batch and is no victim, `head` is expected at 4,000 s, not 600."""
    lines = ["NodeName=n[1-2] Gres=gpu:8", "PartitionName=a Nodes=n1", "PartitionName=b Nodes=n2"]
    cluster = {"file": write("nodes.conf", "\n".join(lines))}
    on_n1 = {"qos": "high", "partition": "a"}
    jobs = [job("first", 0, 600, 4, "a", **on_n1), job("last", 0, 4000, 2, "a", **on_n1)]
    jobs += [job("other", 0, other_s, 8, "a", qos=qos, partition="b")]
    jobs += [job("head", 1, 2400, 6, "a", **on_n1), job("filler", 2, 3500, 2, "a", **on_n1)]
    run = slurm(jobs, nodes=None, more={"size": None, "cluster": cluster}, **PREEMPT)
    assert starts(run)["filler"] == start


@pytest.mark.parametrize(("length", "start"), [(569, 30), (570, 610)])
def test_a_limit_must_end_before_the_reservation_begins(slurm, length, start):
    jobs = [job("running", 0, 600, 6, "a"), job("head", 1, 10, 8, "a")]
    assert starts(slurm([*jobs, job("filler", 2, length, 2, "a")]))["filler"] == start


@pytest.mark.parametrize(("origin", "start"), [("12:00:00", 30), ("12:00:25", 660)])
def test_batches_of_ends_follow_the_wall_clock(slurm, origin, start):
    """The first batch ends at 660 s, with the second job in it; or at 635 s, without."""
    jobs = [job("first", 0, 600, 5, "a"), job("second", 0, 650, 1, "a")]
    jobs += [job("head", 1, 60, 7, "a"), job("filler", 2, 600, 2, "a")]
    zero = pd.Timestamp(f"2026-03-01 {origin}")
    dated = [one | {"submit": zero + pd.Timedelta(seconds=one["submit"])} for one in jobs]
    assert starts(slurm(dated, bf_resolution="1s"))["filler"] == start


def test_a_job_that_needs_a_node_under_repair_blocks_nobody(slurm, write):
    jobs = [job("first", 0, 10, 1, "a"), job("wide", 200, 10, 16, "a"), job("b", 201, DAY, 8, "a")]
    assume = {"maintenance": write("down.csv", "node,start,duration\n1,100,900\n")}
    run = slurm(jobs, nodes=2, more={"assume": assume}, scheduler_type="builtin")
    assert starts(run)["b"] == 201


# Preemption.


def test_only_the_qos_list_gives_a_right_to_preempt(slurm):
    low = job("low", 0, HOUR, 8, "a", qos="low")
    assert victims(slurm([low, job("b", 600, 10, 8, "b", qos="other")], **PREEMPT)) == []
    assert victims(slurm([low, job("b", 600, 10, 8, "b", qos="high")], qos=QOS)) == []
    run = slurm([low, job("b", 600, 10, 8, "b", qos="high")], **PREEMPT)
    assert attempts_of(run, "low").start.tolist() == [0, 600 + 121]


def test_the_exempt_time_of_a_qos_wins_over_the_global_one(slurm):
    jobs = [job("low", 0, HOUR, 8, "a", qos="low"), job("high", 1, 10, 8, "b", qos="high")]
    keys = PREEMPT | {"preempt_exempt_time": "10m"}
    run = slurm(jobs, **keys)
    assert causes(run, "high") == {"protection": 599}
    own = keys | {"qos": QOS | {"low": {"preempt_exempt_time": "20m"}}}
    assert starts(slurm(jobs, **own))["high"] == 20 * MIN


@pytest.mark.parametrize(("youngest_first", "victim"), [(False, "old"), (True, "young")])
def test_priorities_stand_in_for_qos(slurm, youngest_first, victim):
    jobs = [job("old", 0, HOUR, 4, "a"), job("young", 1, HOUR, 4, "a")]
    jobs = [one | {"priority": 0} for one in jobs] + [job("b", 9, 10, 4, "b", priority=1)]
    run = slurm(jobs, preempt_type="qos", youngest_first=youngest_first)
    assert victims(run) == [victim]
    assert "priority stands in" in assumed(run)


@pytest.mark.slow
@settings(max_examples=12)
@given(rows=traces(shortest=0), closed_loop=st.booleans(), exempt=st.sampled_from(["0s", "7m"]))
def test_preemption_keeps_the_rules_through_outages_and_grace(rows, closed_loop, exempt):
    outages = {"failures_per_node_day": 4, "drains_per_node_day": 6, "repair": "10m"}
    assume = {"name": "default", "grace": "1m", "outages": outages, "closed_loop": closed_loop}
    policy = {"name": "fair_tree", "preempt_type": "qos", "preempt_exempt_time": exempt}
    run = replay(rows, policy | {"priority_weight_age": 10**6}, 4, 4, assume=assume)
    assert set(run.jobs.state) <= {"finished", "abandoned"}
    priority = {one["job_id"]: one["priority"] for one in rows}
    for one in run.attempts.query("outcome == 'preempted'").itertuples():
        assert priority[one.preempted_by] > priority[one.job_id]


# A site's files.

CONF = """ClusterName=lab
PriorityDecayHalfLife=14-0
PriorityWeightFairshare=1000
PriorityFlags=FAIR_TREE,SMALL_RELATIVE_TO_TIME,INCR_ONLY
SchedulerParameters=bf_continue,bf_interval=7,bf_window=120,bf_min_age_reserve=60
PartitionName=gpu Nodes=ALL Default=YES OverSubscribe=FORCE
"""


def test_slurm_conf_gives_the_settings_and_a_key_wins(slurm, write):
    conf = write("slurm.conf", CONF)
    assert FairTree(slurm_conf=conf).memory_s == 14 * DAY
    assert starts(slurm(BEHIND_A_HEAD, slurm_conf=conf))["short"] == 7
    assert starts(slurm(BEHIND_A_HEAD, slurm_conf=conf, bf_interval="9s"))["short"] == 9


def test_what_slurm_conf_sets_and_is_not_modelled_is_listed(slurm, write):
    run = slurm(BEHIND_A_HEAD, slurm_conf=write("slurm.conf", CONF))
    for setting in ("PriorityFlags=INCR_ONLY", "SchedulerParameters=bf_min_age_reserve=60"):
        assert warned(run, f"{setting} (4 jobs)")
    assert "Usage is billed by GPU" in assumed(run)


def test_qos_come_from_sacctmgr(slurm, write):
    table = write("qos.txt", "Name|Priority|Preempt|MaxWall\nlow|1||\nhigh|9|low|01:00:00\n")
    jobs = [job("low", 0, HOUR, 8, "a", qos="low"), job("high", 9, 10, 8, "b", qos="high")]
    run = slurm([*jobs, job("odd", 9, 1, 1, "b", qos="odd")], qos_file=table, preempt_type="qos")
    assert victims(run) == ["low"]
    assert "preempt nobody: odd" in assumed(run)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"bf_interval": 30}, "policy.bf_interval"),
        ({"preempt_type": "quos"}, "qos"),
        ({"qos": {"a": {"preempt": "b"}, "b": {"preempt": "a"}}}, "no loop"),
        ({"qos": {"a": {"priorty": 1}}}, "priority"),
        ({"slurm_conf": "ClusterName=x\nPriorityMaxAge=soon"}, "line 2: PriorityMaxAge"),
        ({"slurm_conf": "Name=gpu File=/dev/nvidia0"}, "Is it slurm.conf"),
        ({"qos_file": "a,b\n1,2"}, "sacctmgr -P show qos"),
    ],
)
def test_bad_settings_are_named(write, keys, words):
    files = {key: write(key, keys[key]) for key in keys.keys() & {"slurm_conf", "qos_file"}}
    with pytest.raises(sim.InputError, match=words):
        FairTree(**keys | files)
