"""Packs what nodes have besides a count of GPUs. Private to this package.

Each resource that some node declares is one more field of bits above the node's GPUs, so amounts
still add and subtract as one integer. `room` reduces them to the GPUs that one shape could use,
and the placement rules work on that.
"""

from functools import lru_cache
from typing import NamedTuple

from sim.model.cluster import Cluster, Node
from sim.model.job import Needs, Placement, Shape
from sim.resources.packing import Nodes, Packed, Packing

MAX_USERS = 2**16
_NEVER_RUNS_OUT = {"cpus": 2**24, "memory_mb": 2**40}
"""What a node has that declares none, beside nodes that do."""
_LEAST_SEATS = 4095
_NO_NEEDS = Needs()
_SHAPES_REMEMBERED = 8192


class _Field(NamedTuple):
    shift: int
    bits: int
    """Its width, without the spare top bit."""

    @property
    def top(self) -> int:
        return self.shift + self.bits


def packing_of(cluster: Cluster) -> Packing:
    amounts = _amounts(cluster)
    return NeedsPacking(cluster, amounts) if amounts else Packing(cluster)


def _amounts(cluster: Cluster) -> dict[str | int, list[int]]:
    """What each node has in each further field. The fields are:

    - `cpus` and `memory_mb`.
    - A number for each GPU of a node that has several types or shares them: its free shards.
    - `seats`, of which a job takes one, and an exclusive job all.
    - `claims`, taken by jobs that keep other users off. `sum` and `squares` total the numbers of
      the users on the seats, which tells whether they are all one user.
    """
    nodes, found = cluster.every_node, dict[str | int, list[int]]()
    for name, unlimited in _NEVER_RUNS_OUT.items():
        if any(getattr(node, name) for node in nodes):
            found[name] = [getattr(node, name) or unlimited for node in nodes]
    for gpu in range(max((node.gpus for node in nodes if _tells_gpus_apart(node)), default=0)):
        found[gpu] = [
            (node.shards_per_gpu or 1) * (_tells_gpus_apart(node) and gpu < node.gpus)
            for node in nodes
        ]
    if cluster.exclusives:
        seats = max(_LEAST_SEATS, *(node.gpus * (node.shards_per_gpu or 1) for node in nodes))
        own = {"seats": seats}
        if "user" in cluster.exclusives:
            own |= {"claims": seats, "sum": seats * MAX_USERS, "squares": seats * MAX_USERS**2}
        found |= {name: [amount] * len(nodes) for name, amount in own.items()}
    return found


def _tells_gpus_apart(node: Node) -> bool:
    return bool(node.gpu_types or node.shards_per_gpu)


