import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import sim
from tests.direct import replay
from tests.strategies import accounts_yaml, traces, weights
from tests.support import (
    DAY,
    HOUR,
    MIN,
    attempts_of,
    gpus_at,
    job,
    many,
    outside_data,
    starts,
    victims,
)

TREE = "small: 8\nlarge: 1"
KEYS = {"max_protection": "1h", "window": "2d"}


def stream():
    """Small protected jobs, one every 10 minutes, of which six or so are always running."""
    small = [job(f"s{n}", n * 10 * MIN, HOUR, 1, "small", min_runtime=HOUR) for n in range(60)]
    return [*small, job("large", 95 * MIN, 10 * MIN, 8, "large", min_runtime=HOUR)]


def test_a_stream_of_small_jobs_starves_a_large_one_unless_it_reserves(write):
    accounts = write("t.yaml", TREE)
    assert starts(replay(stream(), KEYS, accounts=accounts))["large"] > 10 * HOUR
    run = replay(stream(), KEYS | {"reserve": True}, accounts=accounts)
    assert starts(run)["large"] == 150 * MIN  # when the last job that was running is exposed
    assert run.reservations.iloc[0].tolist() == ["large", 95 * MIN, 150 * MIN, (0,), (8,)]


def test_nothing_idles_meanwhile_but_protection_ends_at_the_reserved_time(write):
    run = replay(stream(), KEYS | {"reserve": True}, accounts=write("t.yaml", TREE))
    assert gpus_at(run, 149 * MIN) == {"small": 6}
    assert attempts_of(run, "s14").loc[0, ["start", "protected_until"]].tolist() == [
        140 * MIN,
        150 * MIN,
    ]


def test_it_takes_the_node_that_clears_soonest_and_leaves_the_others_alone(write):
    jobs = [
        job("slow", 0, DAY, 7, "small", min_runtime=HOUR),
        job("quick", 0, DAY, 6, "small", min_runtime=20 * MIN),
        job("large", 60, 9, 8, "large"),
        job("elsewhere", 120, DAY, 1, "small", min_runtime=HOUR),
    ]
    run = replay(jobs, KEYS | {"reserve": True}, 2, accounts=write("t.yaml", TREE))
    assert (starts(run)["large"], victims(run)) == (20 * MIN, ["quick"])
    assert attempts_of(run, "elsewhere").protected_until[0] == 120 + HOUR


def test_the_holder_stays_funded_and_preempts_whatever_the_ratios(write):
    jobs = [
        job("other", 0, DAY, 4, "a", min_runtime=HOUR),
        job("own", 0, DAY, 8, "b", min_runtime=0),  # takes b over budget while its job waits
        job("holder", 60, 9, 8, "b", min_runtime=9),
        job("modest", 120, DAY, 4, "c", min_runtime=HOUR),
    ]
    policy = {"max_protection": "1h", "window": "1h", "reserve": True}
    run = replay(jobs, policy, 2, accounts=write("t.yaml", "a: 1\nb: 1\nc: 8"), until="3601s")
    assert attempts_of(run, "holder").loc[0, ["start", "funded"]].tolist() == [HOUR, True]
    assert victims(run) == ["modest", "other"]


def test_a_job_blocked_by_capacity_or_its_budget_does_not_reserve(write):
    jobs = [*many("s", 2, 0, HOUR, 8, "small", min_runtime=HOUR), job("free", 5, 9, 8, "large")]
    run = replay(jobs, KEYS | {"reserve": True}, accounts=write("t.yaml", "small: 1\nlarge: 0"))
    assert run.reservations.empty


def test_it_needs_preemption():
    with pytest.raises(sim.InputError, match=r"needs policy\.preempt=true"):
        replay(stream(), {"reserve": True, "preempt": False})


