"""The short cuts in choosing victims, against the plain way."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from sim.model.cluster import Cluster
from sim.model.job import Attempt, Job, Placement, Shape
from sim.policies import Priority
from sim.policies.parts import at_risk
from sim.resources.placement import BestFit
from sim.resources.state import ClusterState
from sim.resources.victims import plan_eviction
from tests.direct import replay
from tests.support import DAY, HOUR, causes, job, many, starts, victims


def one_at_a_time(free, candidates, fits):
    taken = []
    for candidate in candidates:
        if not fits(free):
            taken.append(candidate)
            free += candidate.footprint
    if not fits(free):
        return None
    for candidate in taken[::-1]:
        if fits(free - candidate.footprint):
            taken.remove(candidate)
            free -= candidate.footprint
    return taken, free


@settings(max_examples=200)
@given(
    st.randoms(use_true_random=True),
    st.sampled_from([(1, None), (3, None), (8, None), (12, None), (24, None), (6, 3), (7, 2)]),
)
def test_steps_that_grow_find_the_same_victims(rng, size):
    state, candidates = ClusterState(BestFit(Cluster(12, 8))), []

    def asking(number, shape):
        return Job(number, "j", 0, shape.gpus, shape, "", "", 0, 0, 0, True, True, "batch")

    for number in range(150):
        nodes, gpus = rng.sample(range(12), rng.choice([1, 1, 1, 2])), rng.choice([1, 1, 2, 4])
        placement = Placement(tuple(nodes), (gpus,) * len(nodes))
        held = asking(number, Shape.of(gpus * len(nodes), 8, len(nodes)))
        if state.free.covers(footprint := state.footprint(held, placement)):
            state.allocate(held, footprint)
            if rng.random() < 0.9:
                candidates.append(Attempt(held, 0, placement, True, 0, footprint))

    wanted = asking(150, Shape.of(size[0], 8, size[1]))
    plan = plan_eviction(state, wanted, candidates, state.all_nodes, 1, read_ahead=True)
    plain = one_at_a_time(state.free, candidates, lambda free: free.fits(wanted.shape))
    assert plan == (plain and (state.place(wanted, plain[1], 1), plain[0]))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
@pytest.mark.parametrize(
    "assume",
    [
        {"checkpoint_interval": "10m", "checkpoint_save": "5m", "non_resumable": 0.2},
        {"grace": "2m", "checkpoint_save": "1m"},  # nothing is at risk, so all are tied
    ],
)
def test_ranking_with_numpy_gives_the_schedule_that_sorting_does(monkeypatch, assume):
    def attempts(few):
        monkeypatch.setattr(at_risk, "FEW", few)
        policy = {"window": "6h", "max_protection": "20m"}
        return sim.simulate({"gpus": 512, "span": "1d", "load": 2}, policy, assume=assume).attempts

    monkeypatch.setattr(at_risk, "_FIRST_BATCH", 2)
    ranked = attempts(0)
    assert (ranked.outcome == "preempted").sum() > 100
    assert ranked.equals(attempts(10**6))


def test_a_job_over_budget_does_not_evict_for_the_rack_that_it_waits_for(write):
    """Nodes 1 and 2 come free, one in each rack. Team b is even further over its budget."""
    owners = [("b", DAY), ("a", HOUR), ("a", HOUR), ("b", DAY)]
    jobs = [job(f"n{n}", n, s, 8, team, min_runtime=0) for n, (team, s) in enumerate(owners)]
    run = replay(
        [*jobs, job("pair", HOUR + 600, 9, 16, "a")],
        {"window": "1h"},
        4,
        racks=2,
        accounts=write("tree.yaml", "a: 1\nb: 1\nidle: 8"),
        placement={"name": "pack", "max_wait": "10m"},
    )
    assert (starts(run)["pair"], victims(run)) == (HOUR + 1200, [])
    assert causes(run, "pair") == {"policy": 600}


def on_mixed_nodes(jobs, policy, *racks):
    """Each rack is a list of its nodes' sizes."""
    groups = [
        {"nodes": 1, "gpus_per_node": size, "rack": f"r{rack}"}
        for rack, sizes in enumerate(racks)
        for size in sizes
    ]
    keys = {"cluster": {"node_groups": groups}, "placement": {"name": "pack", "max_wait": "2h"}}
    return sim.simulate(pd.DataFrame(jobs), policy, warmup=0, assume="nothing", **keys)


@pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
def test_a_job_that_waits_for_a_rack_stops_at_the_victims_that_clear_one():
    """With `far` gone too, it would be offered the two nodes of 8, in different racks."""
    sizes = {"s": 2, "t": 2, "near": 8, "far": 8}
    held = [job(name, n, DAY, gpus, priority=n) for n, (name, gpus) in enumerate(sizes.items())]
    run = on_mixed_nodes([*held, job("top", 100, 9, 12, priority=9)], "priority", [8, 4], [8])
    assert (starts(run)["top"], victims(run)) == (100, ["near", "s", "t"])


@pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
def test_a_job_that_waits_for_a_rack_on_mixed_nodes_takes_no_needless_victim():
    """Found at random. The validator stopped it, as the placement had a needless victim."""
    rows = [
        *[(30, 900, 12, 2), (330, 4000, 4, 1), (1230, 4000, 2, 0), (3330, 4000, 2, 0)],
        *[(5130, 4000, 4, 2), (6420, 20000, 2, 2), (6720, 4000, 12, 1), (6720, 4000, 16, 2)],
        *[(7620, 4000, 4, 2), (8520, 4000, 1, 0), (8550, 9000, 1, 1), (8850, 9000, 1, 1)],
        *[(9150, 20000, 1, 0), (10050, 900, 1, 0), (10350, 900, 4, 1), (10380, 20000, 2, 2)],
    ]
    jobs = [job(str(n), *row[:3], priority=row[3]) for n, row in enumerate(rows)]
    run = on_mixed_nodes(jobs, "priority", [8, 8, 4], [8, 4, 4])
    assert (run.jobs.state == "finished").all()
    assert "9" not in victims(run)


@pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
def test_backfill_plans_for_a_job_that_has_a_rack_only_until_another_comes_free():
    ends = [(1000, 4), (1100, 2), (1200, 2), (1300, 2), (2 * DAY, 8)]  # the last beyond bf_window
    held = [job(f"n{n}", n, s, gpus, time_limit=s) for n, (s, gpus) in enumerate(ends)]
    late = [job("top", 100, 9, 12, time_limit=60), job("long", 101, DAY, 1, time_limit=DAY)]
    began = starts(on_mixed_nodes(held + late, "fair_tree", [8, 4], [8]))
    assert began["top"] == 1303
    assert began["long"] > 1303


def test_a_plan_reads_no_more_of_a_generator_than_it_needs():
    unread = []

    class Lazy(Priority):
        def _plan(self, job, view):
            candidates = iter(view.running)
            plan = view.plan(job, candidates) if job.priority else view.plan(job)
            if job.priority:
                unread.append(len(list(candidates)))
            return plan

    replay([*many("low", 8, 0, 99, 1, priority=0), job("top", 5, 9, 5, priority=1)], Lazy)
    assert unread == [3]
