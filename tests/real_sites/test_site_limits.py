"""Limits from QOS, associations and partitions, and caps on time."""

import pytest

import sim
from tests.support import HOUR, causes, job, many, replay, row, starts, warned

NODES = "NodeName=n[1-2] CPUs=32 RealMemory=102400 Gres=gpu:h100:8\n"


@pytest.fixture
def under(write):
    """Replay jobs of ann in `lab` under each QOS's limits, written like `GrpJobs=1 Flags=x`."""

    def under(jobs, policy="easy", *, partition="", account="", top="", keys=None, **qos):
        limits = {
            name: dict(word.split("=", 1) for word in own.split()) for name, own in qos.items()
        }
        columns = sorted({"Priority"}.union(*limits.values()))
        rows = [[name, *(own.get(c, "") for c in columns)] for name, own in limits.items()]
        table = "\n".join(map("|".join, [["Name", *columns], *(rows or [["normal", "0"]])]))
        conf = f"{top}\n{NODES}PartitionName=p Nodes=ALL {partition}\nPartitionName=q Nodes=ALL\n"
        tree = f"Cluster - 'c'\nParent - 'root'\nAccount - 'lab':Fairshare=1{account}\n"
        return replay(
            [{"user": "ann", "partition": "p", **own, "account": "lab"} for own in jobs],
            policy,
            cluster={"file": write("slurm.conf", conf), "nodes": None, "gpus_per_node": None},
            site={"qos_file": write("qos.txt", table)},
            accounts={"file": write("tree.cfg", tree)},
            **keys or {},
        )

    return under


def pair(**more):
    return many("j", 2, 0, 600, 4, cpus=8, memory_gb=20, time_limit=600, **more)


@pytest.mark.parametrize("policy", ["fifo", "easy", "priority", "fair_share", "fair_tree", "kueue"])
def test_a_held_job_blocks_nobody_under_any_policy(under, policy):
    run = under([*pair(), job("other", 1, 10, 4, user="bo")], policy, normal="MaxTRESPU=gres/gpu=4")
    assert starts(run) == {"j0": 0, "j1": 600, "other": 1}
    assert causes(run, "j1") == {"policy": 600}


@pytest.mark.parametrize(
    "limit",
    [
        *("GrpJobs=1", "MaxJobsPU=1", "MaxJobsPA=1", "MaxTRESPA=gres/gpu=7"),
        *("GrpTRES=cpu=15", "GrpTRES=mem=39G", "GrpTRES=gres/gpu:h100=7", "GrpTRES=billing=15"),
    ],
)
def test_each_limit_holds_the_second_job_and_explain_names_it(under, limit):
    run = under(pair(gpu_type="h100"), normal=limit)
    assert starts(run) == {"j0": 0, "j1": 600}
    told = " ".join(str(sim.explain(run, "j1")).split())
    assert "QOS normal" in told
    assert limit.split("=", 1)[1] in told


def test_a_limit_on_nodes_counts_each_node_once(under):
    run = under([*pair(), job("third", 0, 10, 4)], normal="GrpTRES=node=2")
    assert starts(run) == {"j0": 0, "j1": 0, "third": 0}
    assert starts(under(many("j", 2, 0, 60, 8), normal="GrpTRES=node=1"))["j1"] == 60


def test_a_job_at_a_limit_on_nodes_may_take_the_node_of_its_victim(under):
    jobs = [job("whole", 0, HOUR, 8, priority=0), job("half", 1, HOUR, 4, priority=2)]
    jobs += [job("wide", 60, 60, 8, nodes=2, priority=1)]
    assert starts(under(jobs, "priority", normal="GrpTRES=node=2"))["wide"] == 60


def test_running_minutes_free_up_as_the_first_job_runs(under):
    """Each job asks for 40 GPU-minutes, so the second fits when the first has 20 left."""
    assert starts(under(pair(), normal="GrpTRESRunMins=gres/gpu=60"))["j1"] == 300


def test_spent_minutes_hold_later_jobs_for_ever_and_the_run_says_so(under):
    jobs = [job("a", 0, 600, 4), job("b", 700, 10, 1)]
    run = under(jobs, normal="GrpTRESMins=gres/gpu=30", top="PriorityDecayHalfLife=0")
    assert row(run, "b").state == "unfinished"
    assert warned(run, "GrpTRESMins=gres/gpu=30")


def test_spent_minutes_decay(under):
    jobs = [job("a", 0, 60, 8), job("b", 61, 10, 1)]
    run = under(jobs, normal="GrpTRESMins=gres/gpu=4", top="PriorityDecayHalfLife=10:00:00")
    assert row(run, "b").start == pytest.approx(10 * HOUR, rel=0.01)


