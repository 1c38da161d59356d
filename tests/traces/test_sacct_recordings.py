"""Exports from real Slurm, against what was submitted to it."""

import re

import pandas as pd
import pytest

from sim import InputError
from tests.support import outside_data
from tests.traces.samples import listed

FIELDS = (
    "JobID,JobIDRaw,JobName,User,Account,Partition,QOS,Submit,Eligible,Start,End,Elapsed,Suspended,"
    "Timelimit,State,ExitCode,NNodes,NodeList,ReqTRES,AllocTRES"
)
LAST_ATTEMPTS = (
    "P_steps P_X p_trailing_X P_X_noheader P_X_comma P_X_semicolon fixed_X_wide P_ALL "
    "P_X_tz_los_angeles"
)
ALL_ATTEMPTS = (
    "P_X_duplicates P_steps_duplicates P_X_multichar P_X_name_last P_X_raw P_X_ALL_duplicates "
    "P_X_epoch P_X_no_end P_X_by_jobid P_X_window json json_duplicates"
)
REFUSED = {
    "default_fixed": "without Submit, Start, End, AllocTRES",
    "default_fixed_X": "without Submit, Start, End, AllocTRES",
    "default_P": "without Submit, Start, End, AllocTRES",
    "long_P": "without Submit, Start",
    "fixed_X_truncated": "line 3: ReqTRES 'billing=2+' is cut short",
    "fixed_X_ALL": "line 3: AllocTRES 'billing=2+' is cut short",
    "P_X_relative": "line 2: Submit '08:05:21' has no date",
    "P_X_window_truncate": "--truncate has cut the run times",
    "P_X_noheader": "has no header. List its fields in order, as in trace.fields",
}
KEYS = {"P_X_noheader": {"fields": FIELDS}, "P_X_tz_los_angeles": {"timezone": "PST8PDT"}}
READ = [("22.05", form) for form in f"{LAST_ATTEMPTS} {ALL_ATTEMPTS}".split()]
READ += [("26.05", "P_X_duplicates"), ("26.05", "json_duplicates")]


def recording(version, form):
    return outside_data(f"slurm/exports-{version}/{form}.{'json' if 'json' in form else 'txt'}")


def true_jobs(version, form):
    truth = pd.read_csv(outside_data(f"slurm/exports-{version}/truth.csv"), dtype={"job_id": str})
    truth = truth[truth.gpus_allocated > 0]
    if version == "26.05":  # the truth has this start a second later than any export prints it
        truth.loc[truth.job_id == "22", ["start", "run_s"]] += [-1, 1]
    if form in LAST_ATTEMPTS.split():
        truth = truth[truth.needs_duplicates == "no"]
    if form == "P_X_window":
        truth = truth[truth.job_id_raw.between(20, 28) & (truth.attempt == 0)]
    if form == "P_X_raw":
        truth = truth.assign(job_id=truth.job_id_raw.astype(str), qos=None, partition=None)
        truth["eligible"] = None
    return dict(list(truth.groupby("job_id")))


def test_every_recorded_form_is_covered():
    commands = pd.read_csv(outside_data("slurm/exports-22.05/COMMANDS.tsv"), sep="\t")
    forms = {form for _, form in READ} | set(REFUSED)
    assert forms == {name.partition(".")[0] for name in commands.file}


@pytest.mark.parametrize(("version", "form"), READ)
def test_an_export_agrees_with_what_was_submitted(load, version, form):
    workload = load(recording(version, form), **KEYS.get(form, {}))
    truth, origin = true_jobs(version, form), workload.source.origin.timestamp()
    jobs = workload.jobs.astype(object).where(workload.jobs.notna(), None)
    assert sorted(jobs.job_id) == sorted(truth)
    for job in jobs.itertuples():
        attempts = truth[job.job_id]
        first = attempts.iloc[0]
        for name in ("user", "account", "partition", "qos", "gpu_type", "nodes"):
            assert getattr(job, name) == first[name]
        assert (job.gpus, job.time_limit) == (first.gpus_allocated, first.time_limit_s)
        assert (job.submit + origin, job.start + origin) == (first.submit, first.start)
        assert job.eligible == (first.eligible and first.eligible - origin)
        if first.state == "RUNNING":
            assert 20 < job.duration < 135  # the exports were made one after another
        else:
            assert job.duration == attempts.run_s.sum()
        spans = zip(attempts.start - first.submit, attempts.end - attempts.start, strict=True)
        eventful = len(attempts) > 1 or first.suspended_s > 0
        assert job.runs == (" ".join(f"{a:.0f}+{b:.0f}" for a, b in spans) if eventful else None)
    unlisted = {"P_X_window": 0, "P_X_by_jobid": 6}.get(form, 3)
    assert sum(workload.source.skipped.values()) == unlisted


