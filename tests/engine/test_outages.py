"""Nodes that drain, fail and are repaired; checkpoints, and the grace in which a victim saves."""

import pytest

import sim
from sim.model.rules import Outage, Repairs
from sim.scenario import outages
from tests.direct import replay
from tests.support import DAY, HOUR, attempts_of, causes, job, many, row, starts, warned

PROTECTED = {"name": "fair_share", "max_protection": "1h"}


@pytest.fixture
def drains(write):
    def drains(*rows, **more):
        lines = ["node,start,duration", *(",".join(map(str, one)) for one in rows)]
        return {"maintenance": write("plan.csv", "\n".join(lines)), **more}

    return drains


@pytest.fixture
def failures(monkeypatch):
    """Puts (start, node, length) in place of the random outages."""

    def failures(*rows):
        planned = [Outage(start, node, "failure", length) for start, node, length in rows]
        monkeypatch.setattr(outages, "plan", lambda *_: Repairs(planned))

    return failures


def spans(run, job_id):
    return list(
        attempts_of(run, job_id)[["start", "end", "outcome"]].itertuples(index=False, name=None)
    )


def test_a_job_leaves_a_draining_node_when_its_protection_ends(drains):
    jobs = [job("a", 0, 3 * HOUR, 4, min_runtime=HOUR), job("b", 700, 10, 1)]
    run = replay(jobs, PROTECTED, assume=drains((0, 600, 1000)))
    assert spans(run, "a") == [(0, HOUR, "drained"), (HOUR + 1000, 3 * HOUR + 1000, "finished")]
    assert causes(run, "b") == {"outage": HOUR + 300}
    assert causes(run, "a") == {"held": 1, "outage": 999}
    assert run.outages.iloc[0].tolist() == [0, "maintenance", 600, HOUR, HOUR + 1000, False]
    assert run.metrics["drain_mean_s"] == 3000
    assert run.metrics["outage_gpu_hours"] == pytest.approx((4 * 3000 + 8 * 1000) / HOUR)
    assert (run.metrics["preemptions"], run.metrics["attempts_drained"]) == (0, 1)


def test_an_unprotected_job_leaves_at_once_with_all_its_nodes(drains):
    run = replay([job("a", 0, 1000, 16)], nodes=3, assume=drains((1, 100, 5000)))
    assert spans(run, "a") == [(0, 100, "drained"), (101, 1001, "finished")]
    assert attempts_of(run, "a").nodes.tolist() == [(0, 1), (0, 2)]


@pytest.mark.parametrize(("policy", "people"), [("priority", 1), (PROTECTED, 0)])
def test_only_unbounded_protection_outlasts_the_patience(drains, policy, people):
    run = replay([job("a", 0, DAY, 8, preemptible=False)], policy, assume=drains((0, 60, 60)))
    assert run.metrics["repairs_needing_person"] == people


def test_a_person_can_have_a_protected_job_removed(drains):
    assume = drains((0, 60, 60), outages={"evict_after": "5h"})
    run = replay([job("a", 0, DAY, 8, preemptible=False)], "priority", assume=assume)
    assert spans(run, "a")[0] == (0, 5 * HOUR + 60, "drained")
    assert run.metrics["repairs_needing_person"] == 1


def test_overlapping_outages_close_a_node_until_the_last_is_over(drains):
    run = replay([job("a", 0, 1, 1)], assume=drains((0, 0, 100), (0, 50, 100), (0, 60, 0)))
    assert starts(run) == {"a": 150}
    assert run.metrics["outage_gpu_hours"] == pytest.approx(8 * 150 / HOUR)


def test_a_failure_kills_a_protected_job_which_resumes_from_its_checkpoint(failures):
    failures((2500, 0, 500))
    assume = {"checkpoint_interval": "1000s", "restart_cost": "60s"}
    run = replay([job("a", 0, 4000, 8, preemptible=False)], "priority", assume=assume)
    assert spans(run, "a") == [(0, 2500, "failed"), (3000, 5060, "finished")]
    assert attempts_of(run, "a").lost_s.tolist() == [500, 0]
    assert (run.metrics["node_failures"], run.metrics["drains"]) == (1, 0)


def test_a_job_that_failures_never_let_finish_is_abandoned(failures):
    failures(*((n * 100, 0, 1) for n in range(1, 9)))
    run = replay([job("a", 0, 500, 8, resumable=False)], assume={"abandon_after": 3})
    assert row(run, "a").state == "abandoned"
    assert warned(run, "outages interrupted them")


def test_utilization_and_budgets_follow_the_capacity_that_is_there(drains, write):
    """Half of the cluster is away, so a team that holds the other half is soon over its budget."""
    accounts = write("tree.yaml", "a: 1\nb: 1\n")
    jobs = [job(f"j{n}", n * HOUR, HOUR, 8, "a") for n in range(10)]
    policy = {"window": "6h", "max_protection": 0}
    whole = replay(jobs, {**policy, "window": "361m"}, nodes=3, accounts=accounts)
    assert whole.attempts.funded.all()
    run = replay(jobs, policy, nodes=3, accounts=accounts, assume=drains(("[1-2]", 0, DAY)))
    assert run.attempts.funded.tolist() == [True] * 5 + [False] * 5
    assert run.metrics["utilization"] == run.metrics["fairness_worst"] == 1
    assert run.metrics["outage_share"] == pytest.approx(2 / 3)


