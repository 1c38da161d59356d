"""The cost of a replay, in floors, and how it grows. docs/reference/speed.md has the results."""

import json
import time
from statistics import mean, median

import numpy as np
import pytest

import sim
from tests.benchmarks import crowds
from tests.benchmarks.floor import floor_s
from tests.benchmarks.process import as_process
from tests.support import BASELINES, outside_data

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

VENUS, KTH_EASY = "traces/helios_venus_2020-09.csv.gz", "answers/kth_easy_1x100.csv.gz"
POOL = {"cluster": {"nodes": 1, "gpus_per_node": 100}, "assume": "nothing"}
TWO_EACH = {"limits": {"jobs_per_user": 2}}
CASES = {  # the trace, the policy, other keys, and the floors aimed at
    "kth fifo": ("answers/kth_fifo_1x100.csv.gz", "fifo", POOL, 4),
    "kth easy": (KTH_EASY, "easy", POOL, 5),
    "venus fair_share 135": (VENUS, "fair_share", {"cluster": {"nodes": 135}}, 6),
    "venus fair_share 48": (VENUS, "fair_share", {"cluster": {"nodes": 48}}, 25),
    "venus fair_share_plus 48": (VENUS, "fair_share_plus", {"cluster": {"nodes": 48}}, 25),
    "venus fair_share limited": (VENUS, "fair_share", {"cluster": {"nodes": 135}, **TWO_EACH}, 20),
    "venus fair_tree 96": (VENUS, "fair_tree", {"cluster": {"nodes": 96}}, 60),
    "venus fair_tree 135": (VENUS, "fair_tree", {"cluster": {"nodes": 135}}, 25),
    "venus kueue 135": (VENUS, "kueue", {"cluster": {"nodes": 135}}, 25),
    **{f"venus {name} 120": (VENUS, name, {"cluster": {"nodes": 120}}, 30) for name in BASELINES},
}
GROWTH = {  # the trace, the policy, the nodes and their size
    "venus 6 months": ("traces/helios_venus_6_months.csv.gz", "fair_share", 135, 8),
    "curie": ("traces/CEA-Curie-2011-2.1-cln.swf.gz", "easy", 27, 3456),
}
CROWDS = {  # what makes the jobs, how many there are at first, and other keys
    "users": (crowds.users, 2000, {"cluster": {"nodes": 16}, **TWO_EACH}),
    "accounts": (crowds.accounts, 500, {"cluster": {"nodes": 16}}),
    "sizes": (
        crowds.sizes,
        1000,
        {"cluster": {"nodes": 1, "gpus_per_node": 4096}, "assume": {"recorded_on": "anywhere"}},
    ),
    "time_limits": (crowds.time_limits, 500, {"cluster": {"nodes": 16}}),
}
SITE_POLICIES = ["fifo", "easy", "priority", "fair_share", "fair_tree", "kueue"]
MILLION = {"gpus": 16384, "users": 1000, "span": "8w"}


def _one_word(case):
    """So that `-k venus_fair_share_48` selects it."""
    return case.replace(" ", "_")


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


def schedsim(*args):
    return as_process("-m", "sim", *args)


def in_floors(benchmark, measure, jobs):
    """The machine's speed drifts, so each cost is set against the floor just before it."""
    costs, floors = [], []
    benchmark.pedantic(
        lambda: costs.append(measure()), setup=lambda: floors.append(floor_s(jobs)), rounds=9
    )
    benchmark.extra_info["floor_us"] = 1e6 * median(floors) / len(jobs)
    return median(cost / floor for cost, floor in zip(costs, floors, strict=True))


@pytest.mark.parametrize("case", CASES, ids=_one_word)
def test_replay(benchmark, tell, case):
    name, policy, keys, aim = CASES[case]
    jobs = sim.load_trace(outside_data(name))
    tell(f"{case}, floors", in_floors(benchmark, lambda: cost_s(jobs, policy, **keys), jobs), aim)


