"""Forecasts from a site's folder, in cases whose answer is evident."""

import json
import re
import warnings
from datetime import datetime
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

import sim
from tests.forecasting.sites import NOW, Site
from tests.support import DAY, HOUR, ROOT

BANDS = ["start_p10", "start_p50", "start_p90"]


@pytest.fixture
def site(tmp_path):
    """Two nodes. Ann's jobs have always used their whole hour, and one runs on n1 since 10 min."""
    site = Site(tmp_path / "site")
    for number in range(40):
        site.ran(60 * DAY + 2 * HOUR * number, HOUR)
    site.running(1, 600, "n1")
    return site


def forecast(site, **keys):
    """The table by job id, with times from now, and its warnings."""
    with warnings.catch_warnings(action="ignore", category=sim.ReplayWarning):
        table = sim.forecast(site.write(), **{"forks": 9} | keys)
    assert table.attrs["now"] == NOW
    table[BANDS] -= NOW
    return table.set_index("job_id"), " ".join(table.attrs["warnings"])


def test_a_consistent_snapshot_has_no_warning_and_each_job_its_turn(site):
    site.running(2, 1200, "n2")
    for job_id in (3, 4, 5):
        site.pending(job_id, 100 - job_id)
    jobs, said = forecast(site)
    assert said == ""
    assert jobs.start_p50.to_dict() == pytest.approx({"3": 2400, "4": 3000, "5": 6000}, abs=1)
    assert jobs.place.tolist() == [1, 2, 3]
    assert set(jobs.reason) == {"GPUs: it needs 8, and may have 0"}
    assert jobs.start_p50.between(jobs.start_p10, jobs.start_p90).all()


def test_what_holds_each_job(site):
    site.pending(2, after="afterok:1(unfulfilled)", reason="Dependency", gpus=1)
    site.pending(3, reason="JobHeldUser")
    site.pending(4, after="afterany:3(unfulfilled)", reason="Dependency")
    site.pending(5, reason="BeginTime", start=NOW + 900, gpus=1)
    site.pending(6, gpus=24)
    site.pending(7, limit=3 * DAY, reason="PartitionTimeLimit")
    site.pending("8_[0-4:2%1]", gpus=1)
    site.pending(9, after="singleton(unfulfilled)", reason="Dependency", name="j1", gpus=1)
    jobs, _ = forecast(site, exact=True)
    starts = {"2": 3000, "5": 900, "8_0": 0, "8_2": 3600, "8_4": 7200, "9": 3000}
    assert jobs.start_p50.dropna().to_dict() == starts
    kinds = jobs.reason.str.partition(":")[0].drop(["8_2", "8_4"])
    assert kinds.to_dict() == {
        **dict.fromkeys(["2", "4", "9"], "dependency"),
        **dict.fromkeys(["6", "7"], "never"),
        "3": "a hold, until somebody releases it",
        "5": "its begin time",
        "8_0": "nothing",
    }
    assert jobs.slurm_reason["3"] == "JobHeldUser"


def test_a_wait_that_no_replay_could_end_has_no_forecast(site):
    site.pending(2, after="afterok:555(unfulfilled)", reason="Dependency")
    site.pending(3, after="afterok:1(unfulfilled)?afterok:2(unfulfilled)", reason="Dependency")
    site.pending(4, reason="InvalidQOS")
    jobs, _ = forecast(site)
    assert jobs.start_p50.isna().all()
    assert jobs.reason.to_dict() == {
        "2": "dependency: on 555, which is not replayed",
        "3": "dependency: in a form that is not modelled",
        "4": "never: Slurm says InvalidQOS",
    }


def test_each_task_awaits_its_own_under_aftercorr(site):
    site.running("9_0", 1200, "n2", gpus=1)
    site.pending("9_[1%1]", gpus=1, reason="JobArrayTaskLimit")
    site.pending("11_[0-1]", gpus=1, after="aftercorr:9_*(unfulfilled)", reason="Dependency")
    starts = forecast(site, exact=True)[0].start_p50.to_dict()
    assert starts == {"9_1": 2400, "11_0": 2400, "11_1": 6000}


def test_a_requeued_job_starts_over_and_an_id_means_its_latest_job(site):
    site.ran(5000, 3300, job_id=5, user="bo")
    site.ran(9 * DAY, 60, job_id=6, user="bo")
    site.running(5, 60, "n2")
    site.pending(6, reason="BeginTime", start=NOW + 2 * HOUR)
    site.pending(7, after="afterok:5(unfulfilled)", reason="Dependency")
    jobs, said = forecast(site, exact=True)
    assert (jobs.start_p50.to_dict(), said) == ({"7": 3540, "6": 2 * HOUR}, "")


