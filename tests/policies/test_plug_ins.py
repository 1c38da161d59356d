"""The policies in docs/reference/writing-a-policy.md, taken from that page and run from outside."""

import itertools
import re
import shlex
import shutil

import pandas as pd
import pytest

import sim
from sim.policies import FairShare, Fifo, Policy, Start
from sim.testing import check_policy
from tests.direct import replay
from tests.support import (
    DAY,
    EXAMPLE,
    HOUR,
    OTHER_POLICIES,
    ROOT,
    code_blocks,
    job,
    pip_install,
    python,
    starts,
)
from tests.support import replay as whole_run

GUIDE = "docs/reference/writing-a-policy.md"
SHORTEST, LAS, DEADLINES, LAS_TEST, LIGHTEST = code_blocks(GUIDE, "python")
TRACE = "job_id,submit,duration,gpus\nold,0,86400,8\nnew,7200,60,8\n"
QUIET = ("cluster.nodes=1", "assume=nothing", "report=false", "out=out")


def start_of_new(folder):
    return starts(sim.load_run(folder))["new"]


def test_the_guides_ranked_policy_reads_deadlines_and_splits_jobs():
    exec(DEADLINES, names := {"__name__": "guide"})
    jobs = [job("a", 0, 9, 5, due=50), job("b", 0, 9, 12, due=20), job("c", 0, 9, 4, due=None)]
    run = whole_run(jobs, names["EarliestDeadline"], 2)
    assert starts(run) == {"a": 9, "b": 0, "c": 9}
    assert run.attempts.node_gpus.tolist() == [(8, 4), (5,), (3, 1)]


def test_the_guides_scheduler_is_about_thirty_lines():
    assert len(LAS.splitlines()) <= 32


@pytest.mark.slow
def test_installed_from_outside_it_runs_from_the_command_line(write, tmp_path):
    write("package/las.py", LAS)
    write("package/pyproject.toml", *code_blocks(GUIDE, "toml"))
    pip_install(tmp_path / "package", tmp_path / "site")
    shutil.rmtree(tmp_path / "package")
    command = (
        "-m",
        "sim",
        "compare",
        write("t.csv", TRACE),
        "policy=fifo,las",
        "replicates=1",
        "policy.quantum=1h,1000h",
    )
    python(*command, *QUIET, "workers=2", cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    results = pd.read_parquet(tmp_path / "out/results.parquet")
    assert results.cell.tolist() == ["fifo", "las quantum=1h", "las quantum=1000h"]
    assert results.preemptions.tolist() == [0, 1, 0]
    assert start_of_new(tmp_path / "out/runs/las_quantum=1h/0") == 2 * HOUR
    assert start_of_new(tmp_path / "out/runs/fifo/0") == DAY


@pytest.mark.slow
def test_the_guides_commands_and_its_test_run(write, schedsim, tmp_path):
    write("shortest.py", SHORTEST)
    write("las.py", LAS)
    shutil.copytree(ROOT / "traces", tmp_path / "traces")
    for command in code_blocks(GUIDE, "sh"):
        assert schedsim(*shlex.split(command)[1:], "report=false").status == 0
    python("-c", LAS_TEST + "test_it_conforms()", cwd=tmp_path)


@pytest.mark.parametrize(
    "naming",
    [
        "policy=my dir/mine.py:LeastAttained",
        "policy=las_in_cwd.LeastAttained",
        "policy._target_=las_in_cwd.LeastAttained",
        "+policy._target_=las_in_cwd:LeastAttained",
        "policy=my dir/config.yaml",
    ],
)
def test_every_way_of_naming_a_class(write, schedsim, naming):
    write("my dir/mine.py", LAS)
    write("las_in_cwd.py", LAS)
    write("my dir/config.yaml", "_target_: mine.py:LeastAttained\nquantum: 1h\n")
    assert (
        schedsim("run", write("t.csv", TRACE), naming, "policy.protection=3h", *QUIET).status == 0
    )
    assert start_of_new("out") == 3 * HOUR


@pytest.mark.parametrize(
    ("naming", "words"),
    [
        ("policy=gone.py:X", "FileNotFoundError"),
        ("policy=las.py", "Write FILE.py:Name"),
        ("policy=las.py:LeastAtained", "Did you mean LeastAttained?"),
        ("policy=sim.policies.Kueu", "Did you mean Kueue?"),
        ("policy=broken.py:X", "ZeroDivisionError: division by zero (broken.py, line 2)"),
        ("policy=no_such.module.X", "No module named 'no_such'"),
        ("policy=json.JSONDecoder", "neither a subclass of Policy nor a function"),
        ("policy=sim.policies.Policy", "abstract"),
        ("policy=bare.yaml", "needs a _target_"),
        ("policy=typo.yaml", "typo.yaml, line 2: unknown key quantun. Did you mean quantum?"),
        ("policy=las.py:LeastAttained policy.quantun=1h", "Did you mean policy.quantum?"),
        ("policy=las.py:LeastAttained policy.quantum=5", "policy.quantum=5 has no unit"),
        ("policy=needy.py:order", "policy.weight has no default"),
        ("policy=needy.py:order policy.weight=heavy", "at time 0 s, raised TypeError"),
    ],
)
def test_a_faulty_plug_in_gets_a_short_message(write, schedsim, naming, words):
    write("las.py", LAS)
    write("broken.py", "\n1 / 0")
    write("bare.yaml", "quantum: 1h")
    write("typo.yaml", "_target_: las.py:LeastAttained\nquantun: 1h")
    write("needy.py", "def order(job, view, weight):\n    return job.gpus + weight")
    status, _, errors = schedsim("run", EXAMPLE, *naming.split())
    assert (status, errors.count("\n")) == (2, 1)
    assert words in errors


@pytest.mark.slow
def test_a_mutable_default_is_new_in_every_replay_and_worker(write, schedsim):
    counter = """
from dataclasses import dataclass, field
from sim.policies import Fifo

@dataclass(kw_only=True)
class Counts(Fifo):
    seen: list = field(default_factory=list)

    def on_started(self, attempt):
        self.seen.append(attempt)

    def assumptions(self):
        return f"saw {len(self.seen)}"
"""
    write("c.py", counter)
    for workers in (1, 2):
        args = ("policy=c.py:Counts", "policy.interval=1m,2m", f"workers={workers}", *QUIET)
        args += ("replicates=1", "tables=true")
        assert re.findall(r"saw \d+", schedsim("compare", write("t.csv", TRACE), *args).out) == [
            "saw 2"
        ]


def defined(source, name):
    namespace = {}
    exec(source, namespace)
    return namespace[name]


def test_an_ordering_function_and_its_parameter():
    order = defined(SHORTEST, "shortest_first")
    jobs = [job("on", 0, 10, 8), job("wide", 1, 20, 8), job("long", 2, 50, 1)]
    assert starts(replay(jobs, order)) == {"on": 0, "long": 10, "wide": 60}
    assert starts(replay(jobs, {"name": order, "size_weight": 0})) == {
        "on": 0,
        "wide": 10,
        "long": 30,
    }


def test_an_object_reuses_the_usage_meter_and_is_left_as_it_was():
    policy = defined(LIGHTEST, "LightestUser")("1h")
    jobs = [job("on", 0, 10, 8, user="u"), job("u", 1, 5, 8, user="u"), job("v", 2, 5, 8, user="v")]
    assert starts(replay(jobs, policy)) == {"on": 0, "v": 10, "u": 15}
    assert policy.usage.of("u", 20) == 0


@pytest.mark.slow
@pytest.mark.parametrize("policy", [*OTHER_POLICIES, FairShare(reserve=True, window="6h")])
def test_the_built_in_policies_conform(policy):
    check_policy(policy, traces=5)


class Greedy(Policy):
    def schedule(self, view):
        for waiting in view.queue:
            if placement := view.place(waiting):
                yield Start(waiting, placement)


class ShunsLargeJobs(Policy):
    def schedule(self, view):
        return (start for start in Greedy.schedule(self, view) if start.job.gpus < 16)


class Moody(Policy):
    calls = itertools.count()

    def begin(self, view):
        self.sign = (-1) ** next(self.calls)

    def schedule(self, view):
        for waiting in view.queue[:: self.sign]:
            if placement := view.place(waiting):
                yield Start(waiting, placement)


class LumpsUnequalJobs(Greedy):
    def may_preempt(self, job, victim, view):
        return job.priority > victim.job.priority

    def peer_group(self, job):
        return None


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (ShunsLargeJobs, "starts none of them"),
        (Moody, "two schedules"),
        (LumpsUnequalJobs, "peer_group"),
    ],
)
def test_the_conformance_check_catches_faults(policy, words):
    with pytest.raises(AssertionError, match=words):
        check_policy(policy)


