"""Drains, downtime, reservations and announced maintenance."""

import pandas as pd
import pytest

import sim
from tests.support import attempts_of, job, replay, starts, warned

T0 = 1_767_571_200
POLICIES = ["fifo", "easy", "priority", "fair_share", "fair_tree", "kueue"]
CONF = "NodeName=n1 CPUs=8 Gres=gpu:8\nPartitionName=p Nodes=ALL Default=YES\n"


@pytest.fixture
def with_file(write):
    def with_file(key, text, jobs, policy="easy"):
        cluster = {"file": write("slurm.conf", CONF), "nodes": None, "gpus_per_node": None}
        dated = [own | {"submit": T0 + own["submit"]} for own in jobs]
        return replay(dated, policy, cluster=cluster, site={key: write(f"{key}.txt", text)})

    return with_file


def event(state, node="n1"):
    return f"NodeName|TimeStart|TimeEnd|State\n{node}|{T0 + 100}|{T0 + 300}|{state}\n"


def reservation(flags=""):
    return f"Name|TimeStart|TimeEnd|NodeName|Flags\nr|{T0 + 100}|{T0 + 300}|n1|{flags}\n"


@pytest.mark.parametrize("policy", POLICIES)
def test_a_drain_lets_jobs_finish_and_starts_none(with_file, policy):
    run = with_file("events", event("DRAIN"), [job("a", 0, 200, 1), job("b", 150, 10, 1)], policy)
    assert list(zip(run.attempts.start, run.attempts.end, strict=True)) == [(0, 200), (300, 310)]


def test_downtime_kills_what_runs(with_file):
    tries = attempts_of(with_file("events", event("DOWN"), [job("a", 0, 200, 1)]), "a")
    assert (tries.end[0], tries.start[1]) == (100, 300)


def test_an_event_of_an_unknown_node_is_counted(with_file):
    run = with_file("events", event("DOWN", "cpu7"), [job("a", 0, 200, 1)])
    assert len(run.attempts) == 1
    assert "Left out 1 event" in str(run.info["assumptions"])


@pytest.mark.parametrize("policy", POLICIES)
def test_the_time_limit_and_not_the_duration_must_end_before_maintenance(with_file, policy):
    jobs = [job("short", 0, 10, 1, time_limit=100), job("long", 0, 10, 1, time_limit=101)]
    run = with_file("reservations", reservation("MAINT"), jobs, policy)
    assert starts(run) == {"short": 0, "long": 300}


@pytest.mark.parametrize("policy", POLICIES)
def test_a_reservation_serves_only_jobs_that_ask_for_it(with_file, policy):
    """Slurm notices that it has begun at its next pass, and those come every 30 seconds."""
    jobs = [job("inside", 0, 50, 1, reservation="r"), job("outside", 120, 10, 1)]
    assert starts(with_file("reservations", reservation(), jobs, policy)) == {
        "inside": 120 if policy == "fair_tree" else 100,
        "outside": 300,
    }


def test_scontrols_form_of_a_reservation_is_read(with_file):
    text = (
        "ReservationName=r StartTime=2026-01-05T00:01:40 EndTime=2026-01-05T00:05:00\n"
        "   Nodes=n1 NodeCnt=1 Flags=MAINT,MAGNETIC\n"
    )
    run = with_file("reservations", text, [job("a", 0, 200, 1)])
    assert starts(run) == {"a": 300}
    assert warned(run, "MAGNETIC")


def test_a_time_that_is_none_names_its_line(with_file):
    with pytest.raises(sim.InputError, match=r"line 2.*'soon' is not a time"):
        with_file("events", event("DOWN").replace(str(T0 + 100), "soon"), [job("a", 0, 9, 1)])


@pytest.mark.parametrize(("announced", "spans"), [(False, [0, 300]), (True, [300])])
def test_maintenance_can_be_announced(write, announced, spans):
    windows = write("windows.csv", "node,start,duration\n0,100,200\n")
    assume = {"maintenance": windows, "maintenance_announced": announced}
    assert list(replay([job("a", 0, 200, 1)], "easy", assume=assume).attempts.start) == spans


def test_a_turnaround_keeps_a_jobs_gpus_after_its_end():
    run = replay([job("a", 0, 100, 8), job("b", 0, 100, 8)], assume={"turnaround": "30s"})
    assert starts(run) == {"a": 0, "b": 130}


def test_validate_sets_both_sides_against_the_whole_cluster(write):
    """The record cannot say that the node was closed for half of the time."""
    jobs = [job("a", T0, 100, 8, start=T0), job("b", T0 + 400, 10, 8, start=T0 + 400)]
    files = {"cluster.file": write("slurm.conf", CONF), "site.events": write("e", event("DOWN"))}
    checks = sim.validate(pd.DataFrame(jobs), "fifo", warmup=0, replicates=1, **files)
    found = checks.set_index("check").loc["utilization"]
    assert found.recorded == found.simulated == 0.25


@pytest.mark.parametrize(("partition", "is_named"), [("p", True), ("q", False)])
def test_explain_names_only_reservations_on_the_jobs_own_nodes(write, partition, is_named):
    conf = "NodeName=n[1-2] Gres=gpu:8\nPartitionName=p Nodes=n1\nPartitionName=q Nodes=n2\n"
    jobs = [job(name, T0, 90, 8, partition=partition) for name in "ab"]
    cluster = {"file": write("slurm.conf", conf), "nodes": None, "gpus_per_node": None}
    run = replay(jobs, cluster=cluster, site={"reservations": write("r.txt", reservation())})
    assert ("keep clear" in " ".join(sim.explain(run, "b").split())) == is_named


def test_a_recurring_reservation_with_one_time_is_reported(with_file):
    text = "ReservationName=r StartTime=2026-03-01T01:00:00 EndTime=2026-03-01T02:00:00 Nodes=n1"
    assert warned(with_file("reservations", f"{text} Flags=DAILY", [job("a", 0, 9, 1)]), "recurs")