@pytest.mark.slow
@settings(max_examples=50)
@given(
    rows=traces(),
    tree=weights(),
    cap_s=st.sampled_from([300, 900, 3000]),
    variant=st.sampled_from([{}, {"protect": "all"}, {"rebalance_surplus": True}]),
    assume=st.sampled_from(["nothing", "default"]),
)
def test_a_holder_starts_within_the_longest_protection(write, rows, tree, cap_s, variant, assume):
    policy = {"reserve": True, "window": "2h", "max_protection": f"{cap_s}s", **variant}
    accounts = write("t.yaml", accounts_yaml(tree))
    run = replay(rows, policy, 4, 4, racks=2, assume=assume, accounts=accounts, until="1d")
    event("reserved" if len(run.reservations) else "did not reserve")
    previous_start = 0
    for one in run.reservations[run.reservations.due < DAY].itertuples():
        start = attempts_of(run, one.job_id).query(f"start >= {one.made}").iloc[0]
        assert previous_start <= one.made  # one at a time
        assert start.start <= one.due <= one.made + cap_s
        assert start.funded
        previous_start = start.start


def test_a_job_without_protection_does_not_move_jobs_that_would_evict_it_back(write):
    """Each node is half held by c, which has used least, and half by a, which `wide` outranks."""
    halves = enumerate("caca")
    jobs = [job(f"{team}{n}", 0, DAY, 4, team, min_runtime=0) for n, team in halves]
    jobs = [row | {"submit": n} for n, row in enumerate(jobs)]
    accounts = write("t.yaml", "a: 1\nb: 10\nc: 1000")

    def run(min_runtime):
        first = job("b", 0, 600, 8, "b", min_runtime=0)
        wide = job("wide", 700, 2 * HOUR, 8, "b", min_runtime=min_runtime)
        later = [row | {"submit": row["submit"] + 600} for row in jobs]
        return replay([first, *later, wide], {"reserve": True}, 2, accounts=accounts, until="3h")

    assert run(5 * MIN).reservations.empty
    assert starts(run(HOUR))["wide"] == 700


ANY_KEYS = st.fixed_dictionaries(
    {
        "max_protection": st.sampled_from(["0s", "1s", "30s", "10m", "8h", "unlimited"]),
        "window": st.sampled_from(["10m", "2h", "7d"]),
        "usage": st.sampled_from(["sliding", "decay", "tumbling"]),
        "protect": st.sampled_from(["funded", "all"]),
        "margin": st.sampled_from([1, 1.1, 2]),
        "borrowed_charge": st.sampled_from([0, 0.5, 1]),
        "rebalance_surplus": st.booleans(),
        "borrowers": st.sampled_from(["preemptible", "by_branch"]),
    }
)


@pytest.mark.slow
@settings(max_examples=30)
@given(
    rows=traces(),
    tree=weights(),
    keys=ANY_KEYS,
    assume=st.sampled_from(["nothing", "default", {"closed_loop": True}]),
    placement=st.sampled_from(["best_fit", "first_fit", "spread"]),
)
def test_reservations_are_bounded_under_any_settings(write, rows, tree, keys, assume, placement):
    more = {"assume": assume, "placement": placement, "until": "2d"}
    more["accounts"] = write("t.yaml", accounts_yaml(tree))
    run, plain = (replay(rows, keys | {"reserve": on}, 4, 4, **more) for on in (True, False))
    hours = (run.attempts.end - run.attempts.start).groupby(run.attempts.job_id).sum() // HOUR
    reservations = run.reservations.job_id.value_counts()
    assert (reservations <= 1 + hours.reindex(reservations.index, fill_value=0)).all()
    assert len(victims(run)) <= 2 * len(victims(plain)) + 2 * len(rows)


@pytest.mark.slow
def test_without_protection_venus_has_as_many_preemptions_as_without_reserving():
    trace = outside_data("traces/helios_venus_2020-09.csv.gz")
    on, off = (
        replay(trace, {"max_protection": 0, "reserve": reserve}, 120, assume="default").metrics
        for reserve in (True, False)
    )
    assert (on["preemptions"], on["jobs_abandoned"]) == (off["preemptions"], 0)
