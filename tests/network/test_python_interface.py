"""`sim.collective`, `sim.steptime` and `sim.calibrate` against the commands of those names."""

import io
import re
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from omegaconf import OmegaConf

import sim
from tests.support import ROOT, nccl_log

TABLES = {
    "collective": "note,gpu,nodes,bytes,algorithm\na,a100,4,1048576,ring\nb,,,1e9,\n",
    "steptime": "note,params_b,gpus,tp,sharding\na,7,16,2,none\nb,1.3,8,,\n",
}


def log_of(nodes):
    sizes = [4**power for power in range(6, 17)]
    return nccl_log(nodes, 8, lambda size: 30 * nodes + size * nodes**0.5 / 1e5, sizes)


@pytest.mark.parametrize("verb", TABLES)
def test_a_file_and_a_dataframe_give_the_commands_table(schedsim, write, verb):
    path, predict = write("t.csv", TABLES[verb]), getattr(sim, verb)
    printed = schedsim(verb, path, "cluster=pcie", "nics_per_node=2").out
    expected = pd.read_csv(io.StringIO(printed))
    cluster = {"name": "pcie", "nics_per_node": 2}
    pd.testing.assert_frame_equal(predict(path, cluster=cluster, out="o.csv"), expected, rtol=1e-5)
    assert Path("o.csv").read_text() == printed

    frame = pd.read_csv(path).set_axis([7, 7])
    found = predict(frame, cluster="pcie", **{"cluster.nics_per_node": np.int64(2)})
    pd.testing.assert_frame_equal(found, expected.set_axis([7, 7]), rtol=1e-5)
    unit = {"collective": "us", "steptime": "s"}[verb]
    added = ["error_band", f"predicted_low_{unit}", f"predicted_high_{unit}", f"predicted_{unit}"]
    assert [*frame.columns, *added] == list(found.columns)


def test_one_collective_has_the_commands_choice_and_terms(schedsim, tmp_path):
    (row,) = sim.collective(nodes=4, bytes="1GiB", plot=tmp_path / "c.svg").itertuples()
    out = schedsim("collective", "nodes=4", "bytes=1GiB").out
    assert f"{row.algorithm}, protocol {row.protocol}" in out
    shown_ms = float(re.search(r"Time +([\d.]+) ms", out)[1])
    assert row.predicted_us == pytest.approx(shown_ms * 1000, rel=0.005)
    assert row.predicted_us == pytest.approx(row.latency_us + row.pipeline_us + row.bandwidth_us)
    assert (row.bytes, row.nodes, row.gpus_per_node) == (2**30, 4, 8)
    assert ">tree<" in (tmp_path / "c.svg").read_text(encoding="utf-8")


def test_one_step_has_a_layout_that_gives_the_same_time_again():
    one = sim.steptime(model="llama3_70b", gpus=64)
    assert (one.dp.item(), one.predicted_s.item()) == (2, pytest.approx(14.72, rel=0.05))
    assert one.loc[0, "compute_s":"contention_s"].sum() == pytest.approx(one.predicted_s.item())
    other = sim.steptime(model="llama3_70b", gpus=64, gpu="a100", gpus_per_node=4)
    both = pd.concat([one, other])
    pd.testing.assert_frame_equal(sim.steptime(both.drop(columns="predicted_s")), both)


def test_a_hydra_config_may_hold_the_keys():
    config = OmegaConf.create({"nodes": 4, "gpus_per_node": "${nodes}"})
    assert sim.collective(config, bytes=9).equals(sim.collective(nodes=4, gpus_per_node=4, bytes=9))


def test_a_cluster_takes_a_file_and_keys_that_are_lists(write):
    expected = sim.collective(gpu="a100", nodes=3)
    assert sim.collective(cluster=write("c.yaml", "gpu: a100\nnodes: 3")).equals(expected)
    assert sim.collective(cluster={"node_groups": [{"nodes": 3, "gpu": "a100"}]}).equals(expected)


def test_warnings_name_the_row_and_the_callers_line():
    with pytest.warns(sim.ReplayWarning, match="DataFrame, row 2: It seems not to fit") as caught:
        sim.steptime(pd.DataFrame({"params_b": [1, 70]}), gpus=8)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(sim.ReplayWarning, match="does nothing without nodes_per_rack"):
        sim.collective(oversubscription=3)


@pytest.mark.parametrize(
    ("verb", "files", "keys"),
    [
        ("collective", [], {"byts": 1}),
        ("collective", [], {"nodes": [1, 2]}),
        ("collective", [], {"gpu": ["a100", "h100"]}),
        ("collective", [], {"gpu": "a100", "algorithm": "nvls"}),
        ("collective", [], {"out": "o.csv"}),
        ("collective", [], {"gpus_per_node": 1, "plot": "a.png"}),
        ("collective", ["bad.csv"], {}),
        ("collective", ["bad.csv"], {"out": "bad.csv"}),
        ("collective", ["bad.csv"], {"plot": "a.png"}),
        ("steptime", [], {"params_b": 70, "gpus": 3}),
        ("steptime", ["missing.csv"], {}),
        ("calibrate", [], {}),
        ("calibrate", ["bad.csv"], {}),
    ],
)
def test_errors_are_the_commands(schedsim, write, verb, files, keys):
    write("bad.csv", "gpu,bytes\nh100,1\ntpu,1")
    args = (f"{key}={','.join(map(str, np.ravel(value)))}" for key, value in keys.items())
    with pytest.raises(sim.InputError) as caught:
        getattr(sim, verb)(*files, **keys)
    assert schedsim(verb, *files, *args).err == f"error: {caught.value}\n"


def test_a_list_of_rows_is_not_taken_for_paths():
    with pytest.raises(sim.InputError, match="as a path or a DataFrame"):
        sim.collective([{"bytes": 1}])


@pytest.mark.slow
def test_calibration_is_the_commands_and_writes_only_when_asked(schedsim, write, tmp_path):
    logs = [write(f"{nodes}.log", log_of(nodes)) for nodes in (1, 4)]
    site = sim.calibrate(logs)
    assert list(tmp_path.glob("*.yaml")) == []
    out = schedsim("calibrate", *logs).out
    assert yaml.safe_load(Path("cluster.yaml").read_text())["measured"] == site.measured
    for name, row in site.errors.iterrows():
        figures = r"{:.1%} / {:.1%} +{:.1%} / {:.1%}".format(*row)
        assert re.search(f"{name} +{figures}", out)
    assert len(site.errors) == 4
    assert sim.collective(cluster=site.cluster).equals(sim.collective(cluster="cluster.yaml"))
    sim.calibrate(logs, out="site.yaml")
    assert Path("site.yaml").read_text() == Path("cluster.yaml").read_text()


def test_a_file_calibrated_beside_a_topology_can_be_read(schedsim, write):
    write("slurm.conf", "NodeName=n[1-4] Gres=gpu:h100:8")
    write("racks.conf", "SwitchName=s Nodes=n[1-4]")
    cluster = {"file": "slurm.conf", "topology": Path("racks.conf")}
    sim.calibrate(write("4.log", log_of(4)), cluster=cluster, out="site.yaml")
    assert "as calibrated" in schedsim("collective", "cluster.file=site.yaml").out


@pytest.mark.slow
def test_the_documented_calibration_runs(schedsim, write, capsys):
    write("one-node.log", log_of(1))
    write("four-nodes.log", log_of(4))
    page = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    exec(textwrap.dedent(re.search(r"(?m)^    site = sim.calibrate(.+\n)+", page)[0]), {"sim": sim})
    assert "Name: predicted_us" in capsys.readouterr().out
