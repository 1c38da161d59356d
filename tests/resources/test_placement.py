from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim.model.cluster import Cluster
from sim.model.job import Job, Placement, Shape
from sim.resources.placement import PLACERS
from tests.direct import replay
from tests.support import OTHER_POLICIES, attempts_of, causes, job, starts, victims, warned


def place(rule, free, gpus, nodes=None, racks=None):
    """The GPUs taken, by node, from nodes of 8 with these many free."""
    placer = PLACERS[rule](Cluster(len(free), 8, racks))
    asked = Job(0, "j", 0, gpus, Shape.of(gpus, 8, nodes), "", "", 0, 0, 0, True, True, "batch")
    packed = placer.packing.pack(Placement(tuple(range(len(free))), tuple(free)))
    placement = placer.place(asked, packed, 0)
    return placement and dict(zip(*placement, strict=True))


@pytest.mark.parametrize(
    ("rule", "free", "gpus", "expected"),
    [
        ("best_fit", [8, 2, 4, 3, 3], 3, {3: 3}),
        ("best_fit", [7, 8, 5, 8], 12, {1: 8, 3: 4}),
        ("best_fit", [5, 8, 7, 7], 12, {1: 8, 2: 4}),
        ("best_fit", [7, 7, 7], 8, None),
        ("best_fit", [8, 3, 3], 12, None),
        ("first_fit", [2, 8, 3], 3, {1: 3}),
        ("first_fit", [5, 8, 7], 12, {1: 8, 0: 4}),
        ("spread", [3, 7, 7, 4], 3, {1: 3}),
    ],
)
def test_which_nodes(rule, free, gpus, expected):
    assert place(rule, free, gpus) == expected


def test_a_node_count_fixes_the_shape():
    assert place("best_fit", [8, 3, 4, 2, 3], 10, nodes=3) == {2: 4, 1: 3, 4: 3}


@pytest.mark.parametrize(
    ("rule", "nodes"),
    [("best_fit", {4, 5}), ("first_fit", {0, 4}), ("spread", {0, 4}), ("pack", {9, 10})],
)
def test_which_racks(rule, nodes):
    free = [8, 0, 0, 0, 8, 8, 8, 8, 0, 8, 8, 0]
    assert set(place(rule, free, 16, racks=4)) == nodes


def test_spread_leaves_a_rack_that_could_hold_the_job_and_pack_keeps_racks_whole():
    assert set(place("spread", [8] * 6, 24, racks=2)) == {0, 2, 4}
    assert place("pack", [8, 8, 0, 8], 1, racks=2) == {3: 1}


@settings(max_examples=400)
@given(
    rule=st.sampled_from(sorted(PLACERS)),
    free=st.lists(st.sampled_from([0, 1, 2, 3, 4, 8, 8]), min_size=4, max_size=12),
    gpus=st.integers(1, 40),
    nodes=st.none() | st.integers(2, 6),
    rack_size=st.integers(1, 4),
)
def test_against_every_set_of_racks(rule, free, gpus, nodes, rack_size):
    nodes = nodes and min(nodes, gpus)
    parts = Shape.of(gpus, 8, nodes).parts
    racks = [free[first : first + rack_size] for first in range(0, len(free), rack_size)]

    def enough(chosen):
        room = sorted((count for rack in chosen for count in rack), reverse=True)
        return len(room) >= len(parts) and all(map(int.__ge__, room, parts))

    taken = place(rule, free, gpus, nodes, rack_size)
    assert bool(taken) == enough(racks)
    if taken:
        assert sorted(taken.values()) == sorted(parts)
        assert all(count <= free[node] for node, count in taken.items())
    if taken and rule in ("best_fit", "pack"):
        spanned = len({node // rack_size for node in taken})
        assert not any(map(enough, combinations(racks, spanned - 1)))


def split_racks(ends):
    """Nodes 1 and 2 come free at 10, one in each rack; node 0 at `ends`."""
    times = [ends, 10, 10, 9000]
    return [
        *(job(f"n{n}", n, end - n, 8, "a") for n, end in enumerate(times)),
        job("pair", 20, 9, 16, "a"),
    ]


@pytest.mark.parametrize("policy", [*OTHER_POLICIES, "sjf", "srtf", "drf", "conservative"])
@pytest.mark.parametrize(("ends", "start", "nodes"), [(500, 500, (0, 1)), (5000, 620, (1, 2))])
def test_a_job_waits_for_one_rack_but_not_beyond_the_bound(policy, ends, start, nodes):
    run = replay(
        split_racks(ends), policy, 4, racks=2, placement={"name": "pack", "max_wait": "10m"}
    )
    assert attempts_of(run, "pair").loc[0, ["start", "nodes"]].tolist() == [start, nodes]
    assert causes(run, "pair") == {"policy": start - 20}


def test_without_a_bound_pack_does_not_wait():
    assert starts(replay(split_racks(500), nodes=4, racks=2, placement="pack"))["pair"] == 20


def test_a_wait_for_racks_that_do_not_exist_is_pointed_out():
    run = replay([job("a", 0, 9, 16)], nodes=4, placement={"name": "pack", "max_wait": "10m"})
    assert warned(run, "does nothing without cluster.nodes_per_rack")


@pytest.mark.parametrize("policy", [*OTHER_POLICIES, "sjf", "srtf", "drf", "conservative"])
def test_spreading_small_jobs_keeps_a_large_one_out_unless_the_policy_moves_them(policy):
    jobs = [job("one", 0, 100, 1, "a"), job("two", 1, 100, 1, "a"), job("node", 2, 9, 8, "a")]
    assert starts(replay(jobs, policy, 2))["node"] == 2
    spread = replay(jobs, policy, 2, placement="spread")
    expected = (2, ["two"]) if policy == "fair_share_plus" else (100, [])
    assert (starts(spread)["node"], victims(spread)) == expected
