"""Where the real waiting went, the yardstick, and validation against a queue's length."""

import pandas as pd
import pytest

import sim
from tests.support import DAY, HOUR, job, many, outside_data, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
ONE_NODE = {"cluster.nodes": 1, "warmup": 0, "replicates": 1}
RULES = {
    "limits": {"jobs_per_user": 1},
    "site": {
        "outages": [{"start": "2h", "end": "3h"}],
        "start_hours": [{"over": "1h", "hours": "Mon 0-4, Mon 5-24"}],
    },
}
HISTORY = pd.DataFrame(
    [
        job("big", 0, 100, 8, start=0, user="a"),
        job("behind", 10, 10, 1, start=130, eligible=15, user="b"),
        job("first", 1000, 200, 1, start=1000, user="c"),
        job("capped", 1000, 10, 1, start=1200, user="c"),
        job("shut", 3 * HOUR - 400, 10, 1, start=3 * HOUR, user="d"),
        job("long", 5 * HOUR - 800, 2 * HOUR, 1, start=5 * HOUR, user="e"),
    ]
).assign(time_limit=lambda jobs: jobs.duration)


def told(run, subject):
    return " ".join(str(sim.explain(run, subject)).split())


def test_each_second_of_real_waiting_has_one_cause():
    found = sim.validate(HISTORY, "easy", **ONE_NODE, **RULES).attrs["waiting"]
    assert found == {
        "hold": 5,
        "cluster full": 85,
        "unexplained": 30,
        "limit": 200,
        "outage": 400,
        "calendar": 800,
    }


def test_without_the_rules_their_waiting_is_unexplained():
    found = sim.validate(HISTORY, "easy", **ONE_NODE).attrs["waiting"]
    assert {cause: own for cause, own in found.items() if own} == {
        "hold": 5,
        "cluster full": 85,
        "unexplained": 1430,
    }


def test_explain_answers_from_the_record_and_says_what_it_cannot_know():
    plain, ruled = replay(HISTORY, "recorded"), replay(HISTORY, "recorded", **RULES)
    assert "cluster full 85 s 71%" in told(plain, "behind")
    assert "unexplained 3.3 min 100%" in told(plain, "capped")
    assert "outages or limits" in told(plain, "capped")
    assert "limit 3.3 min 100%" in told(ruled, "capped")
    assert "limits.jobs_per_user=1" in told(ruled, "capped")
    assert "really started at once" in told(plain, "big")


def test_the_yardstick_repeats_the_first_half():
    waits = [100, 100, 400, 400]
    jobs = [job(f"j{n}", n * DAY, 10, 1, start=n * DAY + wait) for n, wait in enumerate(waits)]
    found = sim.validate(pd.DataFrame(jobs), "easy", **ONE_NODE).attrs["yardstick"]
    assert (found["replay"]["wait_mean_s"], found["repeating"]["wait_mean_s"]) == (-1, -0.75)


@pytest.mark.slow
def test_a_comparison_says_how_far_its_baseline_is_from_the_record(schedsim, write):
    write("jobs.csv", "job_id,submit,duration,gpus,start\na,0,600,8,0\nb,0,600,8,2400\n")
    said = "really waited 20 min on average to start; replayed under"
    keys = ("compare", "jobs.csv", "policy=fifo,easy", "assume=nothing", "cluster.nodes=1")
    out = " ".join(schedsim(*keys, "warmup=0s", "replicates=1").out.split())
    assert said in out
    assert "5 min (−75%)" in out
    assert "see validate infer=true" in out
    ruled = " ".join(schedsim(*keys, "warmup=0s", "replicates=1", "site.capacity=8").out.split())
    assert "lacks something beyond the rules that it has." in ruled
    redrawn = schedsim(*keys, "warmup=0s", "replicates=1", "resample=users")
    assert redrawn.status == 0, redrawn.err
    assert "really waited" not in redrawn.out


@pytest.fixture
def against_queue(write):
    """One job waits throughout the first day, and none on the second."""
    jobs = pd.DataFrame(
        [*many("j", 2, "2024-05-01 00:00", DAY, 8), job("last", "2024-05-03 00:00", 1, 1)]
    )

    def against_queue(text):
        return sim.validate(jobs, "fifo", recorded_queue=write("queue.csv", text), **ONE_NODE)

    return against_queue


def test_a_queues_total_and_daily_errors(against_queue):
    days = ["2024-05-01 00:00,2", "2024-05-01 12:00,", "2024-05-02 00:00,1", "2024-05-03 00:00,0"]
    with pytest.warns(sim.ReplayWarning, match="Left out 1 sample"):
        checks = against_queue("\n".join(["sep=,", "Time,Queued jobs", *days])).set_index("check")
    assert checks.loc["waiting_job_hours", ["recorded", "simulated"]].tolist() == [72, 24]
    assert checks.error.tolist() == pytest.approx([-2 / 3, 2 / 3])
    assert checks.attrs["verdict"] == "poor"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("time,running\n2024-05-01,1", "needs a column called queued_jobs"),
        ("time,pending\n2024-05-01,-1", "is not a number of jobs"),
        ("time,pending\n2024-05-01,1\n2024-05-01,2", "is given twice"),
        ("time,pending\n2023-05-01,1\n2023-05-02,1", "0 samples within"),
    ],
)
def test_a_queue_that_cannot_be_used_is_refused(against_queue, text, words):
    with pytest.raises(sim.InputError, match=words):
        against_queue(text)


@pytest.mark.slow
def test_venus_under_its_quotas_gives_its_recorded_queue():
    checks = sim.validate(
        outside_data("traces/helios_venus_2020-09.csv.gz"),
        "easy",
        recorded_queue=outside_data("histories/helios_venus_queue.csv.gz"),
        accounts={"file": outside_data("traces/helios_venus_accounts.yaml")},
        **{"limits.quotas": True, "cluster.nodes": 135, "replicates": 1},
    ).set_index("check")
    assert abs(checks.error.waiting_job_hours) <= 0.25
    assert checks.error.queue_by_day <= 0.3
