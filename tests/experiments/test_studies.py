import json

import numpy as np
import pandas as pd
import pytest

import sim
from sim.scenario.notes import Notes
from sim.scenario.replicates import resample_users
from tests.support import DAY, EXAMPLE, HOUR, job, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")


@pytest.mark.slow
def test_a_comparison_says_who_gains_who_pays_and_what_it_costs(schedsim):
    jobs = [
        job("long", 0, 10 * HOUR, 8, "bulk", priority=0),
        job("urgent", HOUR + 900, HOUR, 8, "rush", priority=1),
        job("late", DAY, 60, 1, "idle", priority=0),
    ]
    pd.DataFrame(jobs).to_csv("t.csv", index=False)
    args = ("policy=fifo,priority", "cluster.nodes=1", "price=2", "replicates=3", "report=false")
    out = schedsim("compare", "t.csv", *args, "out=o").out
    out = " ".join(out.split())
    assert "The average wait for team bulk rises from 0 s to 1 h." in out
    assert "clearly longer for 1 of 3 teams" in out
    changes = pd.read_parquet("o/differences.parquet").set_index(["group", "metric"]).difference
    assert changes["bulk", "lost_gpu_hours"] == pytest.approx(8 * 900 / HOUR, abs=0.3)
    assert changes["all", "lost_cost"] == pytest.approx(2 * changes["bulk", "lost_gpu_hours"])
    assert changes["rush", "lost_cost"] == 0
    assert changes["rush", "wait_mean_s"] == pytest.approx(-8.75 * HOUR, abs=120)


@pytest.mark.parametrize("gaming", [{}, {"squat": 1, "split": 0.5}])
def test_each_grouping_adds_up_to_the_run(tmp_path, gaming):
    lab = {"gpus": 32, "users": 12, "span": "4d"}
    settings = {"assume": {"gaming": gaming}, "replicates": 1, "out": tmp_path, "report": False}
    teams = sim.compare(lab, [{"window": "1d"}], by="team", **settings)
    (run,) = (sim.load_run(marker.parent) for marker in tmp_path.rglob("run.json"))
    assert teams.fairness.min() == pytest.approx(run.metrics["fairness_worst"])
    hours = 32 * (run.jobs.submit[run.jobs.state != "rejected"].max() - DAY) / HOUR
    expected = {name: run.metrics[name] for name in ("preemptions", "lost_gpu_hours")}
    expected |= {"jobs": run.metrics["jobs_measured"]}
    expected |= {"goodput_gpu_hours": run.metrics["goodput"] * hours}
    assert min(expected.values()) > 0
    for _, rows in pd.read_parquet(tmp_path / "groups.parquet").groupby("by"):
        assert rows[list(expected)].sum().to_dict() == pytest.approx(expected)


@pytest.mark.slow
def test_a_sweep_recommends_confirms_and_rebuilds_its_page(schedsim, tmp_path):
    grid = ("cluster.nodes=3,2", "policy.max_protection=8h,0")
    aim = ("objective=wait_mean_s", "require=preemptions<=10,wait_max_s[team=*]<9d")
    status, out, _ = schedsim("sweep", EXAMPLE, *grid, *aim, "replicates=2", "csv=true", "out=o")
    results, fresh = (pd.read_parquet(f"o/{name}.parquet") for name in ("results", "confirmation"))
    means = results.groupby("cell")[["wait_mean_s", "preemptions"]].mean()
    best = means[means.preemptions <= 10].wait_mean_s.idxmin()
    assert (status, best == means.wait_mean_s.idxmin()) == (0, False)
    assert json.loads((tmp_path / "o/recommendation.json").read_text())["cell"] == best
    assert f"Recommended: {best}." in out
    assert best in set(fresh.cell)
    assert not set(fresh.replicate) & set(results.replicate)

    page = (tmp_path / "o/report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("Heat maps", "Curves", "Pareto front", "Confirmed on 3"))
    assert schedsim("report", "o").status == 0
    assert (tmp_path / "o/report.html").read_text(encoding="utf-8") == page
    replay(EXAMPLE, out=tmp_path / "o", report=False)
    assert not {"runs", "groups.csv", "pareto.parquet"} & {
        p.name for p in (tmp_path / "o").iterdir()
    }


@pytest.mark.slow
def test_a_sweep_warns_of_settings_that_change_nothing_and_of_a_short_trace():
    with pytest.warns(sim.ReplayWarning) as caught:
        sim.sweep(EXAMPLE, {"policy.window": ["1h", "90d"]}, cluster={"nodes": 99}, replicates=1)
    said = " ".join(str(warning.message) for warning in caught)
    assert "Every cell gives the same schedule" in said
    assert "too short to judge a window of 90 d" in said
    grid = {"cluster.nodes": [2, 99], "policy.interval": ["1m", "2m"]}
    with pytest.warns(sim.ReplayWarning, match="Every value of policy.interval gives the same"):
        sim.sweep(EXAMPLE, grid, "fifo", replicates=1)


def test_resampling_keeps_teams_and_each_users_rhythm():
    jobs = pd.DataFrame(
        job(f"{user}-{day}", day * DAY + n * HOUR, 60, 1, user[0], user=user)
        for day in range(11)
        for n, user in enumerate(["a1", "a2", "a3", "a4", "b1", "b2"])
    )
    jobs = jobs.assign(eligible=jobs.submit + 5, start=np.nan, measured=jobs.submit >= 2 * DAY)
    copies = [resample_users(jobs, np.random.default_rng(n), Notes()) for n in range(4)]
    assert len({frozenset(copy.user) for copy in copies}) > 1
    for copy in copies:
        assert copy.groupby("account").user.nunique().to_dict() == {"a": 4, "b": 2}
        assert copy.job_id.is_unique
        assert set((copy.submit % DAY).groupby(copy.user).nunique()) == {1}
        assert set(copy.eligible - copy.submit) == {5}
        assert copy.measured.equals(copy.submit >= 2 * DAY)
    with pytest.raises(sim.InputError, match="needs users"):
        resample_users(jobs.assign(user=""), np.random.default_rng(0), Notes())


def test_cells_share_their_resampled_users():
    results = sim.compare({"gpus": 16, "users": 30, "span": "2d"}, resample="users", replicates=2)
    counts = results.pivot(index="replicate", columns="cell", values="jobs_measured")
    assert counts.priority.equals(counts.fair_share)
    assert counts.priority.nunique() == 2


@pytest.mark.slow
@pytest.mark.parametrize("feedback", ["assume.closed_loop=true", "assume.backlog=2"])
def test_users_who_react_have_the_same_jobs_measured_over_other_spans(schedsim, feedback):
    jobs = (job(f"j{n}", n * HOUR, HOUR, 8, user="u") for n in range(40))
    pd.DataFrame(jobs).assign(gpus=[8, 16] * 20, submit=lambda t: t.submit // 2).to_csv("t.csv")
    args = ("t.csv", "policy=fifo", "cluster.nodes=2,4", feedback, "replicates=1", "report=false")
    _, _, err = schedsim("compare", *args, "warmup=3h", "out=o")
    assert "Submissions follow the schedule" in err
    # A closed loop is measured up to the trace's own end, which all cells share.
    assert ("The measured spans differ" in err) == ("backlog" in feedback)
    assert "The measured spans differ" not in schedsim("compare", *args, "until=9h").err
