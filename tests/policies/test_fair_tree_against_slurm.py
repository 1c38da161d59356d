"""Recordings of real Slurm: snapshots of its ranks, single experiments and whole schedules."""

import pandas as pd
import pytest

from sim.policies.fair_tree.tree import Tree
from sim.sites.accounts_file import AccountsFile
from tests.direct import replay
from tests.support import MIN, job, outside_data, starts, victims

SNAPSHOTS = "01_zero_usage 02_two_users 03_ties 04_distinct 05_parent 06_zero_shares 07_reshare"


def recording(name):
    return pd.read_csv(outside_data(f"slurm/{name}"), sep="|", comment="#")


def site(name, **keys):
    folder = outside_data(f"slurm/schedules/{name}")
    files = {"slurm_conf": folder / "slurm.conf", "qos_file": folder / "qos.psv"}
    return {"name": "fair_tree", **files, **keys}


@pytest.mark.parametrize("name", SNAPSHOTS.split())
def test_snapshots_give_slurms_fair_share_and_level_fs(name):
    name = f"fairtree/{name}/sshare.psv"
    tree = Tree(AccountsFile(outside_data(f"slurm/{name}"), None).accounts, [])
    usage = [one.entry.raw_usage for one in tree.associations]
    factors, ours = tree.fair_shares(usage), {}
    for parent in tree.associations:
        for level, one in tree.level_fs(parent, usage):
            names = one.entry.path.split("/")
            key = tuple(names[-2:]) if one.is_user else (names[-1], "")
            ours[key] = {"LevelFS": level, "FairShare": factors[one.number]}
    table = recording(name).fillna({"User": ""})
    table = table.set_index([table.Account.str.strip(), "User"])
    for column in ("LevelFS", "FairShare"):
        slurms = table[column].dropna().to_dict()
        assert len(slurms) >= 12
        assert {key: ours[key][column] for key in slurms} == pytest.approx(slurms, abs=1e-6)


def micro(name, durations=None, changes=None):
    """The experiment's jobs, and when Slurm started each."""
    table = recording(f"micro/{name}.txt").drop_duplicates("JobID")
    zero, jobs = table.Submit.min(), []
    for one in table.itertuples():
        asked = dict(pair.split("=") for pair in one.ReqTRES.split(","))
        row = job(one.JobName, one.Submit - zero, 600, int(asked["gres/gpu"]), qos=one.QOS)
        row |= {"time_limit": one.TimelimitRaw * MIN, "nodes": int(asked["node"])}
        row["duration"] = (durations or {}).get(one.JobName, 600)
        jobs.append(row | (changes or {}).get(one.JobName, {}))
    began = pd.to_numeric(table.Start, errors="coerce") - zero
    return jobs, began.set_axis(table.JobName).dropna().to_dict(), table


def started_by(run, time):
    return {name: start for name, start in starts(run).items() if start <= time}


@pytest.mark.parametrize("name", ["equal", "fourth_completes", "overshoot", "small_first"])
def test_the_same_victims(name):
    jobs, began, table = micro(f"victims_{name}")
    policy = {"name": "fair_tree", "qos_file": site("preempt")["qos_file"], "preempt_type": "qos"}
    run = replay(jobs, policy)
    assert victims(run) == sorted(table.JobName[table.State == "PREEMPTED"])
    assert starts(run) == pytest.approx(began, abs=1)
    assert set(run.jobs.wait_held[run.jobs.preemptions > 0]) == {121}


def test_a_reservation_covers_whole_nodes():
    jobs, began, _ = micro("whole_node_reservation", {"run6": 40, "short2": 10})
    assert starts(replay(jobs, site("fifo"), 4)) == pytest.approx(began, abs=1)


def test_the_second_blocked_job_reserves_too(write):
    """Slurm's jobs named their nodes. Here a GPU type of its own holds `first` to n1."""
    nodes = (f"NodeName=n{n} Gres=gpu:{kind}:8" for n, kind in enumerate("abbc", 1))
    cluster = {"file": write("slurm.conf", "\n".join(nodes))}
    types = {"wall": "c", "on1": "a", "on2": "b", "first": "a"}
    changes = {name: {"gpu_type": kind} for name, kind in types.items()}
    jobs, began, _ = micro("second_job_also_reserves", {"short": 5}, changes)
    ours, easy = (
        started_by(replay(jobs, policy, None, None, cluster=cluster), 24)
        for policy in (site("fifo"), "easy")
    )
    assert ours == pytest.approx(began, abs=1)
    assert "long" in easy


def test_backfill_does_not_plan_for_the_end_of_an_exemption():
    jobs, began, _ = micro("exempt_time_lets_backfill_delay_preemptor", {"high": 60})
    run = replay(jobs, site("preempt"), 4)
    assert starts(run) == pytest.approx(began, abs=1)
    assert victims(run) == ["low1", "low2"]


def schedule(name):
    folder = outside_data(f"slurm/schedules/{name}")
    cluster, tree = {"file": folder / "slurm.conf"}, folder / "sacctmgr_dump.cfg"
    run = replay(folder / "sacct.psv", site(name), None, None, cluster=cluster, accounts=tree)
    table = recording(f"schedules/{name}/sacct.psv")
    rows = table.groupby(table.JobID.astype(str))
    slurms = rows.End.max() - rows.Submit.min() - rows.ElapsedRaw.sum()
    return run.jobs.set_index("job_id").wait, slurms


@pytest.mark.parametrize("name", ["strict", "fifo_pool"])
def test_slurms_starts_job_by_job(name):
    ours, slurms = schedule(name)
    assert len(ours) == 90
    assert ((ours - slurms).abs() <= 3).sum() >= 85


@pytest.mark.parametrize("name", ["fifo", "fifo_pool", "fair", "fair_pool", "preempt"])
def test_backfill_gives_slurms_mean_wait(name):
    ours, slurms = schedule(name)
    assert ours.mean() == pytest.approx(slurms.mean(), rel=0.15)
