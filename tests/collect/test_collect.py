"""`schedsim collect`, against what Slurm 22.05 printed for traces/example_site."""

import subprocess
from pathlib import Path

import pytest

import sim
from sim.collect.listing import Listing
from tests.support import ROOT

SITE = ROOT / "traces" / "example_site"


def texts(folder):
    return {path.name: path.read_text(encoding="utf-8") for path in Path(folder).iterdir()}


def test_it_writes_the_example_site(slurm):
    status, _, err = slurm.collect("site")
    assert (status, err) == (0, "")
    assert texts("site") == texts(SITE)


def test_it_shows_each_command_and_only_reads(slurm):
    shown = [line for line in slurm.collect("site").out.splitlines() if line.startswith("$ ")]
    calls = [call["args"] for call in slurm.calls()]
    assert len(shown) == len(calls) == 11
    for line, (command, *args) in zip(shown, calls, strict=True):
        assert f" {command} {args[0]}" in line
        verb = next((arg for arg in args if not arg.startswith("-")), None)
        assert verb in {"sacctmgr": ("show", "dump"), "scontrol": ("show",)}.get(command, (None,))
        assert command != "sacctmgr" or "--readonly" in args


def test_a_users_own_defaults_do_not_reach_the_commands(slurm, monkeypatch):
    for name in ("SQUEUE_USERS", "SLURM_CLUSTERS", "SLURM_TIME_FORMAT"):
        monkeypatch.setenv(name, "mine")
    slurm.collect("site")
    assert not any("mine" in call["env"].values() for call in slurm.calls())
    assert slurm.calls()[0]["env"]["SLURM_TIME_FORMAT"] == "%s"


def test_a_clusters_name_stays_one_argument(slurm):
    slurm.put("config.txt", "ClusterName = a; touch b\n")
    slurm.collect("site")
    assert sum("cluster=a; touch b" in call["args"] for call in slurm.calls()) == 3


def test_a_long_period_is_split_and_each_job_is_written_once(slurm):
    slurm.collect("site", "since=10m", "chunk=2m")
    periods = [
        [arg.partition("=")[2] for arg in call["args"] if "time=" in arg]
        for call in slurm.calls()
        if call["args"][0] == "sacct"
    ]
    assert (len(periods), periods[0][0], periods[-1][1]) == (5, "2026-12-29T23:01:50", "now")
    assert [end for _, end in periods[:-1]] == [start for start, _ in periods[1:]]
    rows = texts("site")["jobs.txt"].splitlines()
    assert sorted(rows) == sorted(slurm.text("jobs.txt").splitlines())


def test_before_ends_the_period(slurm):
    slurm.collect("site", "since=2026-12-29T23:00Z", "before=2026-12-29T23:02:40Z")
    assert [row.split("|")[0] for row in texts("site")["jobs.txt"].splitlines()[1:]] == ["1", "2"]


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("squeue", {"squeue.txt"}),
        ("sshare", {"sshare.txt"}),
        ("scontrol", {"config.txt", "nodes.txt", "partitions.txt"}),
        ("sacctmgr", {"assoc.txt", "qos.txt", "events.txt", "reservations.txt", "tree.cfg"}),
    ],
)
def test_a_missing_command_costs_only_its_files(slurm, command, lost):
    slurm.remove(command)
    status, _, err = slurm.collect("site")
    assert (status, texts(SITE).keys() - texts("site").keys()) == (0, lost)
    for name in lost:
        assert f"warning: No {name}. {command} is not on the PATH. Missing: " in err
    assert ("not known whether the database hides" in err) == (command == "sacctmgr")


def test_an_ordinary_user_loses_only_the_dump(slurm):
    slurm.fail("dump", " Your user does not have sufficient privileges to dump clusters.")
    assert slurm.collect("site").err == (
        "warning: No tree.cfg. sacctmgr failed: Your user does not have sufficient privileges to "
        "dump clusters. assoc.txt has the accounts' shares and limits.\n"
    )


@pytest.mark.parametrize("whose", ["config.txt", "database.txt"])
def test_private_data_is_a_warning_to_all_but_administrators(slurm, whose):
    slurm.add(whose, "PrivateData             = jobs,usage\n")
    assert slurm.collect("as_admin").err == ""
    slurm.fail("dump", "no privileges")
    assert "PrivateData=jobs,usage, so you see only your own" in slurm.collect("as_user").err


def test_a_site_that_records_no_gpus_is_told(slurm):
    slurm.put("jobs.txt", slurm.text("jobs.txt").replace("gres/gpu", "gres/nic"))
    assert "only if AccountingStorageTRES has gres/gpu" in slurm.collect("site").err


def test_a_command_that_hangs_is_given_up(slurm, monkeypatch):
    def run(args, real=subprocess.run, **more):
        if args[0] == "sshare":
            raise subprocess.TimeoutExpired(args, more["timeout"])
        return real(args, **more)

    monkeypatch.setattr(subprocess, "run", run)
    assert "No sshare.txt. sshare took over 5 min" in slurm.collect("site", "timeout=5m").err


