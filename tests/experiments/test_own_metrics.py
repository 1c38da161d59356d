"""The `metrics` key, from Python, the command line, a scenario and a baseline."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

import sim
from tests.report.pages import page_in, text_in
from tests.support import EXAMPLE

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
MINE = """
def node_count(run):
    return len(run.info["node_gpus"])

def longest_s(run):
    return run.jobs.wait.max()
"""
OWN = {"node_count": lambda run: len(run.info["node_gpus"])}
QUICK = ("policy=fifo", "replicates=1", "workers=1", "report=false", "out=o")


@pytest.fixture(autouse=True)
def mine(write, schedsim):
    write("site/mine.py", MINE)


@pytest.mark.parametrize(
    "metrics",
    [OWN, ["site/mine.py:node_count"], "site/mine.py:node_count", ["site_metrics.node_count"]],
)
def test_it_is_in_a_run_and_in_its_folder(write, monkeypatch, metrics):
    monkeypatch.syspath_prepend(write("site_metrics.py", MINE).parent)
    run = sim.simulate(EXAMPLE, cluster={"nodes": 3}, metrics=metrics, out="o", report=False)
    assert run.metrics["node_count"] == sim.load_run("o").metrics["node_count"] == 3
    assert " at 0x" not in Path("o/config.yaml").read_text()


@pytest.mark.slow
def test_from_python_it_has_differences_a_summary_and_can_choose_a_cell():
    settings = {"metrics": OWN, "objective": "max:node_count", "require": "node_count<4"}
    table = sim.sweep(EXAMPLE, {"cluster.nodes": [2, 3, 4]}, "fifo", replicates=1, **settings)
    assert table.attrs["recommendation"]["cell"] == "fifo cluster.nodes=3"
    assert table.attrs["recommendation"]["confirmed"]
    assert sim.differences(table).query("metric == 'node_count'").difference.tolist() == [1, 2]
    assert sim.summary(table).query("metric == 'node_count'")["mean"].tolist() == [2, 3, 4]


@pytest.mark.slow
def test_the_command_prints_and_stores_it_and_its_report_needs_no_file(schedsim):
    metrics = "metrics=[site/mine.py:node_count,site/mine.py:longest_s]"
    status, out, _ = schedsim("compare", EXAMPLE, "cluster.nodes=2,5", metrics, *QUICK)
    results = pd.read_parquet("o/results.parquet")
    assert (status, "node_count" in out, results.node_count.tolist()) == (0, True, [2, 5])
    assert results.longest_s.tolist() == results.wait_max_s.tolist()
    assert pd.read_parquet("o/differences.parquet").set_index("metric").difference.node_count == 3
    shutil.rmtree("site")
    assert schedsim("report", "o").status == 0
    assert "node_count 2 5 " in text_in(page_in(Path("o")))


@pytest.mark.slow
def test_a_scenario_names_it_relative_to_itself_for_a_sweep_to_choose_by(schedsim, write):
    write("site/s.yaml", "metrics: [mine.py:node_count]")
    asked = ("objective=min:node_count", "require=node_count>2")
    out = schedsim(
        "sweep", EXAMPLE, "scenario=site/s.yaml", "cluster.nodes=2,3", *asked, *QUICK
    ).out
    assert "Recommended: fifo cluster.nodes=3." in out


@pytest.mark.slow
def test_an_edited_function_gives_new_values_from_the_cached_replays(schedsim, write):
    args = ("compare", EXAMPLE, "cluster.nodes=2,5", *QUICK)
    schedsim(*args, "metrics=site/mine.py:node_count")
    write("site/mine.py", MINE.replace("return len", "return 10 * len"))
    assert "Reused 2" in schedsim(*args, "metrics=site/mine.py:node_count").err
    assert pd.read_parquet("o/results.parquet").node_count.tolist() == [20, 50]
    assert sim.load_run("o/runs/fifo_cluster.nodes=2/0").metrics["node_count"] == 20
    assert "Reused 2" in schedsim(*args).err
    assert "node_count" not in pd.read_parquet("o/results.parquet")


def test_a_function_edited_during_a_study_is_not_mixed_with_the_old_one(write):
    write("e.py", "def m(run):\n open('e.py', 'w').write('def m(run): return 2')\n return 1")
    table = sim.compare(EXAMPLE, ["fifo", "easy"], metrics=["e.py:m"], replicates=1)
    assert table.m.tolist() == [1]
    assert "not as it was when the study began" in table.attrs["failures"]["easy"]


@pytest.mark.slow
def test_a_baseline_stores_its_file_and_checks_it(schedsim):
    path, keys = Path("site/ci/b.yaml"), ("policy=fifo", "replicates=1", "cluster.nodes=2")
    made = schedsim(
        "check", path, EXAMPLE, *keys, "metrics=[site/mine.py:node_count]", "update=true"
    )
    assert "node_count is not checked" in made.err
    stored = yaml.safe_load(path.read_text())
    assert stored["scenarios"]["fifo"]["overrides"]["metrics"] == ["../mine.py:node_count"]
    stored["scenarios"]["fifo"]["metrics"] = {"node_count": {"worse": "higher"}}
    path.write_text(yaml.safe_dump(stored))
    assert "is not checked" not in schedsim("check", path, "update=true").err
    assert schedsim("check", path).status == 0
    status, out, _ = schedsim("check", path, "cluster.nodes=3")
    assert (status, "FAILED fifo: node_count is worse: from 2 to 3" in out) == (1, True)


@pytest.mark.slow
def test_a_baseline_cannot_store_a_function_so_fails_without_it():
    def status(**settings):
        return sim.check("b.yaml", **settings).set_index("check").status["node_count < 3"]

    first = {"trace": EXAMPLE, "cluster": {"nodes": 2}, "replicates": 1, "require": "node_count<3"}
    assert status(update=True, metrics=OWN, **first) == "ok"
    assert status(metrics=OWN, cluster={"nodes": 3}) == "limit"
    assert status() == "missing"


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        (["site/mine.py:node_cont"], "metrics=site/mine.py:node_cont: .* Did you mean node_count"),
        (["gone.py:m"], "metrics=gone.py:m cannot be loaded"),
        (["site/mine.py"], "Write FILE.py:Name"),
        (["a.py:m", "b.py:m"], "two functions of one name"),
        ([len], "takes a list like"),
        ({"goodput": len}, "goodput is a built-in metric"),
        ({"policy": len}, "policy is a column"),
        ({"m": lambda run: 1 / 0}, "Metric m, under fifo, raised ZeroDivisionError"),
    ],
)
def test_a_bad_metric_is_refused(metrics, words):
    with pytest.raises(sim.InputError, match=words):
        sim.compare(EXAMPLE, ["fifo"], metrics=metrics, replicates=1)
