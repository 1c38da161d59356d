"""The cost of a replay, in floors, and how it grows. docs/speed.md has the results."""

import json
import resource
import subprocess
import sys

import pytest

import sim
from tests.benchmarks.floor import floor_s
from tests.support import outside_data

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

VENUS, KTH_EASY = "traces/helios_venus_2020-09.csv.gz", "answers/kth_easy_1x100.csv.gz"
POOL = {"cluster": {"nodes": 1, "gpus_per_node": 100}, "assume": "nothing"}
CASES = {  # the trace, the policy, other keys, and the floors aimed at
    "kth fifo": ("answers/kth_fifo_1x100.csv.gz", "fifo", POOL, 3),
    "kth easy": (KTH_EASY, "easy", POOL, 5),
    "venus fair_share 135": (VENUS, "fair_share", {"cluster": {"nodes": 135}}, 10),
    "venus fair_share 48": (VENUS, "fair_share", {"cluster": {"nodes": 48}}, 50),
    "venus fair_tree 135": (VENUS, "fair_tree", {"cluster": {"nodes": 135}}, 25),
    "venus kueue 135": (VENUS, "kueue", {"cluster": {"nodes": 135}}, 25),
}
GROWTH = {  # the trace, the policy, the nodes and their size
    "venus 6 months": ("traces/helios_venus_6_months.csv.gz", "fair_share", 135, 8),
    "curie": ("traces/CEA-Curie-2011-2.1-cln.swf.gz", "easy", 27, 3456),
}
MILLION = {"gpus": 16384, "users": 1000, "span": "8w"}


@pytest.fixture
def tell(benchmark, capsys):
    def tell(what, value, aim):
        benchmark.extra_info[what] = value
        with capsys.disabled():
            print(f"\n{what}: {value:.2f}, for at most {aim}{'' if value <= aim else ': MISSED'}")

    return tell


@pytest.fixture
def bytecode(monkeypatch, tmp_path_factory):
    """A command that has run before finds its modules compiled, as in an ordinary install."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))


def cost_s(jobs, policy, **keys):
    run = sim.simulate(jobs, policy, **keys)
    assert run.metrics["jobs_unfinished"] == 0
    return run.info["replay_cpu_s"]


def as_process(*args):
    """Its CPU seconds, and the most memory, in GB, that any child process has used."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "sim", *args], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_bytes = after.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak_bytes / 1e9


def in_floors(benchmark, measure, jobs):
    """The two are measured by turns, so that both meet the machine's good and bad moments."""
    costs, floors = [], []
    benchmark.pedantic(
        lambda: costs.append(measure()), setup=lambda: floors.append(floor_s(jobs)), rounds=5
    )
    benchmark.extra_info["floor_us"] = 1e6 * min(floors) / len(jobs)
    return min(costs) / min(floors)


@pytest.mark.parametrize("case", CASES)
def test_replay(benchmark, tell, case):
    name, policy, keys, aim = CASES[case]
    jobs = sim.load_trace(outside_data(name))
    tell(f"{case}, floors", in_floors(benchmark, lambda: cost_s(jobs, policy, **keys), jobs), aim)


def test_a_whole_process(benchmark, tell, tmp_path, bytecode):
    path = outside_data(KTH_EASY)
    keys = ["policy=easy", "cluster.nodes=1", "cluster.gpus_per_node=100", "assume=nothing"]
    command = ["run", path, *keys, "report=false", f"out={tmp_path}"]
    as_process(*command)
    floors = in_floors(benchmark, lambda: as_process(*command)[0], sim.load_trace(path))
    tell("kth easy as a process, floors", floors, 15)


def test_help(benchmark, tell):
    tell("--help, CPU seconds", benchmark.pedantic(lambda: as_process("--help")[0]), 1)


@pytest.mark.parametrize("case", GROWTH)
def test_growth_on_a_real_trace(benchmark, tell, case):
    """A trace is busier at some times than at others, so a tenth is the mean of all ten."""
    name, policy, nodes, size = GROWTH[case]
    jobs = sim.load_trace(outside_data(name))

    def cost(jobs, nodes):
        keys = {"cluster": {"nodes": nodes, "gpus_per_node": size}}
        return cost_s(jobs, policy, **keys, assume="nothing" if policy == "easy" else "default")

    whole = benchmark.pedantic(cost, (jobs, nodes))
    parts = jobs.groupby(jobs.index * 10 // len(jobs))
    tenth = sum(cost(part, nodes) for _, part in parts) / 10
    tell(f"{case}, time for 10 times the jobs", whole / tenth, 12)
    tell(f"{case}, time for 10 times the nodes", cost(jobs, 10 * nodes) / whole, 2)


def test_growth_at_one_load(benchmark, tell):
    def per_job(gpus, span):
        run = sim.simulate({"gpus": gpus, "span": span, "load": 0.9}, "fair_share")
        return run.info["replay_cpu_s"] / len(run.jobs)

    base = benchmark.pedantic(per_job, (512, "3w"))
    tell("lab, time for 10 times the jobs", 10 * per_job(512, "30w") / base, 12)
    tell("lab, time a job for 10 times the nodes and jobs", per_job(5120, "3w") / base, 2)


def test_a_million_jobs(benchmark, tell, tmp_path):
    keys = [f"trace.{key}={value}" for key, value in MILLION.items()]
    command = ["run", *keys, "trace.load=0.9", "report=false", f"out={tmp_path}"]
    _, peak_gb = benchmark.pedantic(as_process, command)
    jobs = sim.load_trace(**MILLION)
    assert len(jobs) >= 10**6
    replay_s = json.loads((tmp_path / "run.json").read_text())["replay_cpu_s"]
    tell("a million jobs, floors", replay_s / floor_s(jobs), 25)
    tell("a million jobs, GB", peak_gb, 2)