def test_random_outages_come_at_their_rate_and_are_the_same_under_every_policy():
    jobs = [*many("j", 20, 0, DAY, 8, preemptible=False), job("last", 50 * DAY, 1, 1)]
    assume = {"outages": {"failures_per_node_day": 0.1, "drains_per_node_day": 0.2}}
    one, other = (replay(jobs, name, nodes=40, assume=assume) for name in ("fifo", "priority"))
    drawn = ["node", "kind", "start"]
    assert one.outages[drawn].equals(other.outages[drawn])
    assert one.metrics["node_failures"] == pytest.approx(200, rel=0.2)
    assert one.metrics["drains"] == pytest.approx(400, rel=0.15)
    assert (one.outages.end - one.outages.emptied).mean() == pytest.approx(8 * HOUR, rel=0.15)
    assert (
        not replay(jobs, nodes=40, assume=assume, seed=1).outages[drawn].equals(one.outages[drawn])
    )


@pytest.mark.parametrize("start", ["2024-03-01 10:30", "2024-03-01T11:30:00+01:00", "90m", 5400])
def test_a_drain_by_date_and_name(drains, start):
    cluster = {"node_groups": [{"names": "gpu[01-02]"}]}
    jobs = [job("a", "2024-03-01 09:00:00" + "Z" * ("+" in str(start)), DAY, 1)]
    run = replay(jobs, nodes=None, cluster=cluster, assume=drains(("gpu02", start, "01:00:00")))
    assert run.outages[["node", "start", "end"]].to_numpy().tolist() == [[1, 5400, 9000]]


def test_drains_from_before_the_first_job(drains):
    assume = drains((0, "2024-03-01 08:00", "2h"), (1, "2024-02-01 00:00", "2h"))
    run = replay([job("a", "2024-03-01 09:00", 1, 16)], nodes=2, assume=assume)
    assert starts(run) == {"a": HOUR}
    assert warned(run, "Left out 1 drain")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ((7, 0, 1), "line 2: the cluster has no node 7"),
        ((0, -5, 1), "line 2: start '-5' is negative"),
        ((0, 5, "soon"), "line 2: duration 'soon' is not a duration"),
        ((0, "", 1), "line 2: start has no value"),
        ((0, "2024-03-01", 1), "is a date, but the trace has none"),
    ],
)
def test_bad_maintenance_files(drains, line, words):
    with pytest.raises(sim.InputError, match=words):
        replay([job("a", 0, 1, 1)], assume=drains(line))


# Checkpoints.

EVICTION = [job("low", 0, 3000, 8), job("high", 2500, 100, 4, priority=1)]
SAVES = {"checkpoint_interval": "1000s", "checkpoint_save": "50s"}


def test_saving_pauses_a_job_but_not_at_its_end():
    run = replay(EVICTION[:1], assume=SAVES)
    assert spans(run, "low") == [(0, 3100, "finished")]
    assert run.metrics["checkpoint_share"] == pytest.approx(100 / 3100)
    assert run.metrics["placement_share"] == 0


@pytest.mark.parametrize(
    ("grace", "leaves", "kept", "lost"),
    [("0s", 2500, 2000, 400), ("50s", 2550, 2400, 0), ("20s", 2520, 2000, 420)],
)
def test_a_victim_keeps_its_work_if_the_grace_is_long_enough_to_save(grace, leaves, kept, lost):
    run = replay(EVICTION, "priority", assume=SAVES | {"grace": grace})
    assert attempts_of(run, "low").loc[0, ["end", "work_s", "lost_s"]].tolist() == [
        leaves,
        kept,
        lost,
    ]
    assert spans(run, "high") == [(leaves, leaves + 100, "finished")]
    assert row(run, "high").wait == row(run, "high").wait_held == leaves - 2500


def test_nobody_gets_the_gpus_of_a_job_that_is_still_saving():
    run = replay([*EVICTION, job("small", 2510, 10, 2)], "priority", assume=SAVES | {"grace": "1m"})
    assert starts(run)["small"] == 2550


def test_a_failure_during_the_grace_loses_the_save(failures):
    failures((2520, 0, 100))
    run = replay(EVICTION, "priority", assume=SAVES | {"grace": "1m"})
    assert attempts_of(run, "low").loc[0, ["end", "work_s"]].tolist() == [2520, 2000]
    assert spans(run, "high") == [(2620, 2720, "finished")]


def test_a_known_model_sets_the_costs_and_the_interval():
    """70 billion parameters of 12 bytes, at 10 GB/s, take 84 s: 5% of 1,680 s."""
    jobs = [job("low", 0, 3000, 8, model="llama3_70b"), EVICTION[1]]
    run = replay(
        jobs, "priority", assume=SAVES | {"storage_gbytes_per_s": 10, "restart_cost": "10s"}
    )
    first, second = attempts_of(run, "low").itertuples()
    assert (first.work_s, first.save_s, second.restart_s) == (1680, 84, 94)


def test_a_share_of_jobs_cannot_resume():
    jobs = [*many("j", 200, 0, 100, 1), job("all", 50, 1, 200, priority=1)]
    run = replay(jobs, "priority", size=200, assume={"non_resumable": 0.3})
    assert (run.attempts.lost_s == 50).sum() == pytest.approx(60, abs=15)


@pytest.mark.parametrize("policy", ["fifo", "easy", "partition", "priority", "fair_tree"])
def test_a_drain_waits_for_a_job_marked_non_preemptible(drains, policy):
    rows = [job("long", 0, DAY, 8, preemptible=False)]
    run = replay(rows, policy, 1, 8, assume=drains((0, 600, HOUR)))
    assert list(run.attempts.outcome) == ["finished"]
    assert run.metrics["repairs_needing_person"] == 1


def test_repeated_and_late_drains_are_counted_and_left_out(drains):
    plan = drains((0, 600, HOUR), (0, 600, HOUR), (0, 100 * DAY, HOUR))
    run = replay([job("long", 0, DAY, 8)], "fifo", 1, 8, assume=plan)
    assert run.metrics["drains"] == 1
    assert warned(run, "1 repeated drain")
    assert warned(run, "ended before 1 drain")
