"""Figures as files and as functions, and the numbers behind them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sim
from sim.analysis import gpu_hours, occupancy, timeline
from sim.analysis.run_data import RunData
from tests.report.pages import SCATTERED, svg_texts
from tests.support import EXAMPLE, HOUR, ROOT, job, python, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")


@pytest.fixture(scope="module")
def scattered():
    return replay(SCATTERED, nodes=2)


@pytest.mark.slow
def test_figure_files_replace_their_own_and_spare_others(schedsim, write, tmp_path):
    trace = write("one.csv", "job_id,submit,duration,gpus\na,0,60,1\n")
    assert (
        "Figures: o/figures" in schedsim("run", trace, "figures=true", "report=false", "out=o").out
    )
    folder = tmp_path / "o/figures"
    assert "Node" in svg_texts((folder / "nodes.svg").read_bytes())
    assert (folder / "nodes.png").read_bytes().startswith(b"\x89PNG")
    write("o/figures/mine.png", "mine")
    assert schedsim("run", trace, "report=false", "out=o").status == 0
    assert [path.name for path in folder.iterdir()] == ["mine.png"]

    (folder / "mine.png").rename(folder / "load.png")
    status, _, err = schedsim("report", "o", "figures=true")
    assert (status, "load.png" in err, (folder / "load.png").read_text()) == (2, True, "mine")
    assert "does not apply to report" in schedsim("report", "o", "csv=true").err


def test_every_function_draws_and_is_documented(scattered):
    documented = (ROOT / "docs/reference/reports.md").read_text(encoding="utf-8")
    results = sim.compare(pd.DataFrame(SCATTERED), replicates=1)
    for name in sim.figures.__all__:
        assert f"`{name}`" in documented
        given = results if name in ("differences", "heat_map", "means") else scattered
        assert getattr(sim.figures, name)(given).axes


def test_the_load_can_be_drawn_for_a_run_with_some_jobs_taken_out(scattered):
    kept = scattered.jobs.iloc[1:]
    attempts = RunData(replace(scattered, jobs=kept)).attempts
    assert attempts.gpus.notna().tolist() == attempts.job_id.isin(kept.job_id).tolist()
    assert sim.figures.load(replace(scattered, jobs=kept)).axes


def test_the_curve_of_waits_is_the_share_of_jobs_that_wait_longer(scattered):
    times, shares = sim.figures.waits(scattered).axes[0].lines[0].get_data()
    assert shares == pytest.approx(np.where(times < HOUR, 1 / 3, 0))


def test_functions_refuse_what_they_cannot_draw(scattered):
    for runs, words in (
        (scattered.jobs, "takes runs"),
        ([scattered] * 2, "same name"),
        ([], "runs"),
    ):
        with pytest.raises(sim.InputError, match=words):
            sim.figures.waits(runs)


@pytest.mark.slow
def test_importing_sim_leaves_matplotlib_alone():
    script = "import sim, sys; sim.simulate; print('matplotlib' in sys.modules)"
    assert python("-c", script, cwd=ROOT).strip() == "False"


def test_gpu_hours_add_up_and_agree_with_the_metrics():
    assume = {
        "outages": {"drains_per_node_day": 0.5, "failures_per_node_day": 0.5},
        "interactive": {"share": 0.3},
        "checkpoint_save": "20s",
    }
    run = sim.simulate({"gpus": 32, "users": 12, "span": "3d"}, "priority", assume=assume)
    hours, (start, end) = gpu_hours.by_use(RunData(run)), timeline.measured_span(run)
    assert hours.drop(["hardware", "scaling", "placement"]).min() > 0
    assert hours.sum() == pytest.approx(32 * (end - start) / HOUR)
    assert hours["repairs"] / hours.sum() == pytest.approx(run.metrics["outage_share"])
    shares = hours.drop("repairs") / hours.drop("repairs").sum()
    assert 1 - shares["idle"] == pytest.approx(run.metrics["utilization"])
    assert shares["lost work"] == pytest.approx(run.metrics["lost_share"])
    work = shares["useful work"] + shares["communication"]
    assert work == pytest.approx(run.metrics["goodput"], rel=1e-3)


def test_faster_hardware_makes_no_use_negative():
    run = sim.simulate(EXAMPLE, "fifo", cluster={"nodes": 3}, assume={"recorded_on": "v100"})
    hours = gpu_hours.by_use(RunData(run))
    assert run.metrics["hardware_share"] < 0 <= hours.min()
    assert 1 - hours["idle"] / hours.sum() == pytest.approx(run.metrics["utilization"])


def test_budgets_add_up_the_tree_and_follow_a_team_over_time(write):
    tree = "lab: {weight: 3, children: {a: {weight: 1}, b: {weight: 2}}}\nquiet: {weight: 1}\n"
    jobs = [job("a", 0, 4 * HOUR, 2, "a"), job("b", 0, HOUR, 4, "b"), job("c", 2 * HOUR, 9, 1, "b")]
    run = replay(jobs, accounts=write("tree.yaml", tree))
    table = gpu_hours.by_account(RunData(run))
    assert gpu_hours.in_tree_order(table.used) == ["lab", "lab/a", "lab/b", "quiet"]
    assert table.granted.tolist() == pytest.approx([12, 4, 8, 4])
    assert table.used.tolist() == pytest.approx([8, 4, 4, 0])
    course = gpu_hours.over_time(RunData(run), "lab/b", np.array([0.0, HOUR, 2 * HOUR]))
    assert np.array(course).tolist() == [[4, 4], [4, 0], [4, 0], [0, 0]]


def test_the_picture_has_each_gpus_holder_and_the_nodes_under_repair(write):
    plan = write("plan.csv", f"node,start,duration\n1,{HOUR},{HOUR}\n")
    run = replay(SCATTERED[:2], nodes=2, assume={"maintenance": plan})
    times = np.array([0.5, 2.5]) * HOUR
    early, late = occupancy.picture(RunData(run), ["speech"], times).T.tolist()
    assert early == [1] * 5 + [occupancy.IDLE] * 3 + [0] * 4 + [occupancy.IDLE] * 4
    assert (late.count(0), late.count(1)) == (4, 0)
    closed = occupancy.picture(RunData(run), [], run.outages.emptied.to_numpy(float))
    assert closed[8:, 0].tolist() == [occupancy.IN_REPAIR] * 8


def test_without_the_jobs_in_the_way_the_waiting_job_fits():
    run = sim.simulate({"gpus": 64, "users": 30, "span": "3d"}, "fair_share", warmup=0)
    attempts, span = RunData(run).attempts, timeline.measured_span(run)
    found = occupancy.worst_episodes(RunData(run), span, 1000)
    assert len(found) > 3
    stranded = run.metrics["fragmentation"] * 64 * (span[1] - span[0]) / HOUR
    assert sum(episode.gpu_hours for episode in found) == pytest.approx(stranded)
    for episode in found:
        running = attempts[(attempts.start <= episode.moment) & (episode.moment < attempts.end)]
        assert episode.job.gpus <= episode.stranded_gpus
        assert room_for(episode.job.gpus, running.drop(episode.in_the_way.index))
        assert not room_for(episode.job.gpus, running)


def room_for(gpus, running):
    placed = occupancy.allocations(running)
    free = np.sort(8 - np.bincount(placed.node, placed.gpus, 8))[::-1]
    parts = [8] * (gpus // 8) + [gpus % 8] * bool(gpus % 8)
    return (free[: len(parts)] >= parts).all()