def test_a_suspension_uses_none_of_the_time_limit(site):
    site.running(2, 3000, "n2")
    site.pending(3, gpus=16)
    lines = (site.write() / "jobs.txt").read_text().splitlines()
    paused = lines.pop().replace("00:50:00", "00:01:00") + "|00:49:00"
    rows = [f"{lines[0]}|Suspended", *(f"{line}|00:00:00" for line in lines[1:]), paused]
    site.files["jobs.txt"] = "\n".join(rows)
    jobs, said = forecast(site, exact=True)
    assert (jobs.start_p50["3"], "stale" in said) == (3540, False)


@pytest.mark.slow
def test_local_times_need_their_zone(site):
    def local(found):
        return f"{datetime.fromtimestamp(int(found[0]), ZoneInfo('Asia/Tokyo')):%Y-%m-%dT%H:%M:%S}"

    site.pending(2, gpus=16)
    for name in ("jobs.txt", "squeue.txt"):
        site.files[name] = re.sub(r"\b\d{10}\b", local, (site.write() / name).read_text())
    with pytest.warns(sim.ReplayWarning, match="Set trace.timezone"):
        sim.forecast(site.write(), forks=9)
    table = sim.forecast({"file": site.write(), "timezone": "Asia/Tokyo"}, forks=9, exact=True)
    assert table.start_p50.tolist() == [NOW + 3000]


def test_a_running_job_counts_against_its_users_limit(site):
    site.pending(2)
    jobs, _ = forecast(site, limits={"jobs_per_user": 1})
    assert jobs.start_p50["2"] == 3000
    assert jobs.reason["2"].startswith("limit")


@pytest.mark.slow
def test_a_job_keeps_clear_of_maintenance_unless_it_is_shorter(site):
    site.files["reservations.txt"] = (
        f"Name|Start|End|NodeName|Flags\nfix|{NOW + 3000}|{NOW + 9000}|n[1-2]|MAINT"
    )
    jobs, _ = forecast(site, job={"gpus": 8, "time_limit": "1h", "user": "ann"}, exact=True)
    assert (jobs.start_p50["new"], jobs.reason["new"]) == (9000, "reservation: fix")
    others = {own["change"]: own["start_p50"] - NOW for own in jobs.attrs["new_job"]}
    assert others == {"": 9000, "time limit 30 min": 0, "time limit 15 min": 0}


@pytest.mark.slow
def test_another_partition_is_offered(site, schedsim):
    site.conf = "PartitionName=first Nodes=n1\nPartitionName=brief Nodes=n2 MaxTime=10"
    asked = ("job.gpus=8", "job.time_limit=1h", "job.user=ann", "job.partition=first", "forks=9")
    status, out, _ = schedsim("forecast", site.write(), *asked, "out=o")
    assert status == 0
    assert "would likely start in 50 min" in out
    assert "Likely sooner: partition gpu." in out
    assert "never: longer than" in next(line for line in out.splitlines() if "brief" in line)


@pytest.mark.slow
def test_a_user_without_jobs_is_in_the_account_that_lists_them(site):
    listing = "Parent - 'root'\nAccount - 'teama'\nAccount - 'lab'\nParent - 'lab'\nUser - 'cy'"
    site.files["tree.cfg"] = f"Cluster - 'c'\n{listing}"
    assert forecast(site, job={"gpus": 1, "user": "cy"})[0].account["new"] == "lab"
    jobs, said = forecast(site, job={"gpus": 1, "user": "dee"})
    assert (jobs.account["new"], "Set job.account" in said) == ("teama", True)


@pytest.mark.parametrize("state", ["IDLE+DRAIN", "IDLE+NOT_RESPONDING"])
def test_a_closed_node_returns_as_earlier_ones_did(site, state):
    site.states[2] = state
    earlier = [f"n2|{NOW - n * DAY}|{NOW - n * DAY + 1800}|DRAIN" for n in range(1, 40)]
    site.files["events.txt"] = "\n".join(
        ["NodeName|Start|End|State", *earlier, f"n2|{NOW - 1000}|Unknown|DRAIN"]
    )
    site.pending(2)
    jobs, _ = forecast(site)
    assert (jobs.start_p50["2"], jobs.reason["2"]) == (800, "nodes that are down or drained")


@pytest.mark.parametrize(("usage", "first"), [((10**6, 0), "3"), ((0, 10**6), "2")])
def test_sshares_usage_decides_who_goes_first(site, usage, first):
    site.conf = "PriorityType=priority/multifactor\nPriorityWeightFairshare=1000"
    rows = [
        f" team{u[0]}||1|{own}\n  team{u[0]}|{u}|1|{own}"
        for u, own in zip(("ann", "bo"), usage, strict=True)
    ]
    site.files["sshare.txt"] = "\n".join(
        ["Account|User|RawShares|RawUsage", "root|||1000000", *rows]
    )
    site.pending(2, user="ann")
    site.pending(3, user="bo")
    assert forecast(site)[0].query("start_p50 == 0").index.tolist() == [first]


