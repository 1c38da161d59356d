import pandas as pd
import pytest

import sim
from sim.analysis import findings, robustness
from tests.report.pages import first_page_in, page_in, text_in
from tests.support import HOUR, job

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")


def change(before, after, detectable, **more):
    about = {"cell": "new", "by": "all", "group": "all", "metric": "wait_mean_s"}
    values = {"before": before, "after": after, "difference": after - before}
    return pd.DataFrame([about | values | {"detectable": detectable} | more])


@pytest.mark.parametrize(
    ("assumed", "otherwise", "outcome"),
    [
        ((900, 300, True), (600, 400, True), "holds"),
        ((900, 300, True), (600, 400, False), "holds"),
        ((900, 300, True), (600, 601, True), "vanishes"),
        ((900, 300, True), (600, 900, True), "flips"),
        ((900, 300, False), (600, 1900, False), "flips"),
        ((900, 800, False), (800, 900, False), "holds"),
        ((900, 899, False), (600, 900, True), "appears"),
        ((900, 700, False), (900, 500, True), "appears"),
    ],
)
def test_what_becomes_of_a_conclusion(assumed, otherwise, outcome):
    found = robustness.outcomes(findings.graded(change(*assumed)), change(*otherwise))
    assert found.outcome.tolist() == [outcome]


def contested(**known):
    """Each day a long job holds the node. Only by priority can the short ones get past it."""
    long = [job(f"l{day}", day * 24 * HOUR, 10 * HOUR, 8, "long") for day in range(20)]
    short = [
        job(f"s{n}", n // 6 * 24 * HOUR + (1 + n % 6) * HOUR, 600, 8, "short") for n in range(120)
    ]
    return pd.DataFrame([*long, *short]).assign(**known)


@pytest.mark.slow
def test_it_says_what_holds_what_does_not_and_what_to_find_out(schedsim, tmp_path):
    contested(min_runtime=0).to_csv("t.csv", index=False)
    args = ("t.csv", "policy=fifo,priority", "cluster.nodes=1", "replicates=1", "workers=1")
    out = " ".join(schedsim("compare", *args, "sensitivity=true", "out=o").out.split())
    table = pd.read_parquet("o/sensitivity.parquet")
    assert list(table.assumption.unique()) == ["priorities", "checkpoints", "load"]
    means = table.query("by == 'all' and metric == 'wait_mean_s'").set_index("setting").difference
    assert (means["assume.priorities=[1]"], means["assume.restart_cost=10m"] < -HOUR / 2) == (
        0,
        True,
    )
    for text in (out, first_page_in(tmp_path / "o")):
        assert "If all jobs have one priority, the change in the average wait vanishes" in text
        assert "Most worth finding out: the real priorities." in text
    page = page_in(tmp_path / "o")
    assert "Vanishes if all jobs have one priority" in text_in(page)
    schedsim("report", "o")
    assert page_in(tmp_path / "o") == page


@pytest.mark.slow
def test_what_the_trace_states_is_not_varied_and_each_cluster_keeps_its_load():
    jobs = contested(priority=0, min_runtime=0)
    keys = {"replicates": 1, "sensitivity": True, "objective": "wait_mean_s"}
    table = sim.sweep(jobs, {"cluster.nodes": [1, 2]}, "fifo", **keys)
    found = pd.DataFrame(table.attrs["sensitivity"]).query(
        "by == 'all' and metric == 'wait_mean_s'"
    )
    assert found[["assumption", "outcome"]].to_numpy().tolist() == [["load", "holds"]] * 2
    assert found.after.tolist() == [0, 0]  # at the small cluster's load, two nodes would queue too


@pytest.mark.slow
def test_the_load_moves_by_a_tenth_even_where_the_replay_stops_early(tmp_path):
    late = [job(f"late{n}", 25 * 24 * HOUR + n, 20 * HOUR, 8, "long") for n in range(30)]
    jobs = pd.concat([contested(), pd.DataFrame(late)]).assign(priority=0, min_runtime=0)
    keys = {"cluster": {"nodes": 1}, "until": "15d", "replicates": 1, "report": False}
    results = sim.compare(jobs, ["fifo", "easy"], sensitivity=True, out=tmp_path, **keys)
    table = pd.read_parquet(tmp_path / "sensitivity.parquet")
    loads = table.query("assumption == 'load' and metric == 'offered_load'").before
    assert (loads / results.offered_load[0]).tolist() == pytest.approx([0.9, 1.1], rel=0.06)


@pytest.mark.slow
def test_a_gain_that_needs_jobs_to_resume_is_tried_without_that(tmp_path):
    keys = {"cluster": {"nodes": 1}, "replicates": 1, "report": False, "sensitivity": True}

    def lost_hours(jobs):
        sim.compare(jobs, ["fifo", "priority"], out=tmp_path, **keys)
        table = pd.read_parquet(tmp_path / "sensitivity.parquet")
        return table.query("by == 'all' and metric == 'lost_gpu_hours'").set_index("setting").after

    jobs = contested(min_runtime=0).assign(priority=lambda jobs: (jobs.duration < HOUR) * 1)
    lost = lost_hours(jobs)
    assert lost["assume.non_resumable=0.25"] > lost["assume.checkpoint_interval=10m"]
    assert "assume.non_resumable=0.25" not in lost_hours(jobs.assign(resumable=True))