class NeedsPacking(Packing):
    """The packing of a cluster that can run out of more than GPUs."""

    def __init__(self, cluster: Cluster, amounts: dict[str | int, list[int]]) -> None:
        self._fields: dict[str | int, _Field] = {}
        shift = first = cluster.gpus_per_node.bit_length() + 1
        for name, by_node in amounts.items():
            self._fields[name] = field = _Field(shift, max(by_node).bit_length())
            shift = field.top + 1
        super().__init__(cluster, shift - first)
        self._nodes = cluster.every_node
        self._amounts = amounts
        for name, by_node in amounts.items():
            self.tops |= self._ones << self._fields[name].top
            for amount in set(by_node):
                having = self.nodes(node for node, own in enumerate(by_node) if own == amount)
                self.capacity += self.each(amount << self._fields[name].shift, having)
        counted = [name for name in ("cpus", "memory_mb", "seats") if name in amounts]
        self._to_gpu_top = [self._fields[name].top - self._bits + 1 for name in counted]
        self._gpu_fields = [self._fields[name] for name in amounts if isinstance(name, int)]
        self._apart = self.nodes(n for n, node in enumerate(self._nodes) if _tells_gpus_apart(node))
        self._has_owners = "claims" in amounts
        self.depends_on_free = bool(self._apart) or self._has_owners
        self._first_node = (1 << self._stride) - 1
        self._ample = sum(
            self._ones * ((1 << field.bits) - 1 << field.shift)
            for name, field in self._fields.items()
            if name in _NEVER_RUNS_OUT
        )
        self._wanted = lru_cache(_SHAPES_REMEMBERED)(self._wanted_everywhere)
        self._of_types = lru_cache(None)(self._gpus_of_types)

    # What a job holds.

    def footprint(self, placement: Placement, shape: Shape, free: Packed) -> Packed:
        packed = 0
        for node, gpus in zip(*placement, strict=True):
            held = self._wanted(shape, gpus) & self._first_node
            if _tells_gpus_apart(self._nodes[node]):
                held += self._chosen_gpus(node, gpus, shape.needs or _NO_NEEDS, free)
            packed += held << node * self._stride
        return packed

    def _part(self, shape: Shape, gpus: int) -> dict[str, int]:
        """What the job holds on a node where it has this many GPUs, apart from those."""
        needs = shape.needs or _NO_NEEDS
        seats = self._amounts["seats"][0] if needs.exclusive == "node" else 1
        part = {
            "cpus": shape.on_node(needs.cpus, gpus),
            "memory_mb": shape.on_node(needs.memory_mb, gpus),
            "seats": seats,
            "claims": int(needs.exclusive == "user"),
            "sum": seats * needs.user,
            "squares": seats * needs.user**2,
        }
        return {name: amount for name, amount in part.items() if name in self._fields}

    def _chosen_gpus(self, node: int, count: int, needs: Needs, free: Packed) -> int:
        """Take the first whole GPUs of its types, or shards of the fullest GPU that has enough.

        Where too few are free it takes busy ones, so that `free` does not cover the result.
        """
        own, whole = free >> node * self._stride, self._nodes[node].shards_per_gpu or 1
        wanted = needs.shards or whole
        ranked = []
        for field, nodes in zip(self._gpu_fields, self._of_types(needs.gpu_types), strict=True):
            left = own >> field.shift & (1 << field.bits) - 1
            suits = bool(nodes & self.only(node)) and left >= wanted
            ranked.append((not suits, left, field))
        chosen = sorted(ranked)[: count or bool(needs.shards)]
        return sum((left + 1 if wrong else wanted) << f.shift for wrong, left, f in chosen)

    def lesser(self, a: Packed, b: Packed) -> Packed:
        """The smaller amount in each field; nothing on a node whose users differ between them."""
        b_is_less, of_b = ((a | self.tops) - b) & self.tops, 0
        for field in (_Field(0, self._bits - 1), *self._fields.values()):
            tops = b_is_less & self._ones << field.top
            of_b |= tops - (tops >> field.bits)
        least = b & of_b | a & ~of_b
        if not self._has_owners:
            return least
        differ = sum(self._field(a ^ b, name) for name in ("seats", "claims", "sum", "squares"))
        return self.within(least, self._zero(differ))

    # What fits.

    def fits(self, gpus: Packed, shape: Shape) -> bool:
        if shape.narrow or shape.mixes_sizes or shape.shares_nodes:
            return super().fits(self.room(gpus, shape), shape)
        roomy = self.roomy(gpus, shape)
        if roomy and shape.pools:
            return any((roomy & self.pool(pool)).bit_count() >= shape.nodes for pool in shape.pools)
        return roomy != 0 and (shape.nodes == 1 or roomy.bit_count() >= shape.nodes)

    def roomy(self, free: Packed, shape: Shape) -> Nodes:
        if not self.depends_on_free:
            return self._having(free, shape, shape.wide)
        needs = shape.needs or _NO_NEEDS
        nodes = self._having(self._usable(free, needs), shape, shape.wide)
        return nodes & self._with_shards(free, needs) if needs.shards else nodes

    def room(self, free: Packed, shape: Shape) -> Packed:
        if self.depends_on_free:
            free = self._usable(free, shape.needs or _NO_NEEDS)
        room = counted = 0
        for gpus in self._part_sizes(shape):
            nodes = self._having(free, shape, gpus) & ~counted
            if gpus == shape.wide and not shape.shares_nodes:  # keep the count, for a best fit
                room += free & self.each(self._top - 1, nodes)
            else:
                room += self.each(gpus, nodes)
            counted |= nodes
        return room

    def _part_sizes(self, shape: Shape) -> list[int]:
        """The GPUs that the shape may take on one node, largest first."""
        if shape.shares_nodes:
            return list(range(shape.wide, min(shape.gpus, self._top - 1) + 1, shape.wide))[::-1]
        if shape.mixes_sizes:
            return list(range(shape.wide, 0, -1))
        return [shape.wide, shape.narrow] if shape.narrow else [shape.wide]

    def _having(self, free: Packed, shape: Shape, gpus: int) -> Nodes:
        """The nodes that have this many GPUs, and the CPUs, memory and seats that go with them."""
        enough = (free | self.tops) - self._wanted(shape, gpus)
        nodes = enough & self.all_nodes
        for shift in self._to_gpu_top:
            nodes &= enough >> shift
        return nodes

    def _wanted_everywhere(self, shape: Shape, gpus: int) -> Packed:
        wanted = min(gpus, self._top)
        for name, amount in self._part(shape, gpus).items():
            wanted += min(amount, 1 << self._fields[name].bits) << self._fields[name].shift
        return wanted * self._ones

    def tasks(self, free: Packed, shape: Shape, nodes: Nodes) -> dict[int, int]:
        each = shape.on_node((shape.needs or _NO_NEEDS).cpus, shape.wide)
        cpus, mask = free >> self._fields["cpus"].shift, (1 << self._fields["cpus"].bits) - 1
        return {n: (cpus >> n * self._stride & mask) // each for n in self.members(nodes)}

    def starved(self, free: Packed, shape: Shape) -> int | None:
        if not (self._ample and self.fits(free | self._ample, shape)):
            return None
        smallest = self._part_sizes(shape)[-1]
        stranded = self.at_least(free, max(smallest, 1)) & ~self._having(free, shape, smallest)
        if smallest != shape.wide:
            stranded |= self.at_least(free, shape.wide) & ~self._having(free, shape, shape.wide)
        if shape.pools:
            stranded &= self.pool(frozenset().union(*shape.pools))
        wants_gpus = shape.gpus or (shape.needs or _NO_NEEDS).shards
        return self.total(self.within(free, stranded)) if wants_gpus else 0

    # Single GPUs, and nodes that belong to one user.

    def _usable(self, free: Packed, needs: Needs) -> Packed:
        """Count only the whole GPUs of the right types, and blank the nodes that it can't share."""
        if self._has_owners:
            free = self.within(free, self._open_to(free, needs))
        if needs.shards or not self._apart:
            return free
        are_whole = (free | self.tops) - self.capacity
        free &= ~self.each(self._top - 1, self._apart)
        for field, nodes in zip(self._gpu_fields, self._of_types(needs.gpu_types), strict=True):
            free += are_whole >> field.top & self.each(1, nodes)
        return free

    def _with_shards(self, free: Packed, needs: Needs) -> Nodes:
        sharing, found = self._of_types(needs.gpu_types, shared=True), 0
        for field, nodes in zip(self._gpu_fields, sharing, strict=True):
            wanted = self._ones * (min(needs.shards, 1 << field.bits) << field.shift)
            found |= ((free | self.tops) - wanted) >> field.top - self._bits + 1 & nodes
        return found

    def _gpus_of_types(self, types: frozenset[str], shared: bool = False) -> list[Nodes]:
        """For the first GPU, the second and so on: the nodes where it has one of these types."""
        having: list[list[int]] = [[] for _ in self._gpu_fields]
        for number, node in enumerate(self._nodes):
            if node.shards_per_gpu if shared else _tells_gpus_apart(node):
                names = (name for name, count in node.type_counts for _ in range(count))
                for gpu, name in enumerate(names):
                    having[gpu] += [number] * (not (types and node.gpu_types) or name in types)
        return list(map(self.nodes, having))

    def admits(self, free: Packed, shape: Shape, placement: Placement) -> bool:
        if not self._has_owners:
            return True
        return not self.nodes(placement.nodes) & ~self._open_to(free, shape.needs or _NO_NEEDS)

    def _open_to(self, free: Packed, needs: Needs) -> Nodes:
        """The nodes that hold only this user's jobs; or, if it will share, no job that won't."""
        held, user = self.capacity - free, needs.user
        seats, total, squares = (self._field(held, name) for name in ("seats", "sum", "squares"))
        own = self._zero(squares + seats * user**2 - total * 2 * user)  # the sum of (other - user)²
        return own if needs.exclusive == "user" else own | self._zero(self._field(held, "claims"))

    def _field(self, packed: Packed, name: str) -> int:
        """One field of each node, moved down to the node's lowest bits."""
        field = self._fields[name]
        return packed >> field.shift & self._ones * ((1 << field.bits) - 1)

    def _zero(self, values: int) -> Nodes:
        """The nodes whose value, in their lowest bits, is 0."""
        highest = self._stride - 1
        return (((self._ones << highest) - values) >> highest & self._ones) << self._bits - 1
