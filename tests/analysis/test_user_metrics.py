"""A user's own metric: how it is computed and refused, and that it is then like any other."""

import csv
import math
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import sim
from sim.analysis import choice, groups, metrics, objectives, user_metrics
from sim.analysis.objectives import Verdict
from sim.report import checks, numbers, page
from sim.store import folder
from sim.store.study import Study, Tables
from tests.report.pages import HOSTILE, figure_texts, text_in
from tests.support import job, replay

JOBS = [job("a", 0, 100, 8), job("b", 20, 50, 8), job("c", 900, 1, 1)]
"""On one node, b waits for 80 s. On two, nothing waits."""
OWN = {
    "large_wait_s": lambda run: run.jobs.wait[run.jobs.gpus == 8].mean(),
    "nodes": lambda run: len(run.info["node_gpus"]),
}


@pytest.fixture(scope="module")
def runs():
    return {f"nodes={nodes}": replay(JOBS, nodes=nodes) for nodes in (1, 2)}


@pytest.fixture
def run(runs):
    return runs["nodes=1"]


def study_of(runs, functions, kind="compare", **more):
    """A study with two equal replicates of each run."""
    runs = {label: user_metrics.add_to(run, functions) for label, run in runs.items()}
    rows = [({"cell": label, "replicate": n}, run) for label, run in runs.items() for n in (0, 1)]
    return Study(
        kind=kind,
        results=pd.DataFrame([place | run.metrics for place, run in rows]),
        groups=pd.concat([groups.summarise(run).assign(**place) for place, run in rows]).pipe(
            lambda table: table[["cell", "replicate", "by", "group", *groups.METRICS]]
        ),
        runs=runs,
        warnings={label: [] for label in runs},
        varied={label: {"cluster.nodes": label[-1]} for label in runs},
        **more,
    )


def test_it_follows_the_built_in_metrics_and_is_stored_with_them(run, tmp_path):
    folder.write_run(user_metrics.add_to(run, OWN), tmp_path)
    stored = sim.load_run(tmp_path).metrics
    assert list(stored) == [*metrics.NAMES, *OWN]
    assert (stored["large_wait_s"], stored["nodes"]) == (40, 1)


def test_nothing_of_one_call_reaches_the_run_another_metric_or_the_next_call(run):
    def vandal(run):
        run.jobs["wait"] = 0
        run.info["node_gpus"].clear()
        return run.metrics.pop("wait_max_s")

    first = user_metrics.add_to(run, {"vandal": vandal} | OWN)
    assert [first.metrics[name] for name in ("wait_max_s", "vandal", *OWN)] == [80, 80, 40, 1]
    assert list(user_metrics.add_to(first, {}).metrics) == list(run.metrics) == list(metrics.NAMES)


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (np.int32(3), 3),
        (np.True_, 1.0),
        (np.float32(0.5), 0.5),
        (Fraction(1, 4), 0.25),
        (10**20, 1e20),
        (pd.NA, math.nan),
        (math.nan, math.nan),
    ],
    ids=repr,
)
def test_any_kind_of_number_becomes_a_plain_one(run, value, stored):
    assert repr(user_metrics.add_to(run, {"m": lambda _: value}).metrics["m"]) == repr(stored)


@pytest.mark.parametrize(
    ("functions", "words"),
    [
        (
            {"m": lambda run: run.nothing},
            r"m, under fifo, raised AttributeError.*test_user_metrics",
        ),
        ({"m": lambda run: sys.exit(1)}, "raised SystemExit"),
        ({"m": lambda: 1}, "raised TypeError"),
        ({"m": lambda run: None}, "returned None"),
        ({"m": lambda run: "3"}, "returned a str"),
        ({"m": lambda run: run.jobs.wait}, "returned a Series"),
        ({"m": lambda run: -math.inf}, "returned -inf"),
        ({"m": 3}, "needs a function of a Run, not 3"),
        ({"goodput": len}, "goodput is a built-in metric"),
        ({"Goodput": len}, "Goodput is a built-in metric"),
        ({"lost_cost": len}, "lost_cost is a built-in metric"),
        ({"cell": len}, "cell is a column"),
        *(({name: len}, "is not a name") for name in (" ", "a\nb", 3)),
    ],
)
def test_a_bad_metric_is_refused_with_its_name_and_the_cause(run, functions, words):
    with pytest.raises(sim.InputError, match=words):
        user_metrics.add_to(run, functions)


def test_it_cannot_take_the_name_of_a_varied_key():
    with pytest.raises(sim.InputError, match="seed is a column"):
        user_metrics.check({"seed": len}, taken=["seed"])


@pytest.mark.parametrize("name", ["nodes", "value", "metric", "mean", "before"])
def test_it_has_differences_and_a_summary_whatever_its_name(runs, name):
    results = study_of(runs, {name: OWN["nodes"]}).results
    assert sim.differences(results).set_index("metric").difference[name] == 1
    summary = sim.summary(results)
    assert summary["mean"][summary.metric == name].tolist() == [1, 2]


def test_it_can_be_the_objective_and_a_limit_and_the_sweeps_page_shows_it(runs):
    study = study_of(runs, OWN)
    tables, objective = Tables(study.results, study.groups), objectives.parse_objective("min:nodes")
    objective.measure.check("objective", [*metrics.NAMES, *OWN], priced=False)
    loose, tight = (
        choice.recommend(tables, objective, objectives.parse_limits("require", limit))
        for limit in ("large_wait_s<1m", "large_wait_s<30s")
    )
    assert (loose.cell, tight.cell) == ("nodes=1", "nodes=2")
    html = page.pages(study_of(runs, OWN, "sweep", recommendation=tight))["report.html"]
    assert "lowest nodes of those that keep large_wait_s < 30s (1 of 2): 2." in text_in(html)
    assert "Preemptions large_wait_s Notes" in text_in(html)
    assert "nodes" in figure_texts(html)["Three metrics along one key of the grid, with intervals"]


def test_its_unit_is_in_its_name():
    assert objectives.parse_limits("require", "idle_share<2%")[0].bound == 0.02
    with pytest.raises(sim.InputError, match="must end in _share"):
        objectives.parse_limits("require", "idle<2%")
    verdict = Verdict("a", "large_wait_s < 1m", "limit", "large_wait_s", new=7200, excess=7140)
    assert "it is 7200 (2 h)" in checks.sentence(verdict)


def test_a_small_value_is_not_rounded_to_nothing():
    assert numbers.shown("mine")(-0.000421) == "−0.000421"
    assert numbers.interval("mine", 0.000421, math.nan) == "0.000421"
    assert numbers.interval("mine", 0.000421, 0.0000117, change=True) == "+0.000421 ± 0.000012"


def test_its_name_stays_text_in_the_page_and_in_spreadsheets(runs, tmp_path):
    study = study_of(runs, OWN | dict.fromkeys(HOSTILE, OWN["nodes"]))
    html = page.pages(study)["report.html"]
    assert (html.count("<script"), html.count("<img src=x")) == (1, 0)
    assert "large_wait_s 40 s 0 s −40 ± 0 s" in text_in(html)
    assert all(f"{name} 1 2 +1 ± 0" in text_in(html) for name in HOSTILE)

    derived = {"differences": sim.differences(study.results)}
    folder.write_study(study, {}, derived, tmp_path, csv=True)
    for name in ("results.csv", "differences.csv"):
        with (tmp_path / name).open(encoding="utf-8-sig", newline="") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert {"'" + HOSTILE[4], "'@SUM(1)"} <= cells
        assert not [cell for cell in cells if cell.startswith(("=", "@"))]