@pytest.mark.parametrize("policy", SITE_POLICIES)
def test_cpus_memory_and_limits(benchmark, tell, policy):
    """Venus has CPUs. Its memory is invented, by user, so that some nodes run out of it."""
    jobs = sim.load_trace(outside_data(VENUS))
    per_gpu = np.array([8, 16, 32, 46, 64])[jobs.user.factorize()[0] % 5]
    nodes = np.ceil(jobs.gpus / 8)
    asking = jobs.assign(
        cpus=np.minimum(jobs.cpus, 48 * nodes),
        memory_gb=np.minimum(per_gpu * jobs.gpus, 376 * nodes),
    )
    site = {
        "cluster": {"nodes": 135, "cpus_per_node": 48, "memory_gb": 376},
        "limits": {"gpus_per_user": 256, "jobs_per_user": 32},
    }
    ratios = []

    def pair():
        ratios.append(cost_s(asking, policy, **site) / cost_s(jobs, policy, cluster={"nodes": 135}))

    benchmark.pedantic(pair, rounds=7)
    tell(f"venus {policy}, time with CPUs, memory and limits", median(ratios), 2)


def test_a_whole_process(benchmark, tell, tmp_path, bytecode):
    path = outside_data(KTH_EASY)
    keys = ["policy=easy", "cluster.nodes=1", "cluster.gpus_per_node=100", "assume=nothing"]
    command = ["run", path, *keys, "report=false", f"out={tmp_path}"]
    schedsim(*command)
    floors = in_floors(benchmark, lambda: schedsim(*command).cpu_s, sim.load_trace(path))
    tell("kth easy as a process, floors", floors, 9)


def test_help(benchmark, tell):
    tell("--help, CPU seconds", benchmark.pedantic(schedsim, ["--help"]).cpu_s, 1)


@pytest.mark.parametrize("case", GROWTH, ids=_one_word)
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
    tell(f"{case}, time for 10 times the jobs", whole / tenth, 15)
    tell(f"{case}, time for 10 times the nodes", cost(jobs, 10 * nodes) / whole, 2)


def test_growth_at_one_load(benchmark, tell):
    def per_job(gpus, span):
        run = sim.simulate({"gpus": gpus, "span": span, "load": 0.9}, "fair_share")
        return run.info["replay_cpu_s"] / len(run.jobs)

    shorts = []
    benchmark.pedantic(lambda: shorts.append(per_job(512, "3w")), rounds=10)
    base = mean(shorts)  # over about as long as the others take
    tell("lab, time for 10 times the jobs", 10 * per_job(512, "30w") / base, 15)
    tell("lab, time a job for 10 times the nodes and jobs", per_job(5120, "3w") / base, 2)


@pytest.mark.parametrize("policy", SITE_POLICIES)
@pytest.mark.parametrize("case", CROWDS)
def test_growth_of_a_crowd(benchmark, tell, case, policy):
    """The ten short replays take about as long as the long one, and come just before it."""
    make, count, keys = CROWDS[case]
    few, lots, ratios = make(count), make(10 * count), []

    def pair():
        short_s = mean(cost_s(few, policy, **keys) for _ in range(10))
        ratios.append(cost_s(lots, policy, **keys) / short_s)

    benchmark.pedantic(pair, rounds=3)
    tell(f"{policy}, time for 10 times the jobs and {case}", median(ratios), 15)


def test_a_comparison_with_its_report(benchmark, tell, tmp_path, bytecode):
    """A month of 1,080 GPUs. The time is that on the wall, so it needs two idle cores."""
    keys = ["policy=fair_tree,fair_share", "cluster.nodes=135", "replicates=5", "workers=2"]
    schedsim("compare", "trace.span=1d", *keys, f"out={tmp_path / 'short'}")
    command = ["compare", outside_data(VENUS), *keys, f"out={tmp_path / 'month'}"]
    began = time.perf_counter()
    benchmark.extra_info["cpu_s"] = benchmark.pedantic(schedsim, command).cpu_s
    tell("five replicates of two policies, seconds", time.perf_counter() - began, 20)
    assert (tmp_path / "month" / "report.html").exists()


def test_a_million_jobs(benchmark, tell, tmp_path):
    keys = [f"trace.{key}={value}" for key, value in MILLION.items()]
    command = ["run", *keys, "trace.load=0.9", "report=false", f"out={tmp_path}"]
    peak_gb = benchmark.pedantic(schedsim, command).peak_bytes / 1e9
    jobs = sim.load_trace(**MILLION)
    assert len(jobs) >= 10**6
    replay_s = json.loads((tmp_path / "run.json").read_text())["replay_cpu_s"]
    floor = floor_s(jobs)
    benchmark.extra_info.update(replay_cpu_s=replay_s, floor_us=1e6 * floor / len(jobs))
    tell("a million jobs, floors", replay_s / floor, 15)
    tell("a million jobs, GB", peak_gb, 1.5)