@pytest.mark.parametrize(
    ("rules", "second"),
    [
        ({"account": ":GrpTRES=gres/gpu=4"}, 600),
        ({"account": ":GrpTRES=gres/gpu=4", "normal": "GrpTRES=gres/gpu=8"}, 0),
        ({"account": ":GrpTRES=gres/gpu=4", "normal": "GrpTRES=cpu=99"}, 600),
        ({"account": ":MaxJobs=1", "normal": "MaxJobsPU=2"}, 0),
        ({"partition": "QOS=part", "part": "GrpJobs=2", "normal": "GrpJobs=1"}, 0),
        ({"partition": "QOS=part", "part": "GrpJobs=1", "normal": "GrpJobs=2"}, 600),
        (
            {"partition": "QOS=part", "part": "GrpJobs=1", "normal": "GrpJobs=2 Flags=OverPartQOS"},
            0,
        ),
        ({"top": "AccountingStorageEnforce=associations", "normal": "GrpJobs=1"}, 0),
    ],
)
def test_precedence(under, rules, second):
    assert starts(under(pair(), **rules)) == {"j0": 0, "j1": second}


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"normal": "MaxTRES=gres/gpu=2"}, "MaxTRES=gres/gpu=2"),
        ({"normal": "MaxTRESPU=gres/gpu=2"}, "QOS normal"),
        ({"partition": "State=DOWN"}, "partition p"),
        ({"partition": "AllowAccounts=other"}, "partition p"),
        ({"partition": "DenyQos=normal"}, "partition p"),
        ({"partition": "MinNodes=2"}, "MinNodes=2"),
    ],
)
def test_a_job_that_could_never_start_is_rejected_with_the_reason(under, rules, words):
    jobs = [job("never", 0, 10, 4, qos="normal"), job("fine", 0, 10, 1, partition="q")]
    run = under(jobs, **rules)
    assert list(run.jobs.state) == ["rejected", "finished"]
    assert warned(run, words)


def test_a_job_of_two_partitions_uses_the_one_whose_limit_has_room(under):
    run = under(pair(partition="p,q"), partition="QOS=part", part="GrpJobs=1", normal="")
    assert (list(run.attempts.start), list(run.attempts.partition)) == ([0, 0], ["p", "q"])


def test_a_job_barred_from_one_partition_and_too_large_for_the_other_is_rejected(under):
    jobs = [job("wide", 0, 10, 16, partition="p,small"), job("fine", 0, 10, 8, partition="p,small")]
    partition = "QOS=part\nPartitionName=small Nodes=n1"
    run = under(jobs, partition=partition, part="GrpTRES=gres/gpu=4", normal="")
    assert list(run.jobs.state) == ["rejected", "finished"]
    assert "QOS part" in row(run, "wide").rejected_as


def test_an_unknown_setting_is_reported_with_the_jobs_that_it_touches(under):
    run = under([*pair(), job("elsewhere", 0, 10, 1, partition="q")], partition="Wibble=3")
    assert warned(run, "(2 jobs)")
    assert any("wibble" in warning.lower() for warning in run.info["warnings"])


LONG = [job("long", 0, 60 * HOUR, 8), job("short", HOUR, HOUR, 8)]


def capped(action, jobs=LONG, **assume):
    return replay(jobs, limits={"max_time": "24h"}, assume={"over_limit": action, **assume})


def test_a_job_over_the_cap_is_split_and_others_get_in_between():
    run = capped("split", restart_cost="1h")
    spans = (run.attempts.end - run.attempts.start) / HOUR
    assert list(spans) == [24, 1, 24, 14]
    assert starts(run)["short"] == 24 * HOUR
    assert warned(run, "resubmitted in parts")


def test_splitting_leaves_the_offered_load_as_it_was():
    assert capped("split").metrics["offered_load"] == replay(LONG).metrics["offered_load"] == 61


def test_killing_at_the_cap_says_how_much_work_is_lost():
    run = capped("kill")
    assert list(run.jobs.end) == [24 * HOUR, 25 * HOUR]
    assert warned(run, "drops 288 GPU-hours")


def test_rejecting_says_that_it_flatters_the_waits():
    run = capped("reject")
    assert list(run.jobs.state) == ["rejected", "finished"]
    assert warned(run, "flatters the waits")


@pytest.mark.parametrize("rules", [{"partition": "MaxTime=1-0"}, {"normal": "MaxWall=1-00:00:00"}])
def test_the_sites_own_caps_on_time_act_alike(under, rules):
    run = under(LONG, keys={"assume": {"over_limit": "kill"}}, **rules)
    assert row(run, "long").end == 24 * HOUR


def test_a_suspended_job_is_killed_after_the_cap_and_its_pause():
    paused = job("a", 0, 3000, 8, start=0, runs="0+4000")
    run = replay([paused], limits={"max_time": "30m"}, assume={"over_limit": "kill"})
    assert row(run, "a").end == 1800 + 1000


@pytest.mark.parametrize("limit", ["MaxWall=5", "MaxTRES=gres/gpu=1", "MaxTRESPU=gres/gpu=1"])
def test_nobody_games_their_way_into_a_qos_that_bars_the_job(under, limit):
    jobs = [
        job("top", 0, 60, 1, qos="high", priority=1),
        job("fits", 0, 60, 1, qos="normal", priority=0),
        job("barred", 0, 600, 4, qos="normal", priority=0),
    ]
    run = under(jobs, keys={"assume": {"gaming": {"inflate": 1}}}, normal="", high=limit)
    assert list(run.requests.qos) == ["high", "high", "normal"]


def test_a_login_name_with_capitals_has_its_associations_limits(under):
    run = under(pair(user="Ann"), account="\nParent - 'lab'\nUser - 'ann':MaxJobs=1")
    assert starts(run) == {"j0": 0, "j1": 600}
