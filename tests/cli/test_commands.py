import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

import sim
from tests.support import EXAMPLE, EXAMPLE_ACCOUNTS, python


@pytest.mark.slow
def test_run_writes_the_folder_and_prints_the_reports_path(schedsim):
    status, out, err = schedsim("run", EXAMPLE, "cluster.nodes=3")
    folder = Path(out.split("Report:")[1].strip()).parent
    assert (status, folder.parent) == (0, Path("reports/runs"))
    assert {
        "jobs.parquet",
        "attempts.parquet",
        "metrics.json",
        "run.json",
        "config.yaml",
        "report.html",
    } <= {path.name for path in folder.iterdir()}
    assert "Average wait" in out
    assert "warning:" in err
    assert "warning:" not in out
    info = json.loads((folder / "run.json").read_text())
    assert (info["format_version"], info["version"], info["node_gpus"]) == (
        1,
        sim.__version__,
        [8, 8, 8],
    )


def test_a_key_applies_to_the_policies_that_have_it(schedsim):
    assert (
        schedsim(
            "compare",
            EXAMPLE,
            "policy=fifo,fair_share",
            "policy.max_protection=0,8h",
            "replicates=1",
            "out=o",
            "report=false",
        ).status
        == 0
    )
    results = pd.read_parquet("o/results.parquet")
    assert list(results)[:4] == ["cell", "policy", "policy.max_protection", "replicate"]
    assert results.cell.tolist() == [
        "fifo",
        "fair_share max_protection=0",
        "fair_share max_protection=8h",
    ]


@pytest.mark.slow
def test_replicates_give_intervals(schedsim):
    out = schedsim(
        "compare", EXAMPLE, "policy=fifo,fair_share", "replicates=3", "report=false", "tables=true"
    ).out
    assert "fair_share − fifo" in out
    assert "±" in out


def test_an_explicit_key_overrides_the_preset_in_either_order(schedsim):
    out = schedsim(
        "run", "assume.restart_cost=9s", "assume=nothing", "assume.priorities=[0.5,0.5]", "--keys"
    ).out
    assume = yaml.safe_load(out)["assume"]
    assert (assume["restart_cost"], assume["checkpoint_interval"], assume["priorities"]) == (
        "9s",
        "0s",
        [0.5, 0.5],
    )


@pytest.mark.parametrize("name", ["my jobs (é) [1]", "a=b,c", "${x}'s", "007"])
def test_awkward_paths_work_everywhere(schedsim, name):
    Path(name).mkdir()
    trace, accounts = (shutil.copy(source, name) for source in (EXAMPLE, EXAMPLE_ACCOUNTS))
    for given in (trace, f"trace.file={trace}"):
        assert (
            schedsim(
                "run", given, f"accounts.file={accounts}", f"out={name}", "report=false"
            ).status
            == 0
        )
    assert sim.load_run(name).config["accounts"]["file"] == accounts


@pytest.mark.parametrize("name", ["[my] jobs (é) [1]", "a=b,c", "${x}'s"])
def test_every_key_that_names_a_file_takes_an_awkward_path(schedsim, write, name):
    files = {
        "cluster.file": ("slurm.conf", "NodeName=n[1-4] Gres=gpu:8"),
        "cluster.topology": ("switches", "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]"),
        "assume.maintenance": ("plan", "node,start,duration\nn1,1h,1h"),
        "assume.recorded_on": ("then.yaml", "gpu: a100"),
        "scenario": ("keys.yaml", "seed: 3"),
        "policy": ("mine.py", "def order(job, view, table=None):\n    return job.gpus"),
        "policy.table": ("table.txt", ""),
    }
    for file, text in files.values():
        write(f"{name}/{file}", text)
    args = [
        f"{key}={name}/{file}{':order' * (key == 'policy')}" for key, (file, _) in files.items()
    ]
    rest = (f"cache={name}/kept", "replicates=1", "report=false", "out=o")
    status, _, err = schedsim("sweep", EXAMPLE, *args, *rest)
    assert status == 0, err
    (run,) = (sim.load_run(marker.parent) for marker in Path("o").rglob("run.json"))
    assert (run.info["nodes_per_rack"], run.config["seed"], len(run.outages)) == (2, 3, 1)
    assert run.config["policy"]["table"] == f"{name}/table.txt"
    assert Path(name, "kept").is_dir()


