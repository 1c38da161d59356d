"""What Slurm bills, and the factors of its priority."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

import sim
from sim.model.resets import next_reset
from sim.model.units import FOREVER
from sim.policies import FairTree
from sim.policies.fair_tree.tree import Tree
from sim.sites.accounts_file import AccountsFile
from sim.sites.slurm.billing import Billing, read_weights
from tests.direct import replay
from tests.support import DAY, HOUR, job, outside_data, starts

SITE = """ClusterName=lab
AccountingStorageEnforce=limits
NodeName=g1 CPUs=32 RealMemory=65536 Gres=gpu:h100:8
PartitionName=gpu Nodes=ALL Default=YES
"""
FAIR = "PriorityWeightFairshare=100000\n"


@pytest.fixture
def slurm(write):
    def slurm(jobs, conf=None, tree="a: 1\nb: 1", **keys):
        more = {"accounts": write("tree.txt", tree)}
        if conf:
            keys["slurm_conf"] = write("slurm.conf", conf)
            more |= {"nodes": None, "size": None, "cluster": {"file": keys["slurm_conf"]}}
        return replay(jobs, {"name": "fair_tree"} | keys, **more)

    return slurm


def order(run, *names):
    return sorted(names, key=starts(run).get)


def assumed(run):
    return " ".join(note["text"] for note in run.info["assumptions"])


def rivals(at, **more):
    """Two jobs that wait behind a third, and of which `a` came first."""
    wall = job("wall", at, 10, 8, "a", **more)
    return [wall, job("a", at + 1, 10, 8, "a", **more), job("b", at + 2, 10, 8, "b", **more)]


def weighted(weights, more=""):
    return SITE.replace("YES", f'YES TRESBillingWeights="{weights}"') + FAIR + more


def dated(jobs, origin):
    return [
        row | {"submit": pd.Timestamp(origin) + pd.Timedelta(row["submit"], "s")} for row in jobs
    ]


# Billing.


@pytest.mark.parametrize(
    ("weights", "flags", "bill"),
    [
        ("", (), 4),
        ("CPU=1,Mem=0.25G,GRES/gpu=3", (), 4 + 8 + 6),
        ("CPU=1,Mem=0.25G,GRES/gpu=3", ("max_tres",), 8),
        ("CPU=1,Mem=0.25G,GRES/gpu=3", ("max_tres_gres",), 8 + 6),
        ("mem=.5", (), 16384),
        ("Mem=64T,Node=5", (), 2 + 10),
        ("gres/gpu=1,gres/gpu:H100=2,gres/gpu:a100=9", (), 2 + 4),
        ("gres/mps=0.5", (), 1.5),
        ("gres/mps=0.5,gres/shard=2,license/x=7", (), 6),
        ("cpu=-1,gres/gpu=3", (), 2),
        ("cpu=-9", (), 0),
    ],
)
def test_a_bill(weights, flags, bill):
    billing = Billing.by(read_weights("weights", weights), flags)
    assert billing.of(cpus=4, memory_mb=32768, nodes=2, gpus=2, gpu_type="h100", shards=3) == bill


PAST = [
    job("cpus", 0, 100, 1, "a", cpus=16, memory_gb=1),
    job("gpus", 0, 100, 6, "b", cpus=2, memory_gb=40),
]


@pytest.mark.parametrize(
    ("conf", "keys", "first"),
    [
        (None, {}, "a"),
        (None, {"tres_billing_weights": {"cpu": 1}}, "b"),
        (SITE + FAIR, {}, "b"),
        (weighted("CPU=1,GRES/gpu=2"), {}, "b"),
        (weighted("CPU=1,GRES/gpu=2,GRES/gpu:h100=1"), {}, "a"),
        (weighted("CPU=1,Mem=0.375G"), {}, "a"),
        (weighted("CPU=1,Mem=0.375G", "PriorityFlags=MAX_TRES"), {}, "b"),
        (weighted("CPU=1"), {"tres_billing_weights": "GRES/gpu=1"}, "a"),
        (weighted("CPU=1"), {"partitions": {"gpu": {"tres_billing_weights": "node=1"}}}, "a"),
    ],
)
def test_the_weights_decide_who_has_used_more(slurm, conf, keys, first):
    assert order(slurm(PAST + rivals(300, cpus=1), conf, **keys), "a", "b")[0] == first


def test_gpus_stand_in_for_cpus_that_the_trace_lacks(slurm):
    run = slurm([job("x", 0, 100, 6, "a"), job("y", 0, 100, 1, "b"), *rivals(300)], SITE + FAIR)
    assert order(run, "a", "b") == ["b", "a"]
    assert "by GPU in place of CPU for 5 jobs" in assumed(run)


@pytest.mark.parametrize(("weights", "first"), [("gres/gpu=1", "a"), ("gres/shard=1", "b")])
def test_shards_are_billed_only_by_their_own_weight(slurm, weights, first):
    jobs = [job("part", 0, 100, 0, "a", gpu_fraction=0.5, cpus=1), *rivals(300)]
    run = slurm(jobs, tres_billing_weights=weights)
    assert order(run, "a", "b")[0] == first
    assert ("shared GPUs are free for 1 job" in assumed(run)) == (first == "a")


SSHARE = """Account|User|RawShares|RawUsage|TRESRunMins
root|||{0}|billing=40,gres/gpu=10
 a||1|{0}|
 b||1|0|
