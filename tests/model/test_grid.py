from hypothesis import given
from hypothesis import strategies as st

from sim.model.cluster import Cluster
from sim.model.job import Placement, Shape
from sim.resources.grid import Grid
from tests.reference import place


@given(st.data(), st.sampled_from([1, 3, 4, 7, 8, 100]), st.integers(1, 9))
def test_packed_answers_agree_with_plain_lists(data, size, nodes):
    counts = st.lists(
        st.sampled_from([0, size]) | st.integers(0, size), min_size=nodes, max_size=nodes
    )
    first, second = data.draw(counts), data.draw(counts)
    grid = Grid(Cluster(nodes, size))
    a, b = (grid.pack(Placement(tuple(range(nodes)), tuple(one))) for one in (first, second))

    assert [grid.on(grid.lesser(a, b), node) for node in range(nodes)] == list(
        map(min, first, second)
    )
    assert grid.covers(a, b) == all(map(int.__ge__, first, second))
    assert grid.tightest(a, grid.all_nodes) == first.index(min(first))
    assert grid.emptiest(a, grid.all_nodes) == first.index(max(first))
    for least in (1, size, size + 1, 5 * size):
        assert list(grid.members(grid.at_least(a, least))) == [
            n for n in range(nodes) if first[n] >= least
        ]
    largest = grid.largest(a)
    for gpus in {1, size, largest or 1, largest + 1}:
        assert (
            grid.fits(a, Shape.of(gpus, size))
            == bool(place(gpus, first, size))
            == (gpus <= largest)
        )
