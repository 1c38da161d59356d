"""Files of real sites that are easy to get wrong, each replayed by the command in its case.txt."""

import re
import shlex
import shutil

import pytest

import sim
from tests.support import outside_data, starts, warned

HOUR = 3600


@pytest.fixture
def case(schedsim, tmp_path):
    def case(name, *more):
        """Return the case's runs; or what a command printed, if it is not `run`."""
        shutil.copytree(outside_data(f"cases/site/{name}"), tmp_path, dirs_exist_ok=True)
        results = []
        for line in re.findall(
            r"schedsim ((?:run|inspect) [^`\n]*)", (tmp_path / "case.txt").read_text()
        ):
            words = [word for word in shlex.split(line) if not re.match("out=|report=|csv=", word)]
            out = f"result{len(results)}"
            is_run = words[0] == "run"
            printed = schedsim(*words, *more, *["report=false", f"out={out}"] * is_run)
            assert printed.status == 0, printed.err
            results.append(sim.load_run(tmp_path / out) if is_run else printed.out + printed.err)
        return results

    return case


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("exclusive-partition-shared", {"j2": HOUR}),
        ("future-nodes-counted", {"j2": HOUR}),
        ("kueue-borrows-across-flavors", {"j2": HOUR}),
        ("partition-limit-ignores-maxtime", {"3": 3 * HOUR}),
        ("sacct-suspended", {"2": 11 * HOUR}),
        ("slurm-array-backfill", {"3": 120}),
        ("slurm-tres-factor", {"4": 600, "3": 1200}),
    ],
)
def test_starts(case, name, expected):
    for run in case(name):
        assert {job_id: starts(run)[job_id] for job_id in expected} == expected


@pytest.mark.parametrize(
    "name", ["memory-runs-out", "mig-and-whole-gpus-pooled", "qos-gpu-cap-ignored"]
)
def test_four_jobs_take_turns(case, name):
    (run,) = case(name)
    assert sorted(run.jobs.start) == [0, HOUR, 2 * HOUR, 3 * HOUR]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("kueue-other-configuration", 1),
        ("kueue-stale-localqueue", 1),
        ("negative-tres-weight-refused", 1),
        ("scontrol-show-config-refused", 1),
        ("slurm-valid-conf-refused", 4),
    ],
)
def test_valid_files_load(case, name, count):
    assert [run.jobs.end.notna().all() for run in case(name)] == [True] * count


@pytest.mark.slow
def test_holds_are_no_waits(case):
    for run in case("hold-counted-as-wait"):
        assert run.metrics["wait_mean_s"] == run.metrics["wait_p90_s"] == 0
        assert run.metrics["hold_mean_s"] > HOUR


def test_borrowers_of_weight_zero_evict_nobody(case):
    assert [set(run.attempts.outcome) for run in case("kueue-zero-weight")] == [{"finished"}] * 2


def test_workloads_are_a_trace(case):
    (printed,) = case("kueue-workloads")
    assert "kueue" in printed.lower()


def test_announced_maintenance_holds_a_long_job_back(case):
    (run,) = case("maintenance-reservation", "assume.maintenance_announced=true")
    assert set(run.attempts.outcome) == {"finished"}
    assert run.attempts.start.max() >= run.outages.end.max() > 0


def test_a_job_over_max_time_is_resubmitted_in_parts(case):
    (run,) = case("max-time-ignored")
    assert (run.attempts.end - run.attempts.start).max() <= 24 * HOUR
    assert warned(run, "resubmitted in parts")


def test_shard_jobs_are_not_taken_for_cpu_jobs(case):
    (printed,) = case("shard-jobs-skipped-as-no-gpu")
    assert "real load was higher" in printed
    assert "with no GPU" not in printed


@pytest.mark.slow
def test_two_users_do_not_share_an_exclusive_node(case):
    for run in case("slurm-exclusive-user"):
        assert run.jobs.start.max() == run.jobs.end.min()


def test_topology_yaml_gives_racks(case):
    for run in case("slurm-topology-yaml"):
        assert run.info["nodes_per_rack"] == 2


def test_nodes_in_no_partition_are_no_capacity(case):
    (run,) = case("slurm-unpartitioned-nodes")
    assert (sum(run.info["node_gpus"]), run.metrics["utilization"]) == (16, 1)
