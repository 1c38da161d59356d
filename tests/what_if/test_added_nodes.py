"""`cluster.add`, and what is said of nodes that stand idle."""

import pandas as pd
import pytest

import sim
from sim.config.grid import make_cells
from sim.scenario.build import build
from sim.scenario.workloads import load_workload
from tests.policies.kueue_support import site_yaml
from tests.support import HOUR, ROOT, gpus_at, job, many, replay, row, starts, warned

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

SITE = ROOT / "traces" / "example_site"
CONF = """\
NodeName=h[1-2] Gres=gpu:h100:8
NodeName=a[1-2] Gres=gpu:a100:8
{more}
PartitionName=h100 Nodes=h[1-2]{names}
PartitionName=a100 Nodes=a[1-2]
"""
PINNED = pd.DataFrame(many("j", 8, 0, HOUR, 8, gpu_type="h100", partition="h100"))


def on_the_site(**add):
    keys = {f"cluster.add.{name}": [value] for name, value in add.items()}
    (cell,) = make_cells({"trace.file": [str(SITE)], **keys})
    return build(load_workload(cell.config.trace, 0), cell.config, 0, None)


@pytest.fixture
def conf(write):
    return write("now.conf", CONF.format(more="", names=""))


def with_conf(conf, hold_to=("gpu_type", "partition"), policy="fifo", **add):
    cluster = {"file": conf, "add": add, "hold_to": list(hold_to)}
    return sim.simulate(PINNED, policy, cluster=cluster, assume="nothing", warmup=0)


@pytest.mark.parametrize("policy", ["easy", "fair_share", "fair_tree", "kueue", "partition"])
def test_adding_equal_nodes_is_having_that_many(policy):
    jobs = [job(f"j{n}", 60 * n, HOUR, (8, 4, 16)[n % 3], "ab"[n % 2]) for n in range(12)]
    added = replay(jobs, policy, 2, racks=2, assume="default", cluster={"add": {"nodes": 3}})
    assert added.attempts.equals(replay(jobs, policy, 5, racks=2, assume="default").attempts)
    assert added.info["node_gpus"] == [8] * 5


@pytest.mark.parametrize(
    "keys", [{"like": "old1"}, {"like": "legacy"}, {"gpu": "A100"}, {"partitions": ["legacy"]}]
)
def test_they_copy_the_node_that_the_keys_describe(keys):
    *_, old, first, second = on_the_site(nodes=2, **keys).cluster.listed
    assert (first.gpu_type, first.gpus, first.cpus, first.memory_mb) == ("a100", 4, 16, 128_000)
    assert first.partitions == set(keys.get("partitions", ["legacy", "short"]))
    assert (first.features, second.name, second.rack) == ({"pcie"}, "added-2", old.rack + 1)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "like=gpu1 .4 h100 GPUs, 32 CPUs.*like=old1"),
        ({"like": "gpu9"}, "Did you mean gpu"),
        ({"like": "gpu1", "gpu": "zz9"}, "neither the cluster's nor in the catalog"),
        ({"like": "gpu1", "gpus_per_node": 8}, "cluster.add.cpus_per_node and cluster.add.memory"),
        ({"partitions": ["trian"]}, "Did you mean train"),
    ],
)
def test_nodes_are_never_guessed(keys, words):
    with pytest.raises(sim.InputError, match=words):
        on_the_site(nodes=1, **keys)


def test_a_partition_would_confine_jobs_on_a_cluster_without_any():
    with pytest.raises(sim.InputError, match="needs a cluster with partitions"):
        replay([job("a", 0, 1, 1)], cluster={"add": {"nodes": 1, "partitions": "p"}})


def test_their_cpus_run_out():
    cluster = {"cpus_per_node": 16, "add": {"nodes": 1, "cpus_per_node": 8}}
    run = replay(many("j", 4, 0, HOUR, 1, cpus=8), cluster=cluster)
    assert sorted(starts(run).values()) == [0, 0, 0, HOUR]


def test_a_requested_load_is_that_of_the_clusters_own_nodes():
    jobs = pd.DataFrame([job(f"j{n}", HOUR * n, HOUR, 8) for n in range(5)])
    grid = [{"nodes": 1, "add": {"nodes": count}} for count in (0, 3)]
    runs = [sim.simulate({"file": jobs, "load": 2}, "fifo", cluster=own) for own in grid]
    assert runs[0].jobs.submit.tolist() == runs[1].jobs.submit.tolist() != jobs.submit.tolist()


def test_durations_stay_as_measured_on_the_clusters_own_nodes():
    jobs, cluster = many("j", 2, 0, HOUR, 8), {"add": {"nodes": 1, "gpu": "a100"}}
    run = replay(jobs, assume={"recorded_on": "same"}, cluster=cluster)
    own, added = (run.attempts[run.attempts.nodes == (n,)].end.item() for n in (0, 1))
    assert own == HOUR < added / 1.5
    assert warned(run, "measured on H100")
    assert replay(jobs, cluster=cluster).attempts.end.tolist() == [HOUR, HOUR]


