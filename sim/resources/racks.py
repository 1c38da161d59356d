"""Choosing the racks that a multi-node job spans."""

from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

from sim.model.job import Shape
from sim.resources.packing import Nodes


class Offer(NamedTuple):
    """What some racks have for one shape."""

    wide: int
    """Nodes with room for one of its larger parts."""
    usable: int
    """Nodes with room for any of its parts."""
    nodes: Nodes

    def plus(self, other: "Offer") -> "Offer":
        return Offer(self.wide + other.wide, self.usable + other.usable, self.nodes | other.nodes)

    def suits(self, shape: Shape) -> bool:
        return self.wide >= shape.wide_nodes and self.usable >= shape.nodes


_NOTHING = Offer(0, 0, 0)


def fewest_racks(offers: Iterable[Offer], shape: Shape) -> Nodes:
    """The nodes of the fewest racks that hold a shape which fits. Earlier offers win ties."""
    if shape.nodes - shape.wide_nodes > 1:
        return _fewest_for_two_sizes(offers, shape)
    wide, usable, taken = shape.wide_nodes, shape.nodes, 0  # what is still needed, and from where
    while True:
        left = []
        for offer in offers:
            if offer.wide >= wide and offer.usable >= usable:
                return taken | offer.nodes
            left.append(offer)
        roomiest = max(left, key=itemgetter(0, 1))
        left.remove(roomiest)
        wide, usable = wide - roomiest.wide, usable - roomiest.usable
        offers, taken = left, taken | roomiest.nodes


def _fewest_for_two_sizes(offers: Iterable[Offer], shape: Shape) -> Nodes:
    """With several parts of each size, taking the roomiest rack first can be wrong."""
    best = {(0, 0): _NOTHING}  # by racks used and wide nodes found
    for offer in offers:
        for (racks, _), taken in list(best.items()):
            both = taken.plus(offer)
            key = (racks + 1, min(both.wide, shape.wide_nodes))
            if both.usable > best.get(key, _NOTHING).usable:
                best[key] = both
    return best[min(key for key, offer in best.items() if offer.suits(shape))].nodes
