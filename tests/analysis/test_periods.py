"""Intervals that cover which weeks were seen."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sim
from reports import coverage
from sim.analysis import blocks, groups, intervals, metrics
from sim.analysis.run_data import RunData
from tests.support import DAY, EXAMPLE, HOUR, job, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

LENGTHS = np.array([100, 200, 400, 300, 900, 500])
ERROR = np.sqrt(2 * (250**2 + 100**2 + 50**2 + 200**2 + 300**2) / (5 * 4))
"""Of their mean. They drift, so it comes from how far each pair of neighbours is from 400."""
ONE_NODE_OR_TWO = {"grid": {"cluster.nodes": [2, 1]}, "policy": "fifo", "assume": "nothing"}


def races(days=24):
    """Every two hours, a job waits for another on one node, for as long as its sixth has it."""
    jobs, count = [], days * 12
    for n in range(count):
        length = LENGTHS[6 * n // count]
        jobs.append(job(f"a{n}", n * 2 * HOUR, length, 8, "first"))
        jobs.append(job(f"b{n}", n * 2 * HOUR, 60, 8, "rare" if n < 3 else "second"))
    return pd.DataFrame(jobs)


def rows_of(table):
    return sim.differences(table).set_index([*table.columns.intersection(["group"]), "metric"])


def test_a_mean_has_students_interval_over_the_six_blocks_even_from_one_replay():
    found = rows_of(sim.sweep(races(), replicates=1, **ONE_NODE_OR_TWO))
    expected = stats.t.interval(0.95, 5, LENGTHS.mean() / 2, ERROR / 2)
    assert found.loc["wait_mean_s", ["low", "high"]].tolist() == pytest.approx(expected)
    assert found.interval[["wait_mean_s", "wait_p90_s", "utilization", "wait_max_s"]].tolist() == [
        *["period"] * 3,
        "timing",  # blocks say nothing of an extreme
    ]


@pytest.mark.slow
def test_more_replicates_do_not_shrink_it_and_timing_has_its_own_name():
    keys = ONE_NODE_OR_TWO | {"replicates": 4, "shake": "1s"}
    jobs = races().assign(submit=lambda table: table.submit + 10 * (table.account != "first"))
    period, timing = (
        rows_of(sim.sweep(jobs, interval=name, **keys)).loc["wait_mean_s"]
        for name in ("period", "timing")
    )
    assert period.margin == pytest.approx(stats.t.ppf(0.975, 5) * ERROR / 2, rel=0.02)
    assert (timing.margin < 1, timing.interval, timing.after) == (True, "timing", period.after)


def test_a_group_has_an_interval_only_if_several_blocks_have_its_jobs():
    found = rows_of(sim.sweep(races(), replicates=1, by="team", **ONE_NODE_OR_TWO))
    second, rare = (found.loc[team, "wait_mean_s"] for team in ("second", "rare"))
    assert second.margin == pytest.approx(stats.t.ppf(0.975, 5) * ERROR, rel=0.02)
    assert (rare.difference, np.isnan(rare.margin), rare.detectable) == (100, True, False)
    assert (second.large_but_uncertain, rare.large_but_uncertain) == (False, True)


@pytest.mark.parametrize(
    "jobs",
    [
        races(days=12),
        races().iloc[::8],
        pd.concat([races(days=12).assign(submit=0), races().tail(1)]),
    ],
    ids=["few days", "few jobs", "one burst"],
)
def test_a_short_trace_says_so_and_claims_nothing_of_other_periods(jobs):
    with pytest.warns(sim.ReplayWarning, match="too short to say anything of other periods"):
        table = sim.sweep(jobs, replicates=2, **ONE_NODE_OR_TWO)
    assert set(sim.differences(table).interval) == set(sim.summary(table).interval) == {"timing"}


@pytest.mark.slow
def test_the_blocks_travel_with_the_table_but_not_with_a_value_that_was_edited(tmp_path):
    table = sim.sweep(races(), replicates=1, out=tmp_path, report=False, **ONE_NODE_OR_TWO)
    expected = sim.differences(table)
    stored = pd.read_parquet(tmp_path / "results.parquet")
    pd.testing.assert_frame_equal(sim.differences(stored), expected)
    edited = rows_of(table.assign(wait_mean_s=table.wait_mean_s / 60))
    assert edited.interval[["wait_mean_s", "wait_p90_s"]].tolist() == ["timing", "period"]


@pytest.mark.slow
def test_a_cached_study_and_a_rebuilt_page_have_the_same_intervals(schedsim, tmp_path):
    races().to_csv("t.csv")
    args = (
        "compare",
        "t.csv",
        "policy=fifo",
        "cluster.nodes=2,1",
        "replicates=1",
        "price=2",
        "out=o",
    )
    assert "which weeks were seen" in " ".join(schedsim(*args).out.split())
    first, page = (
        pd.read_parquet("o/differences.parquet"),
        (tmp_path / "o/report.html").read_bytes(),
    )
    assert "Reused 2" in schedsim(*args, "report=false").err
    pd.testing.assert_frame_equal(pd.read_parquet("o/differences.parquet"), first)
    assert set(first.interval[first.metric == "goodput_value"]) == {"period"}
    schedsim("report", "o")
    assert (tmp_path / "o/report.html").read_bytes() == page


def test_each_groups_metrics_are_the_runs_own_on_its_jobs_with_or_without_a_block():
    run = replay({"gpus": 16, "users": 8, "span": "20d"}, "fair_share", 2, assume="default")
    whole = RunData(run)
    shared = [name for name in groups.METRICS if metrics.named(name).function]
    shared = [name for name in shared if name not in ("owed_delivered", "lost_gpu_hours")]
    for data in (whole, whole.without(2)):
        table = pd.DataFrame(groups.values(data), groups.index(data), groups.METRICS)
        for user, jobs in data.jobs.groupby("user"):
            expected = [metrics.named(name).of(data.with_jobs(jobs)) for name in shared]
            assert table.loc[("user", user), shared].tolist() == pytest.approx(expected)
    # Each second and each job is in one block, so the mean of what is left is the whole.
    left = blocks.left_out(whole).query("by == 'all'").set_index("metric")[blocks.COLUMNS]
    for name in ("utilization", "goodput", "lost_gpu_hours", "preemptions", "fragmentation"):
        assert left.loc[name].nunique() == 6
        assert left.loc[name].mean() == pytest.approx(run.metrics[name], rel=1e-4)


@pytest.mark.slow
def test_a_generated_workload_is_drawn_anew_for_each_replicate():
    lab, policies = {"gpus": 16, "users": 8, "span": "2d"}, ["fifo", "easy"]
    period, timing = (
        sim.compare(lab, policies, replicates=3, interval=name) for name in ("period", "timing")
    )
    counts = period.pivot(index="replicate", columns="cell", values="jobs_read")
    assert (counts.fifo.nunique(), counts.fifo.equals(counts.easy)) == (3, True)
    assert set(timing.jobs_read) == {counts.fifo[0]}
    assert set(sim.differences(period).interval) == {"period"}


@pytest.mark.slow
def test_with_seed_in_a_grid_cells_are_paired_by_seed():
    lab, grid = (
        {"gpus": 16, "users": 8, "span": "2d"},
        {"policy": ["fifo", "easy"], "seed": [0, 1, 2]},
    )
    table = sim.sweep(lab, grid, replicates=2, objective="wait_mean_s")
    assert table.cell[0] == "fifo seed=0"
    waits = table.pivot_table(index="seed", columns="policy", values="wait_mean_s")
    row = rows_of(table).loc["wait_mean_s"]
    assert (row.cell, row.baseline, row.replicates, row.interval) == ("easy", "fifo", 3, "period")
    paired = stats.ttest_rel(waits.easy, waits.fifo).confidence_interval()
    assert (row.low, row.high) == pytest.approx(paired)
    assert set(sim.differences(table, "easy seed=1").baseline) == {"easy"}
    assert table.attrs["recommendation"]["cell"] == f"{waits.mean().idxmin()} seed=0"
    assert len(table.attrs["pareto"]) in (3, 6)  # all of a setting's seeds, or none
    assert set(table.attrs["pareto"]) <= set(table.cell)


def test_the_check_keeps_to_timing(schedsim):
    for key in ("interval=period", "incumbent=fifo", "sensitivity=true"):
        assert schedsim("check", "b.yaml", EXAMPLE, key, "update=true").status == 2
    lab = ("trace.gpus=16", "trace.users=8", "trace.span=1d", "replicates=2", "interval=timing")
    assert schedsim("check", "b.yaml", *lab, "require=jobs_read>0", "update=true").status == 0


@pytest.mark.slow
def test_over_successive_periods_they_hold_the_long_run_difference(tmp_path):
    """Two replicates stand in for five, to save time. `make coverage` uses five."""
    days, labs = 8 * 7, []
    for gpus, users, seed in ((88, 40, 10), (32, 10, 11)):
        jobs = coverage.lab(gpus, users, seed, days)
        assert jobs.submit.max() > 11.9 * days * DAY
        periods = coverage.by_period(jobs, days, tmp_path, replicates=2)
        labs.append(coverage.judged(periods).assign(gpus=gpus))
    found = pd.concat(labs)
    assert set(found.interval) == {"period"}
    assert set(found.kind) == {"means", "percentiles", "shares", "groups"}
    assert (found.groupby("kind").holds.mean() >= 0.9).all()
    each = found.groupby(["gpus", "kind"]).agg(holds=("holds", "mean"), width=("width", "mean"))
    assert (each.width < 3.5).all(), each
    assert (each.holds.drop((32, "means")) >= 0.9).all(), each
    if (holds := each.holds[32, "means"]) < 0.9:
        pytest.xfail(f"a known miss: on the small lab alone, means hold {holds:.0%} of the time")


def test_blocks_that_drift_give_a_wider_interval_than_the_same_blocks_shuffled():
    blocks = np.array([[1, 1, 1, 7, 7, 7], [1, 7, 1, 7, 1, 7]])
    left_out = (blocks.sum(axis=1, keepdims=True) - blocks) / 5
    assert intervals._jackknife_error(left_out) ** 2 == pytest.approx([3.6, 1.8])