"""


@pytest.mark.parametrize(
    ("conf", "keys", "cpus"),
    [
        (SITE + FAIR, {}, 32),
        (SITE + FAIR, {}, None),
        (SITE + FAIR, {"tres_billing_weights": {"gres/gpu": 100}}, 32),
        (None, {}, 32),
    ],
)
@pytest.mark.parametrize(("raw_usage", "first"), [(3100, "a"), (3300, "b")])
def test_starting_usage_is_in_the_units_billed(slurm, conf, keys, cpus, raw_usage, first):
    """The site bills 4 CPUs for a GPU, so it would bill `b` 3,200."""
    jobs = [job("past", 0, 100, 8, "b", cpus=cpus), *rivals(300, cpus=cpus)]
    assert order(slurm(jobs, conf, SSHARE.format(raw_usage), **keys), "a", "b")[0] == first


# Ticks and resets.


@pytest.mark.parametrize(
    ("period", "expected"),
    [
        ("daily", "2026-11-19"),
        ("weekly", "2026-11-22"),
        ("monthly", "2026-12-01"),
        ("quarterly", "2027-01-01"),
        ("yearly", "2027-01-01"),
    ],
)
@pytest.mark.parametrize("zone", [UTC, ZoneInfo("America/Denver")])
def test_the_next_reset(period, expected, zone):
    epoch_s = int(datetime(2026, 11, 17, 23, tzinfo=zone).timestamp())
    reset = next_reset(period, 2 * HOUR, epoch_s, zone)
    assert epoch_s + reset == datetime.fromisoformat(expected).replace(tzinfo=zone).timestamp()
    assert next_reset(period, reset - 1, epoch_s, zone) == reset
    assert reset + DAY <= next_reset(period, reset, epoch_s, zone) < FOREVER


@pytest.mark.parametrize(("period", "first"), [("none", "b"), ("weekly", "b"), ("MONTHLY", "a")])
def test_a_reset_forgets_usage_and_starting_usage(slurm, period, first):
    jobs = dated([job("past", 0, HOUR, 8, "a"), *rivals(DAY)], "2026-03-31 12:00")
    run = slurm(jobs, tree=SSHARE.format(10**6), priority_usage_reset_period=period)
    assert order(run, "a", "b")[0] == first


def test_a_job_that_runs_through_a_reset_is_charged_after_it(slurm):
    past = [job("long", 0, 13 * HOUR, 1, "a"), job("wide", 0, 11 * HOUR, 7, "b")]
    jobs = dated(past + rivals(DAY), "2026-03-31 12:00")
    assert order(slurm(jobs), "a", "b") == ["a", "b"]
    assert order(slurm(jobs, priority_usage_reset_period="daily"), "a", "b") == ["b", "a"]


@pytest.mark.parametrize(
    ("started", "first"),
    [(None, "a"), ("2025-01-01T00:02:30", "b"), ("2026-03-01T12:03:31", "a")],
)
def test_ticks_start_with_the_controller(slurm, started, first):
    """The choice is made at 210 s."""
    jobs = dated([job("past", 0, 100, 8, "a"), *rivals(200)], "2026-03-01 12:00")
    assert order(slurm(jobs, controller_started=started), "a", "b")[0] == first


# Priority.


def queue(first, second):
    wall = job("wall", 0, HOUR, 8, "a")
    return [wall, job("a", 1, 10, 8, "a") | first, job("b", 2, 10, 8, "b") | second]


SIZE, QOS = "PriorityWeightJobSize=100000\n", {"x": {"priority": 10}, "y": {"priority": 1000}}


@pytest.mark.parametrize(
    ("conf", "first", "second"),
    [
        (SIZE, {"cpus": 2}, {"cpus": 4, "gpus": 1}),
        (SIZE + "PriorityFavorSmall=YES", {"cpus": 4, "gpus": 1}, {"cpus": 2}),
        (
            SIZE + "PriorityFlags=SMALL_RELATIVE_TO_TIME",
            {"cpus": 32, "time_limit": 120},
            {"cpus": 1, "time_limit": 60},
        ),
        ("PriorityWeightTRES=Mem=100", {"memory_gb": 1}, {"memory_gb": 2}),
        (
            "PriorityWeightTRES=GRES/gpu:h100=2.5\nNodeName=g2 Gres=gpu:a100:1",
            {},
            {"gpu_type": "h100"},
        ),
        ("PriorityWeightTRES=CPU=1000,GRES/gpu=-250", {"cpus": 16}, {"cpus": 16, "gpus": 7}),
        ("PriorityWeightTRES=CPU=1\nPriorityFlags=NO_NORMAL_TRES", {"cpus": 2}, {"cpus": 3}),
        ("PriorityWeightPartition=100", {"nice": 5}, {"nice": 4}),
        ("", {"nice": 0}, {"nice": -2}),
    ],
)
def test_a_factor_puts_the_later_of_two_jobs_first(slurm, conf, first, second):
    jobs = queue(first, second)
    assert order(slurm(jobs, SITE + conf), "a", "b") == ["b", "a"]
    assert order(slurm(jobs, SITE + conf + "\nPriorityType=priority/basic"), "a", "b") == ["a", "b"]


@pytest.mark.parametrize(("flags", "first"), [([], "a"), (["no_normal_qos"], "b")])
def test_a_factor_that_is_not_normalized_counts_in_full(slurm, flags, first):
    jobs = queue({"qos": "x", "nice": -500}, {"qos": "y"})
    run = slurm(jobs, SITE, qos=QOS, priority_weight_qos=100, priority_flags=flags)
    assert order(run, "a", "b")[0] == first


def test_a_tres_factor_is_over_the_partitions_total(slurm):
    """`b` has half of its partition, and `a` a quarter."""
    conf = """ClusterName=lab
    PriorityWeightTRES=GRES/gpu=1000
    NodeName=g[1-4] Gres=gpu:8
    PartitionName=all Nodes=ALL Default=YES
    PartitionName=quick Nodes=g1"""
    jobs = [job("short", 0, 600, 8, "a", partition="quick"), job("long", 1, HOUR, 24, "a")]
    jobs += [job("a", 2, 10, 8, "a"), job("b", 3, 10, 4, "b", partition="quick")]
    assert order(slurm(jobs, conf), "a", "b") == ["b", "a"]


@pytest.mark.parametrize(("more", "first"), [("", "b"), ("NodeName=c1 CPUs=96\n", "a")])
def test_nodes_without_gpus_count_in_the_totals(slurm, more, first):
    """16 CPUs give 500 among 32, and 125 among 128."""
    jobs = queue({"cpus": 1, "nice": -200}, {"cpus": 16})
    assert order(slurm(jobs, more + SITE + "PriorityWeightTRES=CPU=1000"), "a", "b")[0] == first


def test_an_association_inherits_its_priority(slurm):
    tree = """Cluster - 'lab':Priority=5
