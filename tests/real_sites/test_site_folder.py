"""A site's folder in place of a trace and its keys."""

import shutil

import pytest

import sim
from tests.support import ROOT, starts, warned

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(ROOT / "traces" / "example_site", tmp_path / "site")


@pytest.mark.slow
def test_a_comparison_needs_no_other_key(schedsim, site):
    status, out, err = schedsim("compare", site, "policy=fair_tree,fair_share", "replicates=1")
    assert status == 0, err
    assert "fair_tree" in out
    assert "fair_share" in out


@pytest.mark.slow
@pytest.mark.parametrize("command", ["inspect", "validate"])
def test_other_commands_take_it(schedsim, site, command):
    status, out, err = schedsim(command, site)
    assert status == 0, err
    assert "jobs" in out


def test_scontrols_output_stands_in_for_slurm_conf(site):
    expected = starts(sim.simulate(site, warmup=0))
    (site / "slurm.conf").unlink()
    assert starts(sim.simulate(site, warmup=0)) == expected


@pytest.mark.slow
def test_the_stored_command_repeats_the_run(schedsim, site):
    assert schedsim("run", site, "report=false", "out=first").status == 0
    first = sim.load_run("first")
    assert schedsim(*first.info["command"], "out=again").status == 0
    assert starts(sim.load_run("again")) == starts(first)


def test_a_key_wins_over_the_folder(site):
    run = sim.simulate(site, "fifo", warmup=0, cluster={"nodes": 20})
    assert len(run.info["node_gpus"]) == 20
    assert warned(run, "not from the site's 3 GPU nodes")


def test_load_trace_gives_its_jobs(site):
    assert sim.load_trace(site).equals(sim.load_trace(site / "jobs.txt"))


def test_anonymizing_the_trace_alone_is_named_as_the_cause(site):
    with pytest.raises(sim.InputError, match=r"trace\.anonymize renames the accounts"):
        sim.simulate(site, **{"trace.anonymize": True})


def test_a_job_of_two_partitions_is_not_held_to_the_type_that_it_got(write):
    rows = [
        f"{n}|a|1767225600|1767225600|1767225700|gres/gpu=1|gres/gpu=1,gres/gpu:a100=1|{line}"
        for n, line in enumerate(["sbatch -p a x", "sbatch -p a,h x"], 1)
    ]
    header = "JobID|Partition|Submit|Start|End|ReqTRES|AllocTRES|SubmitLine"
    jobs = sim.load_trace(write("jobs.txt", "\n".join([header, *rows, ""])))
    assert list(jobs.gpu_type.fillna("any")) == ["a100", "any"]


def test_a_folder_without_jobs_says_what_it_lacks(tmp_path):
    with pytest.raises(sim.InputError, match=r"has no jobs\.txt"):
        sim.simulate(tmp_path)


def test_inspect_counts_and_writes_the_cpu_only_jobs_that_a_replay_has(schedsim, write):
    trace = write("jobs.csv", "job_id,submit,duration,gpus,cpus\na,0,100,0,8\nb,1,10,1,1\n")
    out = schedsim("inspect", trace, "cluster.cpus_per_node=8", "out=kept.csv").out
    assert "2 read, 2 kept, 0 skipped" in out
    run = sim.simulate("kept.csv", "fifo", cluster={"nodes": 1, "cpus_per_node": 8})
    assert starts(run) == {"a": 0, "b": 100}
