import re

from hypothesis import given
from hypothesis import strategies as st

from sim.model.cluster import Cluster
from sim.model.job import Placement, Shape
from sim.resources.amounts import Resources
from sim.resources.packing import Packing
from tests.reference import place
from tests.support import ROOT


@given(st.data(), st.sampled_from([1, 3, 4, 7, 8, 100]), st.integers(1, 9))
def test_packed_answers_agree_with_plain_lists(data, size, nodes):
    counts = st.lists(
        st.sampled_from([0, size]) | st.integers(0, size), min_size=nodes, max_size=nodes
    )
    first, second = data.draw(counts), data.draw(counts)
    packing = Packing(Cluster(nodes, size))
    a, b = (packing.pack(Placement(tuple(range(nodes)), tuple(each))) for each in (first, second))

    assert [packing.on(packing.lesser(a, b), node) for node in range(nodes)] == list(
        map(min, first, second)
    )
    covers = Resources(a, packing).covers(Resources(b, packing))
    assert covers == all(map(int.__ge__, first, second))
    assert packing.tightest(a, packing.all_nodes) == first.index(min(first))
    assert packing.emptiest(a, packing.all_nodes) == first.index(max(first))
    for least in (1, size, size + 1, 5 * size):
        assert list(packing.members(packing.at_least(a, least))) == [
            n for n in range(nodes) if first[n] >= least
        ]
    largest = packing.largest_job(a)
    for gpus in {1, size, largest or 1, largest + 1}:
        assert (
            packing.fits(a, Shape.of(gpus, size))
            == bool(place(gpus, first, size))
            == (gpus <= largest)
        )


def test_nothing_outside_the_package_reads_a_packed_integer():
    def reads_one(path):
        return re.search(r"\.(_packed|_packing|_mask)\b", path.read_text(encoding="utf-8"))

    readers = {path.parent.name for path in (ROOT / "sim").rglob("*.py") if reads_one(path)}
    assert readers == {"resources"}
