"""A recommendation against the present policy, and what it costs whom."""

import json

import pandas as pd
import pytest

import sim
from sim.analysis import choice, objectives
from sim.config.grid import make_cells
from sim.store.study import Tables
from tests.report.pages import first_page_in
from tests.support import EXAMPLE, HOUR, ROOT, job, many

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

SITE = ROOT / "traces" / "example_site"
MEAN = objectives.parse_objective("wait_mean_s")
QUICK = ("replicates=2", "workers=1", "out=o")


def waits(**cells):
    rows = [(cell, n, value) for cell, values in cells.items() for n, value in enumerate(values)]
    return Tables(pd.DataFrame(rows, columns=["cell", "replicate", "wait_mean_s"]), None)


def test_a_tie_keeps_the_incumbent_and_only_a_detectable_gain_unseats_it():
    tables = waits(today=[100, 110, 120], lucky=[10, 130, 90], steady=[80, 90, 100.5])
    assert choice.recommend(tables, MEAN, []).cell == "lucky"
    assert choice.recommend(tables, MEAN, [], "today").cell == "steady"
    kept = choice.recommend(waits(today=[100, 110, 120], lucky=[10, 130, 90]), MEAN, [], "today")
    assert (kept.cell, kept.challenger, kept.ties, kept.confirmed) == (
        "today",
        "lucky",
        ["lucky"],
        None,
    )


def test_a_tie_on_fresh_copies_keeps_it_too_unless_it_misses_a_limit():
    tables = waits(today=[100, 110, 120], new=[80, 90, 100.5])
    fresh = waits(today=[100, 110, 120], new=[110, 90, 115])
    kept = choice.confirm(choice.recommend(tables, MEAN, [], "today"), tables, fresh, MEAN, [])
    assert (kept.cell, kept.challenger, kept.confirmed) == ("today", "new", False)
    limits = objectives.parse_limits("require", "wait_mean_s<108")
    chosen = choice.confirm(
        choice.recommend(tables, MEAN, limits, "today"), tables, fresh, MEAN, limits
    )
    assert (chosen.cell, chosen.confirmed) == ("new", True)


@pytest.mark.parametrize(
    ("keys", "labels"),
    [
        ({"policy": ["fifo", "easy"], "incumbent": ["easy"]}, ["easy", "fifo"]),
        ({"policy": ["fifo", "easy"], "incumbent": ["priority"]}, ["priority", "fifo", "easy"]),
        *(
            (
                {"policy.window": ["1d", "7d"], "incumbent": [name]},
                ["fair_share window=7d", "fair_share window=1d"],
            )
            for name in ("fair_share window=7d", "window=7d", "policy.window=7d", "fair_share")
        ),
        (
            {"policy.window": ["1d", "2d"], "incumbent": ["fair_share"]},
            ["fair_share (today)", "fair_share window=1d", "fair_share window=2d"],
        ),
        (
            {"cluster.nodes": [3, 4], "incumbent": ["priority cluster.nodes=4"]},
            [
                "priority cluster.nodes=4",
                "fair_share cluster.nodes=3",
                "fair_share cluster.nodes=4",
            ],
        ),
        ({"scenario": ["ai2_new"], "incumbent": ["ai2_old"]}, ["ai2_old", "fair_share"]),
        (
            {"trace.file": [SITE], "policy": ["fair_share", "fair_tree"]},
            ["fair_tree", "fair_share"],
        ),
        ({"trace.file": [SITE], "policy": ["easy"]}, ["fair_tree", "easy"]),
        (
            {"trace.file": [SITE], "accounts.share.astro": ["60%", None]},
            ["fair_tree accounts.share.astro=null", "fair_tree accounts.share.astro=60%"],
        ),
        (
            {"trace.file": [SITE], "policy.priority_weight_age": [1]},
            ["fair_tree (today)", "fair_tree"],
        ),
    ],
)
def test_the_incumbent_is_found_or_added_and_comes_first(keys, labels):
    cells = make_cells(keys, kind="sweep")
    assert [cell.label for cell in cells] == labels
    assert [cell.label for cell in cells if cell.is_incumbent] == labels[:1]


def test_a_detectable_gain_too_small_to_matter_keeps_it():
    tables = waits(today=[100, 110, 120], new=[95, 105, 115.1])
    assert choice.recommend(tables, MEAN, [], "today").cell == "today"


@pytest.mark.slow
def test_a_large_gain_without_evidence_is_not_called_a_tie(schedsim):
    args = ("policy=fifo", "cluster.nodes=2,9", "incumbent=cluster.nodes=2", "replicates=1")
    out = schedsim("sweep", EXAMPLE, *args, "objective=wait_mean_s", "report=false").out
    out = " ".join(out.split())
    assert (out.count("large but uncertain") >= 2, "a tie" in out) == (True, False)


def test_an_objective_that_nothing_has_is_named(schedsim):
    args = ("policy=fifo,easy", "objective=wait_mean_s[qos=high]", "replicates=1", "report=false")
    assert "has a value of wait_mean_s[qos=high]" in schedsim("sweep", EXAMPLE, *args).out


