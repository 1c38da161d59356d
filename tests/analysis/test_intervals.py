import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sim
from sim.analysis import choice, objectives
from sim.scenario.replicates import shake
from sim.store.study import Tables
from tests.support import HOUR, job

PAIRS, LONG, SHORT, GAP = 20, 900, 200, 20
RACES = pd.DataFrame(
    job(
        f"{n:02d}{name}", n * HOUR + delay, length, 8, name, eligible=n * HOUR + delay, start=np.nan
    )
    for n in range(PAIRS)
    for name, delay, length in (("long", 0, LONG), ("short", GAP, SHORT))
)
"""Every hour, two jobs race for a node. On two nodes nobody waits."""


def pair_wait(lead):
    """Under FIFO on one node, if the long job comes `lead` seconds ahead."""
    return np.where(lead >= 0, LONG - lead, SHORT + lead)


def mean_wait(seed, replicate):
    submits = (
        shake(RACES, 60, np.random.default_rng([seed, 1, replicate])).sort_values("job_id").submit
    )
    return pair_wait(np.diff(submits)[::2]).sum() / len(RACES)


def table(**cells):
    rows = [(cell, n, value) for cell, values in cells.items() for n, value in enumerate(values)]
    return pd.DataFrame(rows, columns=["cell", "replicate", "wait_mean_s"])


@pytest.mark.slow
def test_intervals_cover_a_known_difference_as_often_as_they_claim():
    moves = np.arange(-60, 61)
    truth = pair_wait(GAP + moves[:, None] - moves).mean() / 2
    waits = {f"seed {seed}": [mean_wait(seed, n) for n in range(5)] for seed in range(300)}
    found = sim.differences(table(roomy=[0] * 5, **waits))
    covered = ((found.low <= truth) & (truth <= found.high)).sum()
    assert stats.binom.ppf(0.005, 300, 0.95) <= covered <= stats.binom.ppf(0.995, 300, 0.95)

    # The formula above stands in for 1,500 replays. It gives what a real sweep gives.
    settings = {"assume": "nothing", "warmup": 0, "seed": 7}
    real = sim.sweep(RACES, {"cluster.nodes": [2, 1]}, "fifo", **settings)
    interval = sim.differences(real).set_index("metric").loc["wait_mean_s", ["low", "high"]]
    assert interval.tolist() == pytest.approx(found.loc[7, ["low", "high"]].tolist())


def test_an_interval_is_students_on_the_pairs():
    before, after = [10, 200, 35, 90], [12, 205, 36, 94]
    (row,) = sim.differences(table(a=before, b=after)).itertuples()
    assert (row.low, row.high) == pytest.approx(
        stats.ttest_rel(after, before).confidence_interval()
    )
    assert (row.before, row.difference, row.detectable) == (83.75, 3, True)
    assert not sim.differences(table(a=[1], b=[9])).detectable.any()
    assert sim.differences(table(a=[1, 2, 3], b=[4, np.nan, 6])).empty


def test_among_many_unchanged_teams_a_false_finding_is_as_rare_as_for_one():
    rows = itertools.product(map(str, range(401)), range(5), ["team"], "abcdefghijklmnopqrst")
    groups = pd.DataFrame(rows, columns=["cell", "replicate", "by", "group"])
    groups["wait_mean_s"] = np.random.default_rng(0).normal(size=len(groups)) * (groups.cell != "0")
    assert 0.02 < sim.differences(groups).groupby("cell").detectable.any().mean() < 0.08


def test_the_front_keeps_trade_offs_and_ties_and_knows_which_way_is_better():
    points = {"fast": (1, 0.5), "fair": (9, 0.9), "twin": (9, 0.9), "beaten": (9, 0.8)}
    results = pd.DataFrame(points.values(), columns=["wait_p90_s", "fairness_worst"])
    results = results.assign(cell=list(points), replicate=0)
    assert choice.pareto_front(results, ["wait_p90_s", "fairness_worst"]) == [
        "fast",
        "fair",
        "twin",
    ]


def tables(lost, **cells):
    results = table(**cells)
    return Tables(results.assign(lost_share=results.cell.map(lost).fillna(0)), None)


AIM = objectives.parse_objective("wait_mean_s"), objectives.parse_limits("require", "lost_share<2%")
WAITS = {"wasteful": [1, 2, 3], "best": [10, 20, 30], "near": [13, 18, 31], "far": [20, 30, 41]}


def test_the_best_within_the_limits_is_recommended_with_its_ties():
    found = choice.recommend(tables({"wasteful": 0.03}, **WAITS), *AIM)
    assert (found.cell, found.ties, found.rivals) == ("best", ["near"], ["near", "far"])
    assert found.misses == {"wasteful": ["lost_share < 2%"]}

    none = choice.recommend(tables(dict.fromkeys(WAITS, 0.09) | {"far": 0.03}, **WAITS), *AIM)
    assert (none.cell, none.nearest) == (None, "far")


@pytest.mark.parametrize(
    ("lost", "near", "expected"),
    [
        ({}, [11, 19, 30], (True, [], [])),
        ({}, [1, 11, 20], (False, ["near"], [])),
        ({"near": 0.03}, [1, 11, 20], (True, [], [])),
        ({"best": 0.03}, [11, 19, 30], (False, [], ["lost_share < 2%"])),
    ],
)
def test_fresh_replicates_can_overturn_a_choice(lost, near, expected):
    found = choice.recommend(first := tables({"wasteful": 0.03}, **WAITS), *AIM)
    found = choice.confirm(found, first, tables(lost, best=[10, 20, 30], near=near), *AIM)
    assert (found.confirmed, found.beaten_by, found.fresh_misses) == expected


def test_a_summary_has_each_cells_mean_and_students_interval():
    results = pd.DataFrame({"cell": [*"bbbaaa"], "replicate": [0, 1, 2] * 2})
    found = sim.summary(results.assign(m=[1, 2, 6, 4, 4, 4], gap=[1, 2, np.nan, 1, 2, 3]))
    assert list(found) == [
        "cell",
        "metric",
        "mean",
        "margin",
        "replicates",
        "low",
        "high",
        "interval",
    ]
    assert list(found.cell + " " + found.metric) == ["b m", "b gap", "a m", "a gap"]
    ends = stats.t.interval(0.95, 2, 3, stats.sem([1, 2, 6]))
    assert found.loc[0, ["mean", "low", "high"]].tolist() == pytest.approx([3, *ends])
    assert found.loc[1, ["mean", "margin", "low", "high"]].isna().all()
    assert found.loc[2, ["low", "high", "replicates"]].tolist() == [4, 4, 3]


def test_in_a_summary_a_group_counts_in_the_replicates_that_have_it():
    rows = [("a", 0, "team", "x", 1), ("a", 1, "team", "x", 3), ("a", 1, "team", "y", 7)]
    table = pd.DataFrame(rows, columns=["cell", "replicate", "by", "group", "m"])
    found = sim.summary(table).set_index("group")
    assert found[["mean", "replicates"]].to_numpy().tolist() == [[2, 2], [7, 1]]
    assert found.margin.isna().tolist() == [False, True]


def test_a_summary_refuses_what_is_not_a_table_of_results():
    with pytest.raises(sim.InputError, match="summary needs the table"):
        sim.summary(RACES)
    with pytest.raises(sim.InputError, match="replicate twice"):
        sim.summary(pd.DataFrame({"cell": "a", "replicate": 0, "m": [1, 2]}))