@pytest.mark.parametrize("policy", ["fair_tree", "fair_share"])
def test_without_sshare_the_history_does(site, policy):
    site.conf = "PriorityType=priority/multifactor\nPriorityWeightFairshare=1000"
    site.files["tree.cfg"] = "Cluster - 'c'\nParent - 'root'\nAccount - 'teama'\nAccount - 'teamb'"
    site.ran(2 * DAY, DAY, user="bo", limit=DAY)
    site.pending(2, 90, user="bo")
    site.pending(3, user="ann")
    assert forecast(site, policy=policy)[0].start_p50["3"] == 0


def stale_sacct(site):
    site.ran(2 * HOUR, 600, job_id=7, state="RUNNING", nodes="n2", limit=DAY)


def overfull(site):
    site.running(7, 60, "n1")
    site.running(8, 60, "n2")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (stale_sacct, "1 job running that squeue.txt lacks, taken to have ended: 7"),
        (overfull, "no room for 1 running job"),
        (lambda site: site.running(7, 60, "n1"), "put on others: 7"),
        (lambda site: site.running(7, 2 * HOUR, "n2"), "well past their time limits: 7"),
        (lambda site: site.files.update({"epoch.txt": str(NOW - HOUR)}), "not one snapshot"),
        (lambda site: site.files.update({"squeue.txt": None}), "has no squeue.txt"),
        (lambda site: site.states.update({1: "DOWN"}), "nodes.txt has as down"),
        (lambda site: site.states.update({2: "MIXED AllocTRES=gres/gpu=80"}), "80 GPUs in use"),
        (lambda site: site.pending("9_[1-5,7..."), "cut short"),
        (lambda site: site.pending(9, DAY, gpus=1, reason="Licenses"), "too early: 9 (Licenses)"),
    ],
)
def test_an_inconsistent_snapshot_is_named(site, spoil, words):
    site.pending(2, gpus=1)
    spoil(site)
    assert words in forecast(site)[1]


@pytest.mark.slow
def test_the_example_is_stale_and_its_files_are_documented(schedsim, tmp_path):
    done = schedsim("forecast", ROOT / "traces" / "example_site", "forks=9", "csv=true", "out=o")
    assert (done.status, "The snapshot is stale" in done.err) == (0, True)
    table = pd.read_parquet(tmp_path / "o" / "forecast.parquet")
    assert sorted(table.job_id) == ["32", "33_2", "33_3"]
    assert table.start_p10.min() >= 1798585910
    assert (
        pd.read_csv(tmp_path / "o" / "forecast.csv").start_p50.tolist() == table.start_p50.tolist()
    )
    about = json.loads((tmp_path / "o" / "forecast.json").read_text())
    page = (ROOT / "docs/reference/forecast.md").read_text()
    assert {name for name in (*table, *about) if f"`{name}`" not in page} == {"kind", "format"}


def test_an_empty_queue(site, schedsim):
    assert "no job is pending" in schedsim("forecast", site.write(), "out=o").out


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["job.user=ann"], "needs job.gpus"),
        (["job.gpu=1"], "gpus"),
        (["job.gpus=1", "job.partition=gpo"], "Did you mean gpu"),
        (["forks=2"], "forks"),
        (["at=soon"], "neither a date"),
        (["at=1999-01-01"], "before the first job"),
        (["trace.load=0.5"], "trace.load changes"),
        (["trace.demand=2"], "trace.demand changes"),
        (["policy=fifo,easy"], "takes one"),
        (["policy=sjf"], "knows true durations"),
        (["replicates=3"], "forks=N"),
    ],
)
def test_bad_keys(site, schedsim, tmp_path, args, words):
    status, _, err = schedsim("forecast", site.write(), *args, "out=o")
    assert (status, words in err, (tmp_path / "o").exists()) == (2, True, False)


def test_a_queue_that_a_spreadsheet_has_saved(site):
    site.pending("8_[0-1]", gpus=1)
    site.queue[-1][1] = "8.0"
    assert forecast(site)[0].index.tolist() == ["8_0", "8_1"]
    site.queue[-1][0], site.queue[-1][7] = "#N/A", "#N/A"
    with pytest.raises(sim.InputError, match="line 3: '#N/A' is not the state"):
        forecast(site)


def test_squeues_default_columns_are_refused(site):
    site.files["squeue.txt"] = "JOBID|PARTITION|NAME|USER|ST|TIME\n1|gpu|a|ann|R|0:01"
    with pytest.raises(sim.InputError, match=r"lacks columns .* STATE"):
        forecast(site)
