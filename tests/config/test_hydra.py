"""What users of Hydra expect: its options, and passing its config objects."""

import json
import re

import pandas as pd
import pytest
import yaml
from hydra import compose, initialize_config_dir

import sim
from tests.support import EXAMPLE, ROOT

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")


def keys_of(schedsim, *args):
    status, out, err = schedsim("run", *args, "--cfg", "job")
    assert status == 0, err
    return yaml.safe_load(out)


@pytest.mark.parametrize("option", ["--cfg job", "--cfg=job", "-c job"])
def test_cfg_job_prints_the_keys_and_replays_nothing(schedsim, tmp_path, option):
    printed = schedsim("run", *option.split(), "seed=4")
    assert printed == schedsim("run", "seed=4", "--keys")
    assert (yaml.safe_load(printed.out)["seed"], list(tmp_path.iterdir())) == (4, [])


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--multirun", "-m"])
def test_multirun_replays_each_combination_once(schedsim, option):
    args = (EXAMPLE, "policy=fifo,easy", "cluster.nodes=2,3", "out=o", "report=false")
    assert schedsim("run", option, *args).status == 0
    results = pd.read_parquet("o/results.parquet").set_index("cell")
    alone = sim.simulate(EXAMPLE, "easy", cluster={"nodes": 3})
    assert len(results) == 4
    assert results.wait_mean_s["easy cluster.nodes=3"] == alone.metrics["wait_mean_s"]


def test_config_dir_adds_presets_to_every_group(schedsim, write):
    write("conf/cluster/ours.yaml", "defaults: [pcie, _self_]\nnodes: 5\ngpu: v100")
    write("conf/policy/short.yaml", "defaults: [fair_share]\nwindow: 1h")
    write("conf/trace/march.yaml", f"file: {EXAMPLE}\nload: 0.5")
    write("conf/assume/nothing.yaml", "defaults: [_self_, nothing]\ngrace: 9s\nrestart_cost: 9s")
    write("conf/scenario/plan.yaml", "cluster: ours\npolicy: short\ntrace: march")
    config = keys_of(schedsim, "--config-dir", "conf", "scenario=plan", "assume=nothing")
    assert [config["cluster"][key] for key in ("gpu", "intra_link", "nodes")] == [
        "v100",
        "pcie4",
        5,
    ]
    assert (config["policy"]["window"], config["policy"]["margin"]) == ("1h", 1.1)
    assert (config["assume"]["grace"], config["assume"]["restart_cost"]) == ("9s", "0s")
    other = keys_of(schedsim, "-cd", "conf", "scenario=plan", "other.csv")["trace"]
    assert (other["file"], other["load"]) == ("other.csv", 0.5)
    assert schedsim("run", "-cd", "conf", "scenario=plan", "out=o", "report=false").status == 0
    info = sim.load_run("o").info
    assert (info["policy"], len(info["node_gpus"])) == ("short", 5)
    assert info["command"] == ["run", "scenario=plan", "--config-dir=conf"]


def test_a_preset_may_name_a_cluster_file(schedsim, write):
    write("slurm.conf", "NodeName=n[1-4] Gres=gpu:2")
    write("conf/cluster/site.yaml", "file: slurm.conf")
    (group,) = keys_of(schedsim, "-cd", "conf", "cluster=site")["cluster"]["node_groups"]
    assert group["gpus_per_node"] == 2


@pytest.mark.parametrize(
    ("text", "args", "words"),
    [
        ("nodez: 1", "cluster=x", "x.yaml: Unknown key cluster.nodez. Did you mean cluster.nodes?"),
        ("nodes: ${seed}", "cluster=x", "x.yaml: a preset cannot use ${...}"),
        (
            "defaults: [h10]",
            "cluster=x",
            "x.yaml, defaults: cluster=h10 is not known. Did you mean",
        ),
        ("defaults: [x]", "cluster=x", "x.yaml, defaults: cluster=x is not known"),
        ("nodes: 0", "cluster=x", "cluster.nodes=0 is out of range"),
        ("nodes: 1", "--config-dir gone", "--config-dir gone has no presets"),
        ("nodes: 1", "--config-dir", "--config-dir: expected one argument"),
        ("nodes: 1", "--cfg hydra", "--cfg: invalid choice: 'hydra'"),
    ],
)
def test_a_bad_preset_or_option_is_named(schedsim, write, text, args, words):
    write("conf/cluster/x.yaml", text)
    status, _, err = schedsim("run", "--config-dir=conf", *args.split())
    assert (status, words in err) == (2, True), err


