"""`check` fails if jobs are newly rejected or never run, whatever its metrics say."""

from pathlib import Path

import pytest
import yaml

import sim

pytestmark = [
    pytest.mark.filterwarnings("ignore::sim.ReplayWarning"),
    pytest.mark.usefixtures("schedsim"),
]
FILE = Path("b.yaml")
HEADER = "job_id,submit,duration,gpus,account\n"


def record(jobs, change=lambda stored: stored.pop("metrics"), **keys):
    """Record a baseline, by default without metrics. Return its scenario as first written."""
    Path("jobs.csv").write_text(HEADER + "".join(f"{job}\n" for job in jobs))
    usual = {"cluster": {"nodes": 1}, "policy": "fifo", "replicates": 1, "require": "jobs_read>0"}
    sim.check(FILE, "jobs.csv", update=True, **usual | keys)
    (written,) = yaml.safe_load(FILE.read_text())["scenarios"].values()
    content = yaml.safe_load(FILE.read_text())
    change(*content["scenarios"].values())
    FILE.write_text(yaml.safe_dump(content))
    return written


def failures(**keys):
    table = sim.check(FILE, **keys)
    return [text.split(": ", 1)[1] for text in table.message[~table.passed]]


def limits(a, b):
    Path("accounts.yaml").write_text(f"a: {{max_gpus: {a}}}\nb: {{max_gpus: {b}}}")
    return "accounts.yaml"


@pytest.mark.slow
def test_a_swap_fails_and_an_improvement_passes():
    stored = record(["007,0,60,4,a", "no,0,60,4,b", "c,9,60,1,b"], accounts=limits(2, 8))
    assert stored["not_run"] == {"rejected": {"jobs": 1, "ids": ["007"]}}
    assert failures() == failures(accounts=limits(8, 8)) == []
    assert failures(accounts=limits(8, 2)) == [
        "rejected jobs: 1 job is newly rejected: no. Why: over the limit of account b (1)."
    ]
    assert sim.check(FILE, update=True).message.str.contains("rejected: no.*accepted").any()
    assert failures() == []


@pytest.mark.slow
def test_many_jobs_are_kept_as_a_digest_which_still_shows_a_swap():
    jobs = [f"{team}{n},{n},60,4,{team}" for team in "ab" for n in range(201)]
    stored = record([*jobs, "small,0,60,2,a"], accounts=limits(2, 8))
    assert stored["not_run"]["rejected"].keys() == {"jobs", "sha256"}
    assert failures() == []
    assert "before, 201, but not the same ones" in failures(accounts=limits(8, 2))[0]
    assert "rose from 201 to 202" in failures(accounts=limits(1, 8))[0]
    record([*jobs, "small,0,60,2,a"], accounts=limits(1, 8))
    with pytest.warns(sim.ReplayWarning, match="Fewer jobs are rejected: 201, from 202"):
        assert failures(accounts=limits(8, 2)) == []


@pytest.mark.slow
def test_a_job_that_is_abandoned_skipped_or_split_fails():
    header = "job_id,submit,duration,gpus,priority,kind\n"
    Path("t.csv").write_text(header + "low,0,9000,8,0,batch\nhigh,60,60,8,9,interactive\n")
    keys = {"cluster": {"nodes": 1}, "policy": "priority", "replicates": 1}
    sim.check(FILE, "t.csv", update=True, **keys)
    assert "abandoned jobs: 1 job is newly abandoned: low." in failures(assume={"abandon_after": 1})
    assert "capped jobs: 1 job is newly over a cap on time: low." in failures(
        limits={"max_time": "1h"}
    )
    assert (
        "skipped rose from 0 to 1. Why: moved to CPU machines (1)."
        in failures(assume={"interactive": {"on_cpu": 1}})[0]
    )


@pytest.mark.slow
def test_under_until_timing_passes_and_a_queue_that_stops_fails():
    jobs = [f"j{n},{30 * n},{300 + n * 37 % 200},1,a" for n in range(120)]
    stored = record(jobs, until="1h", replicates=5)
    assert stored["not_run"]["waiting"].keys() == {"jobs", "tolerance"}
    assert failures(shake="61s") == failures(shake="59s") == []
    (message,) = failures(limits={"jobs_per_account": 4})
    assert "not started when the replay stops rose from" in message


def test_without_until_a_job_that_is_left_unfinished_fails(write):
    record(["a,0,120,1,a", "b,600,30,1,a"])
    write("qos.txt", "Name|Priority|Flags|GrpTRESMins\nnormal|0|NoDecay|gres/gpu=1\n")
    found = failures(site={"qos_file": "qos.txt"})
    assert "unfinished jobs: 1 job is newly left unfinished: b." in found


@pytest.mark.slow
def test_format_1_is_held_to_its_counts_and_warns_where_it_has_none():
    def released(stored):
        del stored["not_run"], stored["unmodelled"]
        stored["metrics"] = {"jobs_rejected": stored["metrics"]["jobs_rejected"]}

    jobs = [f"a{n},{n},60,4,a" for n in range(30)]
    record([*jobs, "b,0,60,4,b", "c,0,7200,1,b"], released, accounts=limits(2, 8))
    assert list(sim.check(FILE).check) == ["trace", "jobs_rejected", "jobs_read > 0"]
    (message,) = failures(accounts=limits(2, 2))  # one more is within the metric's 5%
    assert "rejected rose from 30 to 31" in message
    with pytest.warns(sim.ReplayWarning, match="how many jobs were over a cap on time"):
        assert failures(accounts=limits(2, 8), limits={"max_time": "1h"}) == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"not_run": {"rejcted": {"jobs": 1}}}, "unknown key rejcted. Did you mean rejected"),
        ({"not_run": {"rejected": {"ids": ["a"]}}}, "rejected needs `jobs`"),
        ({"not_run": {"rejected": {"jobs": 1, "ids": "a"}}}, "ids must be a list"),
        ({"not_run": {"rejected": {"jobs": "few"}}}, "jobs=few is not a number"),
        ({"unmodelled": ["LLN"]}, "unmodelled must be a mapping"),
    ],
)
def test_a_bad_record_is_an_error(changes, words):
    record(["a,0,60,1,a"], lambda stored: stored.update(changes))
    with pytest.raises(sim.InputError, match=rf"line \d+: .*{words}"):
        sim.check(FILE)