def test_files_can_be_compared(schedsim, write):
    write("plan (é).csv", "node,start,duration\n0,1h,1h")
    args = ("assume.maintenance=null,plan (é).csv", "replicates=1", "report=false", "out=o")
    assert schedsim("compare", EXAMPLE, *args).status == 0
    assert pd.read_parquet("o/results.parquet").drains.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("rnu", "Did you mean run?"),
        ("run gone.csv", "gone.csv: No such file"),
        ("run empty.csv", "empty.csv is empty"),
        ("run .", ". is a folder, but has no jobs.txt"),
        ("run empty.csv other.csv", "Give one trace"),
        ("run --policy", "Settings are written key=value"),
        ("run policy=fairshare", "Did you mean fair_share?"),
        ("run policy.windw=1d", "Unknown key policy.windw. Did you mean policy.window?"),
        ("run +cluster.colour=1", "Unknown key cluster.colour"),
        ("run window=1d", "Did you mean policy.window?"),
        ("run policy=fifo policy.window=1d", "belongs to policy=fair_share"),
        ("run policy.window=7", "policy.window=7 has no unit"),
        ("run policy.window=0s", "policy.window=0s is too short"),
        ("run policy.window=", "has no value"),
        ("run policy.interval=5", "policy.interval=5 has no unit"),
        ("run policy.margin=0.5", "nearest valid value is 1"),
        ("run policy.usage=slide", "Did you mean sliding?"),
        ("run policy.preempt=maybe", "true or false"),
        ("run cluster.nodes=0", "cluster.nodes=0 is out of range"),
        ("run cluster.nodes=2.5", "not a whole number"),
        ("run cluster=h1000", "Did you mean h100?"),
        ("run accounts=tree.yaml", "write accounts.file=tree.yaml"),
        ("run accounts.file=gone.yaml", "gone.yaml: No such file"),
        ("run assume.priorities=[0.5,0.2]", "must add up to 1"),
        ("run assume.priorities=[0.5", "not a list"),
        ("run assume.min_runtime=cop", "Did you mean cap?"),
        ("run assume.profiles.small.sise=1", "Unknown key assume.profiles.small.sise"),
        ("run limits=3", "must be a group of keys"),
        ("run out=empty.csv", "out=empty.csv is a file"),
        ("run out=empty.csv/x", "out=empty.csv/x cannot be written"),
        ("run policy=fifo,easy", "Use compare"),
        ("compare policy=fifo", "several values"),
        ("compare policy=fifo,easy warmup=1d,2d", "warmup takes one value"),
        ("compare policy.margin=range(1,100)", "99 combinations"),
        ("compare policy=fifo,easy objective=goodput", "Use sweep"),
        ("compare policy=fifo,easy resample=jobs", "resample=jobs is not known"),
        ("compare policy=fifo,easy price=-1", "price=-1 is out of range"),
        ("compare policy=fifo,easy cache=empty.csv", "cache=empty.csv is a file"),
        ("sweep seed=range(100) cluster.nodes=range(1,101)", "10,000 combinations"),
        ("sweep seed=1,2 objective=wait_p90", "Did you mean wait_p90_s?"),
        ("sweep seed=1,2 objective=jobs_read", "objective=min:jobs_read or max:jobs_read"),
        ("sweep seed=1,2 objective=lost_cost", "needs price="),
        ("sweep seed=1,2 require=goodput>1%", "require needs an objective"),
        ("sweep seed=1,2 objective=goodput require=goodput", "put it in quotes"),
        ("sweep seed=1,2 objective=goodput require=lost_gpu_hours<2%", "is not a share"),
        ("sweep seed=1,2 objective=goodput require=jobs[tem=a]<2", "Did you mean team?"),
        ("sweep seed=1,2 hydra/launcher=none_such", "Could not find 'hydra/launcher/none_such'"),
        ("check", "check takes a baseline"),
        ("check gone.yaml", "Add update=true to create it"),
        ("check empty.csv update=true", "empty.csv is empty"),
        ("report .", "not a finished result"),
        ("report gone", "gone: no such folder"),
        ("explain empty.csv a", "empty.csv: no such folder"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(schedsim, write, tmp_path, args, words):
    write("empty.csv", "")
    status, out, err = schedsim(*args.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert [path.name for path in tmp_path.iterdir()] == ["empty.csv"]


def test_odd_rows_are_counted_where_the_user_sees_them(schedsim, write):
    trace = write(
        "t.csv", "job_id,submit,duration,gpus\nb,9,0,1\na,0,5,1\ncpu,9,5,0\nhuge,9,5,99\n"
    )
    err = schedsim("run", trace, "cluster.nodes=1", "out=o", "report=false").err
    for words in (
        "Skipped 1 row with no GPU",
        "1 row out of submit order",
        "1 row of zero duration",
        "Rejected 1 job",
    ):
        assert words in err
    metrics = sim.load_run("o").metrics
    assert [metrics[f"jobs_{name}"] for name in ("read", "skipped", "finished", "rejected")] == [
        4,
        1,
        2,
        1,
    ]


@pytest.mark.slow
def test_results_do_not_depend_on_the_hash_seed_or_the_locale(tmp_path):
    lab = (
        "trace.gpus=32",
        "trace.users=12",
        "trace.span=4d",
        "policy.window=1d",
        "policy.reserve=true",
    )
    for seed, encoding in (("1", "utf-8"), ("2", "ascii")):
        command = ("-m", "sim", "run", *lab, f"out={seed}", "report=false")
        assert "generated" in python(
            *command, cwd=tmp_path, PYTHONHASHSEED=seed, PYTHONIOENCODING=encoding
        )
    assert sim.load_run(tmp_path / "1").metrics["preemptions"] > 0
    for path in [*(tmp_path / "1").glob("*.parquet"), tmp_path / "1/metrics.json"]:
        assert path.read_bytes() == (tmp_path / "2" / path.name).read_bytes()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interrupted_run_leaves_the_earlier_result(schedsim, write, tmp_path, name):
    assert schedsim("run", EXAMPLE, "out=o", "report=false").status == 0
    before = {path: path.read_bytes() for path in Path("o").iterdir()}
    write(
        "slow.py",
        "import time\ndef order(job, view):\n print('running', flush=True)\n time.sleep(60)",
    )
    command = [sys.executable, "-m", "sim", "run", EXAMPLE, "policy=slow.py:order", "out=o"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (-9 if name == "SIGKILL" else 130)
    assert {path: path.read_bytes() for path in Path("o").rglob("*") if path.is_file()} == before


def test_help_loads_nothing_heavy(tmp_path):
    code = "import sys, sim.cli.main as m; m.main(['--help'])"
    code += "; print({'pandas', 'hydra'} & set(sys.modules))"
    out = python("-c", code, cwd=tmp_path)
    assert "schedsim compare" in out
    assert out.endswith("set()\n")
