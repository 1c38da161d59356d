"""trace=ai2: its keys, its closed loop, and the regime that it was fitted to."""

import pandas as pd
import pytest

import sim
from sim.analysis.audit import broken_rules
from tests.support import DAY, HOUR, warned

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
SMALL = {"name": "ai2", "gpus": 64, "span": "4d"}


def shares_of(run):
    return run.accounts.set_index("account").share


@pytest.fixture(scope="module")
def run():
    return sim.simulate(SMALL, "fair_share", warmup="1d")


def test_a_sweep_is_submitted_whole_and_only_after_its_owners_last(run):
    jobs = run.jobs.merge(run.requests[["job_id", "array"]]).query("array != ''")
    sweeps = jobs.groupby(["user", "array"]).agg(
        first=("submit", "min"), last=("submit", "max"), end=("end", "max")
    )
    sweeps = sweeps.sort_values("first")
    assert sweeps["first"].equals(sweeps["last"])
    thought = (sweeps["first"] - sweeps.groupby("user").end.shift()).dropna()
    assert thought.min() >= 0
    assert thought.mean() == pytest.approx(2 * HOUR, rel=0.3)
    assert (jobs.measured == (jobs.submit >= DAY)).all()


def test_sweeps_whose_turn_never_came_are_counted_as_skipped(run):
    table, metrics = sim.load_trace(SMALL), run.metrics
    assert metrics["jobs_read"] == len(table) == metrics["jobs_finished"] + metrics["jobs_skipped"]
    assert table.job_id[~table.job_id.isin(run.jobs.job_id)].str.startswith("sweep").all()
    assert metrics["jobs_skipped"] > 0
    assert run.jobs.submit.max() <= table.submit.max()
    assert broken_rules(run) == []
    assert warned(run, "Submissions follow the schedule")


def test_its_table_replays_as_it_does(run):
    again = sim.simulate(sim.load_trace(SMALL), "fair_share", warmup="1d")
    assert again.attempts.equals(run.attempts)


def test_its_configuration_repeats_it(run):
    assert sim.simulate(run.config).attempts.equals(run.attempts)


def test_a_job_can_be_added_to_its_table(run):
    table = sim.load_trace(SMALL)
    more = pd.concat([table, table[table.job_id == "debug-1"].assign(job_id="mine")])
    more.attrs = table.attrs
    assert sim.simulate(more, "fifo").metrics["jobs_skipped"] > 0


def test_running_out_of_sweeps_on_faster_gpus_is_reported(run):
    faster = sim.simulate(SMALL, cluster="b200", assume={"recorded_on": "a100"}, warmup="1d")
    roomy = sim.simulate(SMALL | {"backlog": 0.3}, warmup="1d")
    assert [warned(r, "ran out of sweeps") for r in (faster, roomy, run)] == [True, False, False]


def test_demand_far_over_the_backlog_is_reported():
    large = SMALL | {"sweeps": {"gpus": [32], "odds": None}}
    assert warned(sim.simulate(large, "fifo"), "although trace.backlog is 2.5")
    assert not warned(sim.simulate(SMALL | {"gpus": 256}, "priority"), "although trace.backlog")


def test_its_keys_without_sweeps_are_not_taken_for_the_labs():
    with pytest.raises(sim.InputError, match=r"trace\.teams needs trace\.sweeps"):
        sim.load_trace(teams={"a": 1})


def test_a_fork_and_a_split_job_outlive_the_end_of_the_trace(run):
    paused = sim.Simulation(SMALL, "fair_share", warmup="1d").run(until=4 * DAY + HOUR)
    assert paused.fork("fifo").run().result().jobs.job_id.equals(run.jobs.job_id)
    split = sim.simulate(SMALL, limits={"max_time": "3h"}, warmup=0)
    assert (broken_rules(split), split.metrics["jobs_unfinished"]) == ([], 0)
    assert split.jobs.part_of.dropna().isin(split.jobs.job_id).all()


@pytest.mark.parametrize("gpus", [32, 256])
def test_the_old_regimes_demand_is_two_to_three_times_capacity_at_any_size(gpus):
    run = sim.simulate({"name": "ai2", "gpus": gpus, "span": "6d"}, scenario="ai2_old", warmup="1d")
    assert sum(run.info["node_gpus"]) == gpus
    assert 2 < run.metrics["demand_mean"] < 3


def test_the_backlog_of_a_scenario_sets_its_demand():
    def demand(trace=SMALL, **assume):
        run = sim.simulate(trace, "priority", assume=assume)
        return run.metrics["demand_mean"], warned(run, "assume.backlog does nothing")

    assert demand(backlog=2.5) == demand()
    assert demand(backlog=5) == demand(SMALL | {"backlog": 5})
    assert demand(backlog=5)[0] > 1.5 * demand()[0]
    assert demand(SMALL | {"backlog": 2.5}, backlog=5) == (demand()[0], True)


def test_a_workload_of_ones_own():
    keys = {
        "teams": {"lang/pre": 2, "lang/post": 1, "vision": 1},
        "appetites": {"lang/post": 0},
        "sweeps": {"gpus": [2], "odds": None, "duration": "1h", "spread": 0, "width": 8},
        "debug": {"rate": 2},
        "small": {"rate": 0},
    }
    jobs = sim.load_trace(SMALL | keys)
    kinds = jobs.groupby(jobs.job_id.str.partition("-")[0])
    assert set(kinds.groups) == {"sweep", "debug", "interactive"}
    assert len(kinds.get_group("debug")) == 2 * 64 * 4
    assert set(zip(*kinds.get_group("sweep")[["gpus", "duration"]].T.to_numpy(), strict=True)) == {
        (2, HOUR)
    }
    assert set(jobs.account) == {"lang/pre", "vision"}
    shares = shares_of(sim.simulate(SMALL | keys, "fifo"))
    assert (shares["lang"], shares["lang/pre"], shares["vision"]) == (0.75, 0.5, 0.25)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"sweeps": {"gpus": [8]}}, "odds has 7 values, and trace.sweeps.gpus has 1"),
        ({"debug": {"gpus": []}}, "trace.debug.gpus is empty"),
        ({"teams": {"a": 1, "a/b": 1}}, "has a, and a/b below it"),
        ({"teams": {"a//b": 1}}, "is not a name"),
        ({"appetites": {"language/dta": 1}}, "Did you mean language/data"),
        ({"teams": {"a": 1}, "appetites": {"a": 0}}, "every team 0"),
        ({"load": 1}, "Set trace.backlog"),
    ],
)
def test_bad_keys(keys, words):
    with pytest.raises(sim.InputError, match=words):
        sim.simulate(SMALL | keys)


@pytest.mark.slow
def test_the_old_regime_is_ai2s_on_a_fresh_seed():
    metrics = sim.simulate({"name": "ai2"}, scenario="ai2_old", seed=999).metrics
    assert metrics["utilization"] >= 0.96
    assert 2.8 * HOUR / 2 < metrics["wait_p90_s"] < 2.8 * HOUR * 2
    assert 2 * HOUR / 2 < metrics["debug_wait_p90_s"] < 2 * HOUR * 2
    assert 2 < metrics["demand_mean"] < 3
