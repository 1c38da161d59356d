from tests.direct import replay
from tests.support import HOUR, causes, job, many


def test_behind_a_blocked_head_the_cause_is_policy():
    run = replay([job("a", 0, 100, 6), job("head", 0, 10, 4), job("small", 0, 10, 1)])
    assert causes(run, "head") == {"capacity": 100}
    assert causes(run, "small") == {"policy": 100}


def test_enough_gpus_on_the_wrong_nodes_is_fragmentation():
    run = replay([*many("a", 2, 0, 100, 5), job("b", 20, 10, 6), job("last", 200, 1, 1)], nodes=2)
    assert causes(run, "b") == {"fragmentation": 80}
    assert run.metrics["fragmentation"] == 0.15  # 6 of 16 GPUs, for 80 of 200 s
    assert run.metrics["queued_share_fragmentation"] == 1


def test_a_fixed_shape_is_judged_by_that_shape():
    run = replay([job("a", 0, 100, 8), job("two", 0, 10, 4, nodes=2)], nodes=2)
    assert causes(run, "two") == {"fragmentation": 100}


def test_an_over_budget_account_waits_for_its_budget(write):
    jobs = [job("spent", 0, 3 * HOUR, 8, "a"), job("more", 2 * HOUR, 10, 8, "a")]
    run = replay(jobs, {"window": "2h"}, accounts=write("t.yaml", "a: 1\nb: 1"))
    assert causes(run, "more") == {"budget": HOUR}


def test_a_cause_is_judged_again_without_waiting_for_another_event():
    jobs = [
        job("a", 0, 1000, 4),
        job("b", 0, 50_000, 4),
        job("c", 0, 1010, 4),
        job("d", 0, 50_000, 4),
    ]
    run = replay([*jobs, job("big", 5, 1, 8)], "priority", nodes=2)
    assert causes(run, "big") == {"capacity": 1005, "fragmentation": 48_990}


def test_the_causes_table_tells_the_story_of_a_wait():
    run = replay(
        [job("a", 0, 100, 8), job("b", 0, 300, 4), job("head", 0, 9, 8), job("x", 50, 1, 1)]
    )
    (job_class,) = run.waits.job_class[run.waits.job_id == "x"]
    spells = run.causes[run.causes.job_class == job_class]
    assert spells[["start", "end", "cause"]].to_numpy().tolist() == [
        [50, 100, "capacity"],
        [100, 400, "policy"],
        [400, 409, "capacity"],
    ]


def test_supply_shows_the_largest_job_beside_the_free_gpus():
    run = replay([*many("a", 2, 0, 1000, 5), job("b", 0, 10, 6)], nodes=2)
    assert run.supply.iloc[0].tolist() == [0, 6, 3, 6, 3]