def test_fields_that_an_older_slurm_lacks_are_left_out(slurm):
    slurm.fail("SubmitLine", 'sacct: error: Invalid field requested: "SubmitLine"')
    slurm.fail("GrpJobsAccrue", "Unknown field 'grpjobsaccrue'")
    slurm.fail("mem-per-tres", "squeue: error: Invalid job format specification: mem-per-tres", 0)
    status, _, err = slurm.collect("site", "chunk=12h")
    assert (status, texts("site").keys()) == (0, texts(SITE).keys())
    assert texts("site")["jobs.txt"].partition("\n")[0].endswith("|ReqTRES|AllocTRES")
    assert sum(call["args"][0] == "sacct" for call in slurm.calls()) == 3  # it is not asked again
    for words in ("no field GrpJobsAccrue", "no field mem-per-tres", "Without SubmitLine, arrays"):
        assert words in err


@pytest.mark.parametrize("status", [0, 1])
def test_without_all_of_the_jobs_nothing_is_written(slurm, status):
    slurm.fail("--endtime=now", "sacct: error: Too wide of a date range in query", status)
    printed = slurm.collect("new/site", "chunk=12h")
    assert (printed.status, Path("new").exists()) == (2, False)
    assert "Too wide of a date range in query. Ask for less at a time" in printed.err


def test_no_sacct_and_no_jobs_are_errors(slurm):
    assert "sacct shows you no jobs" in slurm.collect("site", "before=12h").err
    slurm.remove("sacct")
    assert "nothing is written. sacct is not on the PATH." in slurm.collect("site").err
    assert not Path("site").exists()


def test_existing_files_are_never_replaced(slurm, write):
    write("site/notes.txt", "mine")
    write("other/topology.yaml", "mine")
    assert slurm.collect("site").status == 0
    before = texts("site")
    assert before["notes.txt"] == "mine"
    assert "site already has jobs.txt" in slurm.collect("site", "anonymize=true").err
    assert "other already has topology.yaml" in slurm.collect("other").err
    assert "is a file. Name a folder." in slurm.collect("site/notes.txt").err
    assert (texts("site"), texts("other")) == (before, {"topology.yaml": "mine"})


def test_an_interruption_while_writing_leaves_nothing(slurm, monkeypatch):
    def lines(listing, real=Listing.lines):
        if "RawShares" in listing.header:
            raise KeyboardInterrupt
        return real(listing)

    monkeypatch.setattr(Listing, "lines", lines)
    assert (slurm.collect("site").status, Path("site").exists()) == (130, False)


def test_slurm_conf_is_whole_and_has_no_secret(slurm):
    slurm.put(
        "more.conf", 'NodeName=x1 \\\n  Reason="rack \\#2" # was hunter2\nJobCompPass=hunter2'
    )
    slurm.put(
        "slurm.conf",
        "ClusterName=orchard AccountingStoragePass=hunter2\n#AccountingStoragePass=hunter2\n"
        f"Include {slurm.folder}/more.conf\nJobCompLoc=https://me:hunter2@logs\nKillWait = 2\n",
    )
    slurm.add("config.txt", "ProfileInfluxDBPass     = hunter2\nProfileHost = http://a:hunter2@b\n")
    slurm.collect("site")
    files = texts("site")
    assert (
        files["slurm.conf"] == 'ClusterName=orchard\nNodeName=x1 Reason="rack \\#2"\nKillWait=2\n'
    )
    assert [name for name, text in files.items() if "hunter2" in text] == []


def test_slurm_conf_is_found_where_the_controller_says(slurm, monkeypatch):
    monkeypatch.delenv("SLURM_CONF")
    slurm.put("config.txt", slurm.text("config.txt").replace("/srv/example", str(slurm.folder)))
    slurm.collect("site")
    assert texts("site")["slurm.conf"] == slurm.text("slurm.conf")


def test_a_slurm_conf_that_cannot_be_made_whole_is_left_out(slurm, monkeypatch):
    slurm.add("slurm.conf", "Include gone.conf\n")
    assert "the included file gone.conf is missing" in slurm.collect("a").err
    monkeypatch.setenv("SLURM_CONF", "nowhere")
    err = slurm.collect("b").err
    assert "No slurm.conf. It is not at nowhere." in err
    assert "No topology.conf." in err
    assert "slurm.conf" not in texts("a") | texts("b")


@pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
def test_delimiters_and_line_breaks_in_free_text_cost_no_row(slurm):
    slurm.turn_odd()
    assert slurm.collect("site").err == ""
    files = texts("site")
    assert "|DRAIN|zebra / ask Zebra=1 zebra two|root(0)|" in files["events.txt"]
    assert "--wrap sleep 3 | cat echo zebra -p zebra\n" in files["jobs.txt"]
    jobs = sim.simulate("site/jobs.txt", "fifo", warmup=0, cluster={"nodes": 2}).jobs
    assert dict(zip(jobs.job_id, jobs.user, strict=True)) == {"38": "jon", "39": "ana", "40": "ana"}


def test_a_row_that_cannot_be_split_is_counted(slurm):
    slurm.turn_odd()
    slurm.put("jobs.txt", slurm.text("jobs.txt").replace("zebra|held", "zebra\x1fheld", 1))
    assert "jobs.txt lacks 1 row whose fields" in slurm.collect("site").err


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "collect takes one argument"),
        (["site", "since=90"], "since=90 is not a date"),
        (["site", "since=1d,2d"], "since has 2 values"),
        (["site", "before=2d"], "The period is empty"),
        (["site", "chunk=1s"], "Set a longer chunk"),
        (["site", "anonymise=true"], "Did you mean anonymize?"),
    ],
)
def test_bad_arguments_are_refused_before_any_command(slurm, args, words):
    status, out, err = slurm.collect(*args)
    assert (status, out) == (2, "")
    assert words in err