@pytest.mark.parametrize("form", REFUSED)
def test_an_export_that_lacks_the_information_is_refused_with_the_command(load, form):
    with pytest.raises(InputError, match=re.escape(REFUSED[form]) + "(?s:.*)sacct --allusers"):
        load(recording("22.05", form))


def test_text_and_json_give_the_jobs_in_one_order(load):
    text, json = (load(recording("22.05", form)) for form in ("P_X_epoch", "json"))
    assert listed(text, "job_id", "priority") == listed(json, "job_id", "priority")


def test_fixed_width_without_a_header(load):
    path = recording("22.05", "fixed_X_wide")
    widths = {"JobID": 20, "JobName": 50, "State": 22, "ReqTRES": 80, "AllocTRES": 80}
    fields = [f"{name}%{widths[name]}" if name in widths else name for name in FIELDS.split(",")]
    rows = path.read_bytes().split(b"\n", 2)[2]
    assert load(rows, fields=fields).jobs.equals(load(path).jobs)


@pytest.mark.parametrize(
    ("version", "job"),
    [
        ("21_8_8", ["55978384", 1, 1, 86_301, 86_400]),
        ("22_5_9", ["20247445_100", 16, 4, 124_403, 172_800]),
        ("23_2_6", ["4", 2, 1, 83_853_331, 432_000]),
        ("23_11_5", ["4", 2, 1, 102_228_976, 432_000]),
    ],
)
def test_json_from_other_sites(load, version, job):
    path = outside_data(f"slurm/public/mila-sarc-json/slurm_{version}.json")
    workload = load(path, implausible="keep")
    assert listed(workload, "job_id", "gpus", "nodes", "duration", "time_limit") == [job]


def test_a_real_runaway_record_is_not_replayed(load):
    with pytest.raises(InputError, match=r"far past their time limit.*trace\.implausible=keep"):
        load(outside_data("slurm/public/mila-sarc-json/slurm_23_2_6.json"))


def test_sonars_export(load):
    fields = (
        "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,"
        "AveVMSize,ElapsedRaw,ExitCode,Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,"
        "Reservation,Submit,Suspended,SystemCPU,TimelimitRaw,UserCPU,NodeList,Partition,AllocTRES,"
        "Priority,JobName"
    )
    path = outside_data("slurm/public/sonar/sacct_output.txt")
    workload = load(path, fields=fields)
    rows = [line.split("|") for line in path.read_text().splitlines()]
    rows = [row for row in rows if "." not in row[0]]
    assert set(workload.jobs.job_id) == {row[0] for row in rows if "gres/gpu" in row[29]}
    assert len(workload.jobs) + sum(workload.source.skipped.values()) == len(rows)
    first = listed(workload, "job_id", "gpus", "gpu_type", "duration", "time_limit")[0]
    assert first == ["1879824", 1, "a100", 1_192_379, 14 * 86_400]


@pytest.mark.parametrize(
    ("name", "read", "cpus"),
    [
        ("accounting-logs-with-job-arrays", 6, [256] * 6),
        ("unknown-job-state", 2, [12]),
        ("utf8-multibyte-chars", 1, [8]),
    ],
)
def test_xdmods_exports_have_only_cpus(load, schedsim, name, read, cpus):
    fields = (
        "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,"
        "elapsed,exitcode,state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,"
        "jobname"
    )
    path = outside_data(f"slurm/public/xdmod/{name}.log")
    printed = schedsim("inspect", path, f"trace.fields=[{fields}]")
    assert printed.status == 0
    assert f"{read} read, 0 kept" in printed.out
    assert "trace.resource=cpu" in printed.out
    assert load(path, fields=fields, resource="cpu").jobs.gpus.tolist() == cpus