Parent - 'root'
Account - 'a'
Account - 'b':Priority=9
Parent - 'b'
User - 'low':Priority=1
User - 'usual'"""
    jobs = [*queue({}, {"user": "low"}), job("c", 3, 10, 8, "b", user="usual")]
    run = slurm(jobs, SITE + "PriorityWeightAssoc=100", tree)
    assert order(run, "a", "b", "c") == ["c", "a", "b"]


@pytest.mark.parametrize(("flags", "first"), [([], "b"), (["accrue_always"], "a")])
def test_a_held_job_ages_only_if_it_always_accrues(slurm, flags, first):
    jobs = queue({"eligible": 1800}, {})
    run = slurm(jobs, SITE, priority_weight_age=10**6, priority_flags=flags)
    assert order(run, "a", "b")[0] == first


def test_the_classic_formula(write):
    listing = """Account|User|RawShares|RawUsage
root|||100
 root|root|0|0
 a||1|50
  a|x|3|10
  a|y|1|40
  a|z|parent|0
 b||3|50
  b|w|1|50
"""
    tree = Tree(AccountsFile(write("sshare.txt", listing), None).accounts, [])
    factors = tree.classic_fair_shares([member.entry.raw_usage for member in tree.associations], 2)
    ratios = {"x": 0.4 / 0.1875, "y": 0.425 / 0.0625, "z": 0.5 / 0.25, "w": 0.5 / 0.75}
    expected = {"root": 0} | {user: 2 ** -(ratio / 2) for user, ratio in ratios.items()}
    ours = {user: factors[member.number] for (_, user), member in tree.users.items()}
    assert ours == pytest.approx(expected)


def test_without_fair_tree_an_idle_user_of_a_busy_account_may_go_first(slurm):
    past = [job(user, 0, HOUR, gpus, "a", user=user) for user, gpus in (("x", 3), ("w", 1))]
    past += [job("z", 0, HOUR, 3, "b", user="z"), job("v", 0, 1, 1, "b", user="v")]
    jobs = [*past, job("b", 1, 10, 8, "b", user="z"), job("a", 2, 10, 8, "a", user="y")]
    assert order(slurm(jobs), "a", "b") == ["b", "a"]
    assert order(slurm(jobs, priority_flags=["no_fair_tree"]), "a", "b") == ["a", "b"]


# Settings.


def test_without_the_main_scheduler_only_backfill_starts_jobs(slurm):
    jobs = [job("a", 0, 10, 8, "a"), job("b", 1, 10, 8, "b")]
    conf = SITE + "SchedulerParameters=sched_interval=-1"
    assert starts(slurm(jobs, conf)) == {"a": 0, "b": 30}
    run = slurm(jobs, conf + ",bf_interval=-1")
    assert starts(run) == {"a": 0, "b": 10}
    assert "Both schedulers are turned off" in assumed(run)


def test_odd_values_that_slurm_takes_are_read(slurm):
    more = """PriorityMaxAge=0
    PriorityWeightAge=10
    PriorityUsageResetPeriod=NOW
    PriorityWeightTRES=License/x=5
    SchedulerParameters=default_queue_depth=0,bf_window=0,bf_max_job_array_resv=0"""
    said = assumed(slurm(rivals(0), weighted("CPU=1,BB/cray=1G", more)))
    assert "out of range: bf_window=0." in said
    assert "not billed for these, of which the trace says nothing: bb/cray." in said
    assert "leaves out these, of which the trace says nothing: license/x." in said


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"tres_billing_weights": {"gpu": 1}}, "gpu is not a TRES"),
        ({"tres_billing_weights": "cpu=lots"}, "cpu=lots is not a number"),
        ({"priority_flags": ["max_tress"]}, "max_tres"),
        ({"priority_usage_reset_period": "hourly"}, "priority_usage_reset_period"),
        ({"controller_started": "noon"}, "controller_started=noon is not a time"),
    ],
)
def test_bad_settings_are_named(keys, words):
    with pytest.raises(sim.InputError, match=words):
        FairTree(**keys)


# Recordings of real Slurm.


def recorded_site(folder):
    lines = (folder / "config.txt").read_text().splitlines()
    started = next(line.split()[-1] for line in lines if line.startswith("BOOT_TIME"))
    conf = folder / "slurm.conf"
    policy = {"name": "fair_tree", "slurm_conf": conf, "controller_started": started}
    return policy, {"cluster": {"file": conf}, "accounts": folder / "tree.cfg"}


@pytest.mark.parametrize("name", ["17_billing_default", "17b_billing_gpu", "17c_billing_memory"])
def test_slurms_starts_and_raw_usage(name, monkeypatch):
    folder, used = outside_data(f"slurm/sites/micro/{name}"), {}

    def assumptions(self):
        usage = self._usage
        for (_, user), member in self._tree.users.items():
            used[user] = usage.at_tick()[member.number] + usage._ended[member.number]
        return []

    monkeypatch.setattr(FairTree, "assumptions", assumptions)
    policy, site = recorded_site(folder)
    run = replay(folder / "jobs.txt", policy, None, None, **site)
    jobs = pd.read_csv(folder / "jobs.txt", sep="|", dtype={"JobID": str}).set_index("JobID")
    assert starts(run) == pytest.approx((jobs.Start - jobs.Submit.min()).to_dict(), abs=3)
    listed = pd.read_csv(folder / "sshare_end.txt", sep="|").dropna(subset="User")
    assert used == pytest.approx(listed.set_index("User").RawUsage.to_dict(), abs=1)
