import shutil

import pandas as pd
import pytest
import yaml

import sim
from sim.config import paths
from tests.support import EXAMPLE

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
NEW = """
trace.file: ../t.csv
policy: fair_share
policy.window: 3d
cluster: {name: a100, nodes: 5}
assume: {restart_cost: 9s, profiles.small.min_gpus: 1}
replicates: 2
"""


@pytest.fixture(autouse=True)
def files(write, tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "t.csv")
    write("s/new.yaml", NEW)
    write("s/old.yaml", "trace: {file: ../t.csv}\npolicy: fifo\nreplicates: 2")


def keys_of(schedsim, *args):
    status, out, err = schedsim("run", "scenario=s/new.yaml", *args, "--keys")
    assert status == 0, err
    return yaml.safe_load(out)


def test_a_scenario_lies_between_the_presets_and_the_commands_keys(schedsim, write):
    config = keys_of(schedsim, "cluster.nodes=7")
    assert (config["cluster"]["gpu"], config["cluster"]["nodes"]) == ("a100", 7)
    assert (config["policy"]["window"], config["assume"]["restart_cost"]) == ("3d", "9s")
    assert (config["trace"]["file"], config["replicates"]) == ("s/../t.csv", 1)
    assert "window" not in keys_of(schedsim, "policy=fifo")["policy"]
    assert "file" not in keys_of(schedsim, "trace=lab")["trace"]
    write("c.yaml", "nodes: 9")
    assert keys_of(schedsim, "cluster.file=c.yaml")["cluster"]["nodes"] == 9


@pytest.mark.slow
def test_scenarios_vary_and_name_their_cells_in_both_interfaces(schedsim):
    names = ["s/old.yaml", "s/new.yaml"]
    args = (f"scenario={','.join(names)}", "cluster.nodes=3", "out=o", "report=false")
    assert schedsim("compare", *args).status == 0
    results = sim.compare(scenario=names, cluster={"nodes": 3})
    pd.testing.assert_frame_equal(results, pd.read_parquet("o/results.parquet"))
    assert results.cell.tolist() == ["old", "old", "new", "new"]
    assert results.policy.unique().tolist() == ["fifo", "fair_share"]
    assert sim.simulate(scenario=names[0]).info["policy"] == "fifo"
    assert (
        sim.simulate(None, {"window": "1h"}, scenario=names[1]).config["policy"]["window"] == "1h"
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("policy.windw: 1d", "bad.yaml: Unknown key policy.windw. Did you mean policy.window?"),
        ("seed: 1\nout: here", "bad.yaml, line 2: out belongs on the command line"),
        ("- 1", "must be a mapping"),
        ("replicates: 3", "The scenarios differ in replicates"),
    ],
)
def test_a_bad_scenario_is_named(schedsim, write, text, words):
    write("bad.yaml", text)
    status, _, err = schedsim("compare", "scenario=s/old.yaml,bad.yaml")
    assert (status, words in err) == (2, True), err


def test_every_kind_of_path_moves_with_its_file_and_names_do_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    moving = {
        "trace.file": ["@a.csv", "@b.csv"],
        "policy": "@mine.py:Mine",
        "policy.manifests": "@kueue",
        "policy.table": "@t.csv",
        "assume.recorded_on": "@c.yaml",
        "assume": {"maintenance": "@m.csv"},
    }
    staying = {"accounts.unknown": "t.csv", "policy.mode": "s", "scenario": "preset"}
    here, there = (yaml.safe_load(str(moving).replace("@", up)) | staying for up in ("", "../"))
    assert paths.written_in(tmp_path / "s", here) == there
    assert paths.written_in(tmp_path, paths.read_from(tmp_path / "s", there)) == here