@pytest.fixture
def config(write, tmp_path):
    """Compose a user's own Hydra configuration, with interpolation and lists."""
    write(
        "conf/config.yaml",
        f"trace: {{file: [{json.dumps(str(EXAMPLE))}]}}\nseed: 3\n"
        "cluster: {node_groups: [{nodes: '${seed}', gpu: a100}]}\n"
        "assume: {priorities: [0.5, 0.5], outages: {repair: 1h}}",
    )

    def config(*overrides):
        with initialize_config_dir(str(tmp_path / "conf"), version_base="1.3"):
            return compose("config", overrides)

    return config


PLAIN = {
    "seed": 3,
    "cluster": {"node_groups": [{"nodes": 3, "gpu": "a100"}]},
    "assume": {"priorities": [0.5, 0.5], "outages": {"repair": "1h"}},
}


@pytest.mark.slow
def test_simulate_takes_a_dictconfig_whole_spread_or_in_parts(config):
    cfg = config("+policy={name:fair_share,window:2h}")
    expected = sim.simulate([EXAMPLE], {"name": "fair_share", "window": "2h"}, **PLAIN)
    parts = {"cluster": cfg.cluster, "assume": cfg.assume, "seed": 3}
    for run in sim.simulate(cfg), sim.simulate(**cfg), sim.simulate(cfg.trace, cfg.policy, **parts):
        assert run.config == expected.config
        pd.testing.assert_frame_equal(run.attempts, expected.attempts)
    other = sim.simulate(cfg, "fifo", seed=4)
    assert (other.info["policy"], other.config["seed"]) == ("fifo", 4)


def test_compare_and_sweep_take_a_dictconfig(config):
    expected = sim.compare(EXAMPLE, ["fifo", "easy"], replicates=1, **PLAIN)
    compared = sim.compare(config("+policies=[fifo,easy]", "+replicates=1"))
    swept = sim.sweep(config("+grid={policy:[fifo,easy]}"), replicates=1)
    pd.testing.assert_frame_equal(compared, expected)
    pd.testing.assert_frame_equal(swept, expected)


def test_load_trace_takes_the_trace_group(config):
    pd.testing.assert_frame_equal(sim.load_trace(config().trace), sim.load_trace(EXAMPLE))


def test_a_stray_key_among_the_traces_is_not_taken_for_a_whole_configuration():
    with pytest.raises(sim.InputError, match=r"Unknown key trace\.seed"):
        sim.simulate({"gpus": 8, "seed": 1})


def test_a_stored_configuration_replays_to_the_same_run():
    run = sim.simulate(EXAMPLE, "easy", placement={"name": "pack", "max_wait": "1h"}, **PLAIN)
    again = sim.simulate(run.config)
    assert (again.config, again.metrics["wait_mean_s"]) == (run.config, run.metrics["wait_mean_s"])


@pytest.mark.parametrize("call", [sim.simulate, lambda keys: sim.Simulation(keys).run().result()])
def test_a_warning_points_at_the_callers_line(config, call):
    with pytest.warns(sim.ReplayWarning) as caught:
        call(config())
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.slow
def test_a_launcher_calls_the_users_callbacks(schedsim, write, tmp_path):
    write(
        "hooks.py",
        "from hydra.experimental.callback import Callback\n"
        "class Log(Callback):\n"
        " def on_job_end(self, config, job_return, **more): open('ended', 'a').write('x')",
    )
    args = ("policy=fifo,easy", "replicates=1", "workers=2", "report=false")
    hydra = ("hydra/launcher=basic", "+hydra.callbacks.log._target_=hooks.Log")
    assert schedsim("run", "--multirun", EXAMPLE, *args, *hydra).status == 0
    assert (tmp_path / "ended").read_text() == "xx"


def test_nothing_imports_hydras_private_modules():
    texts = {path.name: path.read_text(encoding="utf-8") for path in ROOT.glob("sim/**/*.py")}
    assert [name for name, text in texts.items() if re.search(r"hydra\._", text)] == []