def test_it_can_be_turned_off_and_has_a_cell_for_each_seed():
    keys = {"trace.file": [SITE], "policy": ["easy", "fifo"], "incumbent": ["none"]}
    assert [cell.is_incumbent for cell in make_cells(keys, kind="compare")] == [False, False]
    cells = make_cells({"policy": ["easy"], "seed": [1, 2], "incumbent": ["fifo"]}, kind="compare")
    assert [cell.label for cell in cells if cell.is_incumbent] == ["fifo seed=1", "fifo seed=2"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("sweep", "policy=fifo,easy", "incumbent=esy"), "is not a cell (fifo, easy)"),
        (
            ("sweep", "policy=fifo,easy", "cluster.nodes=2,3", "incumbent=cluster.nodes=2"),
            "several cells",
        ),
        (("sweep", "cluster.nodes=3,4", "incumbent=priority"), "does not say which cluster.nodes"),
        (("run", "incumbent=fifo"), "does not apply to run. Use compare or sweep."),
        (("sweep", "policy=fifo,easy", "sensitivity=true"), "Add an objective"),
    ],
)
def test_a_mistake_is_named(schedsim, args, words):
    status, _, err = schedsim(*args, EXAMPLE)
    assert (status, words in err) == (2, True), err


@pytest.mark.slow
def test_on_a_sites_folder_a_tie_keeps_its_own_policy_and_nothing_is_confirmed(schedsim, tmp_path):
    grid = ("policy=fair_share", "policy.window=1h,1d", "objective=wait_p90_s")
    out = schedsim("sweep", SITE, *grid, *QUICK).out
    chosen = json.loads((tmp_path / "o/recommendation.json").read_text())
    assert (chosen["cell"], chosen["incumbent"], chosen["worse"]) == ("fair_tree", "fair_tree", [])
    assert ("keep what you have" in out, "Confirmed" in out) == (True, False)
    assert first_page_in(tmp_path / "o").startswith(
        "Keep Slurm Fair Tree: no setting is clearly better"
    )


def starving():
    """Short jobs first helps the many, and keeps a large job waiting until they stop coming."""
    small = [job(f"s{n}", 600 * n, 1500, 1, "many", qos="normal", priority=1) for n in range(120)]
    large = job("large", 900, 4 * HOUR, 8, "one", qos="production", priority=0)
    return pd.DataFrame([*small, large])


@pytest.mark.slow
def test_a_recommendation_lists_what_gets_worse_and_for_whom():
    keys = {"cluster": {"nodes": 1}, "assume": "nothing", "replicates": 3, "incumbent": "fifo"}
    table = sim.sweep(starving(), {"policy": ["priority", "fifo"]}, objective="wait_mean_s", **keys)
    chosen = table.attrs["recommendation"]
    assert (table.cell[0], chosen["cell"], chosen["confirmed"]) == ("fifo", "priority", True)
    worse = pd.DataFrame(chosen["worse"]).set_index(["by", "group", "metric"])
    for group in (("size", "8 GPUs"), ("team", "one"), ("qos", "production")):
        before, after, _ = worse.loc[(*group, "wait_mean_s")]
        assert (before < HOUR, after > 19 * HOUR) == (True, True)
    assert "many" not in worse.index.get_level_values("group")

    bounded = sim.sweep(
        starving(), {"policy": ["priority"]}, objective="wait_mean_s",
        require="wait_max_s[qos=production]<2h", **keys,
    )  # fmt: skip
    assert bounded.attrs["recommendation"]["cell"] == "fifo"


@pytest.mark.slow
def test_a_saturated_cell_is_not_recommended_in_silence(schedsim, tmp_path):
    pd.DataFrame(job(f"j{n}", n * HOUR, 5 * HOUR, 8) for n in range(48)).to_csv("t.csv")
    args = ("t.csv", "policy=fifo", "cluster.nodes=1,2", "objective=wait_mean_s")
    out = " ".join(schedsim("sweep", *args, *QUICK).out.split())
    assert json.loads((tmp_path / "o/recommendation.json").read_text())["saturated"] is True
    assert "its queue keeps growing" in out.partition("A replay of")[0]
    assert "The cluster is saturated" in first_page_in(tmp_path / "o")


@pytest.mark.slow
@pytest.mark.parametrize("by", ["qos", "partition", "gpu_type", "user"])
def test_operators_groups_are_in_tables_objectives_limits_and_the_check(tmp_path, by):
    jobs = pd.DataFrame(
        [
            job("a", 0, HOUR, 8, **{by: "x"}),
            *many("b", 2, 600, HOUR, 8, **{by: "y"}),
            job("c", 9 * HOUR, 9, 1),
        ]
    )
    jobs.to_csv(trace := tmp_path / "t.csv")
    keys = {"assume": "nothing", "replicates": 1}
    aim = {"objective": f"wait_mean_s[{by}=y]", "require": f"wait_max_s[{by}=*]<1h"}
    table = sim.sweep(trace, {"cluster.nodes": [1, 3]}, "fifo", by=by, **aim, **keys)
    means = table[table["cluster.nodes"] == 1].set_index("group").wait_mean_s
    assert means.to_dict() == {"(none)": 0, "x": 0, "y": 4800}
    assert table.attrs["recommendation"]["misses"] == {
        "fifo cluster.nodes=1": [f"wait_max_s[{by}=y] < 1h"]
    }
    checked = sim.check(
        tmp_path / "b.yaml",
        trace,
        update=True,
        policy="fifo",
        cluster={"nodes": 1},
        require=aim["require"],
        **keys,
    )
    assert checked.check[~checked.passed].tolist() == [f"wait_max_s[{by}=y] < 1h"]
    with pytest.raises(sim.InputError, match="names none"):
        sim.compare(jobs.drop(columns=by), ["fifo"], by=by, **keys)
