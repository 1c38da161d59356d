"""On random sites, every policy keeps to every resource and limit, and the audit would tell."""

from dataclasses import replace

import pandas as pd
import pytest

import sim
from sim.analysis.audit import broken_rules
from tests.random_sites import random_site
from tests.support import job, many, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

POLICIES = {
    "fifo": "fifo",
    "easy": "easy",
    "partition": "partition",
    "priority": "priority",
    "fair_share": {"name": "fair_share", "window": "20m"},
    "fair_share reserve": {"name": "fair_share", "window": "20m", "reserve": True},
    "fair_share_plus": {"name": "fair_share_plus", "window": "20m", "fast_lane": "10m"},
    "fair_share strict": {"window": "20m", "backfill": "deadline", "startup": "5s", "turn": "5m"},
    "fair_tree": "fair_tree",
    "fair_tree qos": {
        "name": "fair_tree",
        "preempt_type": "qos",
        "qos": {"high": {"preempt": "normal"}},
    },
    "kueue": {
        "name": "kueue",
        "reclaim_within_cohort": "Any",
        "within_cluster_queue": "LowerPriority",
    },
    "function": lambda job, view: job.time_limit_s,
}
PLACEMENTS = ("best_fit", "slurm", "spread", "pack", "first_fit")


def simulation(seed, policy, folder):
    jobs, keys = random_site(seed, folder)
    assume = {"checkpoint_interval": "60s", "restart_cost": "5s", "grace": f"{seed % 3 * 10}s"}
    assume["over_limit"] = ("split", "kill", "split", "reject")[seed % 4]
    placement = PLACEMENTS[seed % len(PLACEMENTS)]
    return sim.Simulation(
        jobs, POLICIES[policy], warmup=0, assume=assume, placement=placement, **keys
    )


def check(seed, policy, folder):
    run = simulation(seed, policy, folder).run().result()
    assert broken_rules(run) == []
    assert (run.jobs.state == "finished").sum() > 5
    assert (run.jobs.state != "unfinished").all()


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(3))
def test_every_rule_holds(seed, policy, tmp_path):
    check(seed, policy, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("seed", range(3, 15))
def test_every_rule_holds_on_more_sites(seed, policy, tmp_path):
    check(seed, policy, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["easy", "fair_tree"])
def test_a_fork_goes_on_as_the_original_does(policy, tmp_path):
    original = simulation(5, policy, tmp_path).run(900)
    fork, other = original.fork(), original.fork("priority")
    pd.testing.assert_frame_equal(fork.run().result().attempts, original.run().result().attempts)
    assert broken_rules(other.run().result()) == []


def two(**more):
    return many("j", 2, 0, 100, 1, user="ann", **more)


SHARED = {"shards_per_gpu": 4}
TWO_TYPES = {"node_groups": [{"nodes": 1, "types": {"a100": 1, "h100": 7}}]}


@pytest.mark.parametrize(
    ("jobs", "keys", "fault"),
    [
        (two(cpus=6), {"cluster": {"cpus_per_node": 8}}, "nodes had too few cpus"),
        (two(memory_gb=6), {"cluster": {"memory_gb": 8}}, "nodes had too few memory_mb"),
        (two(gpu_type="a100"), {"cluster": TWO_TYPES}, "too few GPUs of type a100"),
        ([job("j0", 0, 100, 8), job("j1", 0, 100, 0.5)], {"cluster": SHARED}, "too few shards"),
        (two(exclusive="node"), {}, "shared a node that was exclusive"),
        (two(array="x%1"), {}, "started beyond %1"),
        (two(), {"limits": {"jobs_per_user": 1}}, "started beyond limits.jobs_per_user=1"),
        (
            [job("j0", 0, 100, 1), job("j1", 0, 100, 1, after="j0")],
            {},
            "before what they depend on",
        ),
    ],
)
def test_the_audit_finds_a_job_that_started_too_early(jobs, keys, fault):
    run = replay(jobs, **keys)
    assert run.attempts.start.tolist() == [0, 100]
    together = replace(run, attempts=run.attempts.assign(start=0, end=100))
    assert any(fault in text for text in broken_rules(together))


def test_the_audit_finds_a_job_on_reserved_nodes(write):
    drains = write("drains.csv", "node,start,duration\n0,50,100\n")
    run = replay(
        [job("j", 0, 100, 1)], assume={"maintenance": drains, "maintenance_announced": True}
    )
    early = replace(run, attempts=run.attempts.assign(start=0, end=100))
    assert "started on reserved nodes: j" in broken_rules(early)
