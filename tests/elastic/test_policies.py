"""The two policies that resize, on small cases."""

import pandas as pd
import pytest

import sim
from tests.direct import replay
from tests.elastic.cases import LINEAR, TINY, elastic, held
from tests.support import DAY, HOUR, MIN, causes, job, many, plain_keys, row, victims

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

TALKATIVE = TINY | {"params_b": 1, "accumulation": 4, "seq_len": 512, "min_gpus": None}
MODELS = {"profiles": LINEAR["profiles"] | {"talkative": TALKATIVE}}


@pytest.mark.parametrize("order", [1, -1])
def test_spare_gpus_go_to_whoever_gains_most(order):
    jobs = [elastic("poor", 0, DAY, 2, 2, 6, model="talkative"), elastic("good", 0, DAY, 2, 2, 6)]
    policy = {"name": "elastic", "min_gain": 0}
    run = replay(jobs[::order], policy, assume=MODELS, cluster={"name": "pcie"})
    assert (held(run, "good")[0], held(run, "poor")[0]) == ((0, 6), (0, 2))


def test_a_job_takes_a_second_node_only_where_the_network_makes_that_pay():
    jobs = [elastic("a", 0, HOUR, 8, 8, 16)]
    on = {name: replay(jobs, "elastic", 2, cluster={"name": name}) for name in ("a100", "pcie")}
    assert (held(on["a100"], "a"), held(on["pcie"], "a")) == ([(0, 16)], [(0, 8)])


def test_a_job_shrinks_for_another_and_grows_back_after_the_cooldown():
    run = replay([elastic("a", 0, DAY, 4, 2, 8), job("b", 600, 60, 5)], "elastic", assume=LINEAR)
    assert held(run, "a") == [(0, 8), (600, 3), (600 + 30 * MIN, 8)]
    assert row(run, "b").wait == 0


def test_nobody_shrinks_for_a_job_that_would_not_fit_anyway():
    run = replay([elastic("a", 0, HOUR, 8, 4, 8), job("b", 9, 60, 5)], "elastic", assume=LINEAR)
    assert held(run, "a") == [(0, 8)]


def test_a_job_starts_small_and_its_waits_are_judged_at_its_least_size():
    jobs = [job("b", 0, 100, 8), job("c", 0, 900, 7), job("d", 0, 900, 7), job("e", 0, 900, 7)]
    run = replay([*jobs, elastic("a", 1, 100, 8, 2, 8)], "elastic", 4, assume=LINEAR)
    assert causes(run, "a") == {"fragmentation": 99}
    assert held(replay([jobs[1], elastic("a", 1, 9, 8, 1, 8)], "elastic"), "a") == [(1, 1)]


def test_a_stream_of_short_jobs_does_not_make_a_job_thrash():
    short = [job(f"s{n}", 100 + n * 2 * MIN, MIN, 4) for n in range(120)]
    run = replay([elastic("a", 0, DAY, 4, 2, 8), *short], "elastic", assume=LINEAR)
    grown = [start for start, gpus in held(run, "a") if gpus == 8]
    assert len(grown) > 2
    assert pd.Series(grown).diff().min() >= 30 * MIN


def test_a_job_grows_only_once_that_would_have_repaid_the_restart():
    jobs = [job("b", 0, 60, 1), elastic("a", 0, DAY, 7, 7, 8)]
    policy = {"name": "elastic", "min_gain": 0}
    run = replay(jobs, policy, assume=LINEAR | {"restart_cost": "19m"})
    assert held(run, "a") == [(0, 7), (155 * MIN, 8)]  # the first pass after 8 x 19 minutes


def test_a_job_gives_back_what_it_took_of_its_users_limit():
    jobs = [elastic("a", 0, DAY, 2, 2, 8, user="u"), job("b", 60, HOUR, 4, user="u")]
    run = replay(jobs, "elastic", 2, assume=LINEAR, limits={"gpus_per_user": 6})
    assert held(run, "a")[:2] == [(0, 6), (60, 2)]
    assert row(run, "b").wait == 0


def test_a_job_that_could_never_be_resized_keeps_its_own_size():
    jobs = [
        elastic("a", 0, 9, 2, 1, 4, resumable=False),
        elastic("b", 0, 9, 2, 1, 4, preemptible=False),
    ]
    run = replay(jobs, "elastic", assume=LINEAR)
    assert held(run, "a") == held(run, "b") == [(0, 2)]


def test_taking_over_it_grows_jobs_though_none_waits():
    trace, keys = pd.DataFrame([elastic("a", 0, DAY, 2, 2, 8)]), plain_keys(assume=LINEAR)
    run = sim.Simulation(trace, "fifo", **keys).run(until=HOUR + 1).fork("elastic").run().result()
    assert held(run, "a") == [(0, 2), (HOUR + 5 * MIN, 8)]


def share(jobs, nodes=1, **keys):
    policy = {"name": "fair_share", "window": "1h"} | keys
    return replay(jobs, policy, nodes, assume=LINEAR)


BORROWER, OWNER = (
    elastic("a", 0, DAY, 8, 2, 16, "x"),
    job("b", 2 * HOUR, 600, 5, "y", min_runtime=DAY),
)


def test_under_fair_share_a_borrower_shrinks_and_later_grows_back_to_its_own_size():
    run = share([BORROWER, OWNER])
    assert held(run, "a") == [(0, 8), (2 * HOUR, 3), (2 * HOUR + 30 * MIN, 8)]
    assert (victims(run), row(run, "a").wait, row(run, "b").wait) == ([], 0, 0)
    assert run.attempts.funded[run.attempts.job_id == "a"].tolist()[:2] == [True, False]


@pytest.mark.parametrize(
    ("owner", "keys"), [(OWNER | {"gpus": 7}, {}), (OWNER, {"shrink": False})], ids=["full", "off"]
)
def test_it_is_evicted_if_its_least_size_does_not_fit_or_shrinking_is_off(owner, keys):
    run = share([BORROWER, owner], **keys)
    assert (victims(run), {gpus for _, gpus in held(run, "a")}) == (["a"], {8})


def test_protection_holds_against_shrinking():
    run = share([BORROWER | {"min_runtime": 3 * HOUR}, OWNER])
    assert held(run, "a")[:2] == [(0, 8), (3 * HOUR, 3)]


def test_two_borrowers_each_give_a_node_so_that_neither_is_evicted():
    borrowers = many("a", 2, 0, DAY, 16, "x", min_gpus=8)
    run = share([*borrowers, OWNER | {"gpus": 16}], nodes=4)
    assert held(run, "a0")[1] == held(run, "a1")[1] == (2 * HOUR, 8)
    assert (victims(run), row(run, "b").wait) == ([], 0)


def test_a_budget_is_charged_what_the_job_holds():
    jobs = [BORROWER, OWNER | {"duration": DAY}]
    keys = plain_keys(assume=LINEAR)
    simulation = sim.Simulation(pd.DataFrame(jobs), {"name": "fair_share", "window": "1h"}, **keys)
    simulation.run(until=4 * HOUR)
    shrunk = next(own.job for own in simulation.view.running if own.job.job_id == "a")
    budget = 8 * simulation.view.accounts.shares(0)["x"]
    assert simulation.policy.ratio_of(shrunk) == pytest.approx(3 / budget)