def test_another_type_does_not_make_the_cluster_reject_jobs():
    run = replay([job("a", 0, 1, 8, gpu_type="v100")], cluster={"add": {"nodes": 1, "gpu": "b200"}})
    assert run.attempts.nodes.tolist() == [(0,)]


def test_they_come_on_top_of_the_capacity_by_date():
    site = {"capacity": {"0s": 8, "10h": 16}}
    run = replay(many("j", 3, 0, HOUR, 8), "fifo", 2, site=site, cluster={"add": {"nodes": 1}})
    assert sorted(starts(run).values()) == [0, 0, HOUR]


def test_they_close_with_the_whole_site(write, conf):
    text = "ReservationName=all StartTime=2026-01-01T00:00:00 EndTime=2026-01-01T02:00:00\n"
    file = write("r.txt", text + "   Nodes=h[1-2],a[1-2] Flags=MAINT\n")
    jobs = pd.DataFrame([job("a", "2026-01-01T00:00:00", 60, 8)])
    cluster = {"file": conf, "add": {"nodes": 1, "like": "h1"}}
    run = sim.simulate(jobs, "fifo", cluster=cluster, site={"reservations": file})
    assert row(run, "a").start == 2 * HOUR


@pytest.mark.parametrize("policy", ["kueue", "partition"])
def test_quotas_grow_with_the_cluster_unless_told_not_to(write, policy):
    accounts, jobs = write("a.yaml", "a: {quota: 8}"), many("j", 2, 0, HOUR, 8, "a")
    grown, fixed = (
        replay(jobs, policy, accounts=accounts, cluster={"add": {"nodes": 1, "quotas": grows}})
        for grows in (True, False)
    )
    assert (gpus_at(grown, 60), gpus_at(fixed, 60)) == ({"a": 16}, {"a": 8})
    assert (warned(grown, "bring no quota"), warned(fixed, "bring no quota")) == (False, True)


def test_a_limit_that_keeps_them_idle_is_named():
    jobs = many("j", 2, 0, HOUR, 8, user="ann")
    run = replay(jobs, limits={"gpus_per_user": 8}, cluster={"add": {"nodes": 1}})
    assert warned(run, "do not grow with the cluster: the limit per user (ann)")


def test_a_limit_that_holds_nobody_is_not_blamed():
    jobs = [job("a", 0, HOUR, 8), job("wide", 1, 1, 16), *many("j", 4, 2, 1, 1)]
    run = replay(jobs, limits={"jobs_per_account": 99}, cluster={"add": {"nodes": 1}})
    assert run.jobs.wait_policy.sum() > 3 * HOUR
    assert not warned(run, "do not grow")


def test_kueues_manifests_keep_their_quotas_and_say_so(write):
    policy = {
        "name": "kueue",
        "manifests": write("q.yaml", site_yaml([{"name": "a", "nominalQuota": 8}])),
    }
    keys = {"cluster": {"add": {"nodes": 1}}, "accounts": {"share": {"a": 1}}}
    run = replay(many("j", 2, 0, HOUR, 8, "a"), policy, **keys)
    assert gpus_at(run, 60) == {"a": 8}
    assert warned(run, "nominalQuota")
    assert warned(run, "accounts.share changes no schedule, as Kueue")


def test_the_advice_does_not_bring_back_a_pin_that_was_lifted(conf):
    assert warned(with_conf(conf, ["gpu_type"], nodes=6, like="a1"), "'cluster.hold_to=[]'")


@pytest.mark.parametrize(
    ("add", "hold_to"),
    [
        ({"gpu": "b200", "partitions": "h100"}, ["partition"]),
        ({"gpu": "h100", "partitions": "a100"}, ["gpu_type"]),
        ({"like": "a1"}, []),
    ],
)
def test_the_key_that_is_named_for_idle_nodes_lets_the_jobs_move(conf, add, hold_to):
    idle = with_conf(conf, nodes=6, **add)
    assert warned(idle, "nodes stood idle, because the jobs are pinned")
    assert warned(idle, f"'cluster.hold_to=[{''.join(hold_to)}]'")
    moved = with_conf(conf, hold_to, nodes=6, **add)
    assert (idle.jobs.start.max(), moved.jobs.start.max()) == (3 * HOUR, 0)
    assert not warned(moved, "stood idle")


def test_new_nodes_of_a_second_file_are_found_idle_too(schedsim, write, conf):
    write("next.conf", CONF.format(more="NodeName=b[1-16] Gres=gpu:b200:8", names=",b[1-16]"))
    trace = write("jobs.csv", PINNED.to_csv(index=False))
    keys = ("policy=fair_tree", "cluster.file=now.conf,next.conf", "replicates=1", "report=false")
    err = schedsim("compare", trace, *keys).err
    assert err.count("stood idle") == 1
    assert "The 16 new b200 nodes stood idle" in err
    assert "cluster.hold_to=[partition]" in err
    assert "smaller cluster" not in err


def test_the_record_has_no_answer_to_a_what_if():
    with pytest.raises(sim.InputError, match=r"cluster\.add asks what if"):
        sim.simulate(SITE, "recorded", cluster={"add": {"nodes": 1, "like": "gpu1"}})