def test_a_policy_sees_each_nodes_free_gpus_and_the_date():
    seen = []

    class Watcher(sim.policies.Fifo):
        def schedule(self, view):
            yield from super().schedule(view)
            seen.append((view.epoch_s, view.free_on(0), view.free_on(1)))

    replay([job("a", "1970-01-02T00:00:00Z", 9, 3)], Watcher(), 2)
    assert seen == [(86_400, 5, 8)]


def test_a_hook_may_be_set_on_the_instance():
    class Wrapper(Fifo):
        def begin(self, view):
            super().begin(view)
            self.refuses = lambda job: "too large" if job.gpus > 4 else None

    run = replay([job("small", 0, 9, 4), job("large", 0, 9, 8)], Wrapper)
    assert run.jobs.state.tolist() == ["finished", "rejected"]


def test_a_job_that_a_subclass_never_exposes_is_still_charged(write):
    """Team a has used 2 GPUs for 10 hours, though protected for one; b has used 6 for one."""

    class Sparing(FairShare):
        def on_exposed(self, attempt):
            pass

    jobs = [
        job("a1", 0, 20 * HOUR, 2, "a", min_runtime=HOUR),
        job("b1", 9 * HOUR, HOUR, 6, "b", min_runtime=0),
        job("a2", 9 * HOUR + 1, 9, 6, "a"),
        job("b2", 9 * HOUR + 1, 9, 6, "b"),
    ]
    began = starts(replay(jobs, Sparing, accounts=write("tree.yaml", "a: 1\nb: 1")))
    assert (began["b2"], began["a2"]) == (10 * HOUR, 10 * HOUR + 9)


def test_a_plain_attribute_of_a_subclass_is_the_default_of_that_key():
    class Daily(FairShare):
        interval = "10s"
        window: str = "1d"

    keys = replay([job("a", 0, 5, 1)], Daily).run.config["policy"]
    assert (keys["interval"], keys["window"], keys["max_protection"]) == ("10s", "1d", "8h")
