"""No command writes over its inputs or a user's other files, and a failed one touches nothing."""

import os
import shutil
from pathlib import Path

import pytest

import sim
from tests.support import EXAMPLE, nccl_log

QUICK = ("policy=fifo", "cluster.nodes=4")
OUTAGE = "node,start,duration\n0,1h,4h\n"


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def refused(schedsim, words, *args):
    before = everything()
    printed = schedsim(*args)
    assert (printed.status, words in printed.err) == (2, True), printed.err
    assert everything() == before


@pytest.mark.parametrize(
    "command",
    [
        "inspect t.csv out=t.csv",
        "inspect t.csv assume.maintenance=m.csv out=m.csv",
        "inspect t.csv assume.maintenance=m.csv out=./x/../soft.csv",
        "inspect t.csv assume.maintenance=m.csv out=hard.csv",
        "inspect t.csv scenario=s.yaml out=m.csv",
        "collective cases.csv out=cases.csv",
        "collective cases.csv cluster.file=c.yaml out=c.yaml",
        "collective bytes=1MiB nodes=1 cluster.file=c.svg plot=c.svg",
        "calibrate a.log out=a.log",
        "calibrate a.log cluster.file=c.yaml out=c.yaml",
    ],
)
def test_an_output_file_is_never_an_input(schedsim, write, command):
    shutil.copy(EXAMPLE, "t.csv")
    Path("x").mkdir()
    os.link(write("m.csv", OUTAGE), "hard.csv")
    Path("soft.csv").symlink_to("m.csv")
    write("s.yaml", "assume: {maintenance: m.csv}")
    write("cases.csv", "bytes,gpus\n1024,8\n")
    write("a.log", nccl_log(1, 8, lambda size: 20 + size / 2e5, [2**n for n in range(10, 33)]))
    for name in ("c.yaml", "c.svg"):
        write(name, "nodes: 2")
    refused(schedsim, "is also an input", *command.split())


@pytest.mark.parametrize("given", ["o/jobs.parquet", "scenario=o/config.yaml"])
def test_a_result_is_not_replaced_by_a_run_that_reads_it(schedsim, given):
    schedsim("run", EXAMPLE, *QUICK, "report=false", "out=o")
    Path("o/config.yaml").write_text("trace: {span: 1d}")
    refused(schedsim, "is also an input", "run", given, "out=o")


def test_nor_from_python(tmp_path):
    sim.simulate(EXAMPLE, out=(out := tmp_path / "o"), report=False, warmup=0)
    with pytest.raises(sim.InputError, match="is also an input"):
        sim.simulate(out / "jobs.parquet", out=out)
    sim.simulate(EXAMPLE, out=out, report=False, warmup=0)  # the next call has its own inputs


@pytest.mark.parametrize("name", ["summary.md", "junit.xml"])
def test_check_keeps_files_that_it_did_not_write(schedsim, write, name):
    write(f"mine/{name}", "notes")
    record = ("check", "b.yaml", EXAMPLE, *QUICK, "replicates=1", "update=true")
    for args in (("check", "typo.yaml"), record):
        refused(schedsim, f"{name} that is not part", *args, "out=mine")
    refused(schedsim, "does not exist", "check", "typo.yaml", "out=new/folder")


def test_a_users_page_in_a_result_is_kept(schedsim, write):
    run = ("run", EXAMPLE, *QUICK, "out=o")
    schedsim(*run, "report=false")
    mine = write("o/report.html", "<p>Mine")
    for args in (run, ("report", "o")):
        refused(schedsim, "report.html that is not part", *args)
    assert schedsim(*run, "report=false").status == 0
    assert mine.read_text() == "<p>Mine"


def test_a_link_is_written_through_and_a_pipe_is_not_replaced(schedsim, write):
    real = write("real.csv", "")
    Path("link.csv").symlink_to(real)
    assert schedsim("inspect", EXAMPLE, "out=link.csv").status == 0
    assert Path("link.csv").is_symlink()
    assert real.read_text().startswith("job_id")
    os.mkfifo("pipe.csv")
    refused(schedsim, "is a folder or a device", "inspect", EXAMPLE, "out=pipe.csv")
