"""The time of one training step. docs/reference/network.md gives the formulas."""

import math
from bisect import bisect_right
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from sim.network.collectives import Collective, Cost
from sim.network.footprint import Footprint, NodeGpus
from sim.network.hardware import Hardware
from sim.network.training import SHARDING, Training

_BYTES = 2
"""The size of an activation, a weight or a gradient on the wire."""
_KEY_VALUE_SHARE = 0.25
"""The width of keys and of values over the hidden width, with grouped-query attention."""


class Step(NamedTuple):
    """The terms of a step's time. Communication counts only where no computation hides it."""

    compute_s: float
    bubble_s: float
    tp_s: float
    cp_s: float
    ep_s: float
    pp_s: float
    dp_s: float
    contention_s: float
    """Computation that is lost to the kernels of overlapped communication."""
    algorithm: str | None
    """The collective algorithm that exchanges the gradients."""

    @property
    def time_s(self) -> float:
        return math.fsum(self[:-1])

    @property
    def communication_share(self) -> float:
        return max(0.0, 1 - (self.compute_s + self.bubble_s) / self.time_s)


class _Compute(NamedTuple):
    """The computation of one micro-batch on one GPU."""

    forward_s: float
    backward_s: float
    attention_s: float
    """The part of the two passes that attention takes."""


class _Overlap(NamedTuple):
    """Communication time: the part that delays the step, and the part that computation hides."""

    exposed_s: float
    hidden_s: float


def step_time(training: Training, footprint: Footprint, hardware: Hardware) -> Step:
    t, constants = training, hardware.catalog["training"]
    compute, groups = _compute(t, hardware), _Groups(footprint, hardware)
    layers, count = t.layers / t.pp, t.micro_batches
    activations = t.micro_batch * t.seq_len / t.cp * t.hidden * _BYTES
    passes = 3 if t.recompute == "full" else 2

    # In each layer of each micro-batch.
    tp_s = layers * passes * 2 * groups.seconds("all_reduce", 1, t.tp, activations)
    exposed = constants["tensor_exposed"]
    tensor = _Overlap(tp_s * exposed, tp_s * (1 - exposed))
    keys_values = 2 * _KEY_VALUE_SHARE * activations * t.cp / t.tp
    cp_s = layers * (passes + 1) * groups.seconds("all_gather", t.tp, t.cp, keys_values)
    context = _overlap(cp_s, compute.attention_s)
    routed = activations * t.experts_per_token / t.tp
    ep_s = layers * passes * 2 * groups.seconds("all_to_all", t.tp, t.ep, routed)
    # Between stages: activations forward and their gradients back.
    hop_s = groups.seconds("broadcast", t.gpus // t.pp, min(t.pp, 2), activations / t.tp)
    pipeline = _overlap(2 * t.interleave * hop_s, compute.forward_s + compute.backward_s)

    micro_s = compute.forward_s + compute.backward_s
    stage_s = micro_s + tensor.exposed_s + context.exposed_s + ep_s + pipeline.exposed_s
    data, algorithm = _data_parallel(t, compute, groups, constants["overlapped_share"])
    hidden_s = count * (tensor.hidden_s + context.hidden_s + pipeline.hidden_s) + data.hidden_s
    return Step(
        compute_s=count * micro_s + _optimizer_s(t, hardware),
        bubble_s=(t.pp - 1) * (stage_s / t.interleave + 2 * hop_s),
        tp_s=count * tensor.exposed_s,
        cp_s=count * context.exposed_s,
        ep_s=count * ep_s,
        pp_s=count * pipeline.exposed_s,
        dp_s=data.exposed_s,
        contention_s=0.0 if hardware.copy_engines else hidden_s * constants["kernel_share"],
        algorithm=algorithm,
    )


def _compute(t: Training, hardware: Hardware) -> _Compute:
    """Time matrix products and attention at a share of the peak, and the rest at memory speed."""
    generation, constants = hardware.generation, hardware.catalog["training"]
    peak, memory = hardware.spec["tflops"] * 1e12, hardware.spec["memory_gbytes_per_s"] * 1e9
    tokens, width, gpus = t.micro_batch * t.seq_len / t.cp, t.hidden / t.tp, t.tp * t.pp
    speedup = generation["fp8_speedup"] if t.precision == "fp8" else 1
    rate = peak * generation["matmul_efficiency"] * speedup
    rate /= (1 + constants["half_width"] / width) * (1 + constants["half_tokens"] / tokens)

    # One forward pass.
    products_s = 2 * t.active_params * tokens / gpus / rate
    cells = t.layers * t.hidden * tokens / gpus
    tuned, flash = t.kernels == "tuned", t.kernels != "unfused"
    per_byte_s = (constants["tuned_traffic"] if tuned else 1) / 3 / memory
    traffic_s = cells * constants["activation_bytes"] * per_byte_s
    if flash:  # causal, so half of the scores
        attention_s = 2 * cells * t.seq_len / (peak * generation["attention_efficiency"])
        attention_s /= generation["tuned_attention"] if tuned else 1
    else:
        scores_s = cells / 128 * t.seq_len * constants["score_bytes"] * per_byte_s
        attention_s = 4 * cells * t.seq_len / rate + scores_s
    logits_s = tokens / gpus * constants["vocabulary_bytes"] * per_byte_s

    layers_s = products_s + traffic_s + attention_s
    recompute_s = {"none": 0, "selective": 0 if flash else attention_s, "full": layers_s}
    rescoring_s = 0.5 * attention_s * flash
    backward_s = 2 * (layers_s + logits_s) + rescoring_s + recompute_s[t.recompute]
    return _Compute(layers_s + logits_s, backward_s, 3 * attention_s + rescoring_s)


def _optimizer_s(t: Training, hardware: Hardware) -> float:
    own = sum(params / (copies if SHARDING[t.sharding] else 1) for params, copies in t.replicated())
    traffic = own * hardware.catalog["training"]["optimizer_bytes"]
    return float(traffic / (hardware.spec["memory_gbytes_per_s"] * 1e9))


def _overlap(
    alone_s: float, window_s: float, buckets: float = math.inf, share: float = 1
) -> _Overlap:
    """Hide communication behind a window of computation, except for its last bucket.

    For as long as the computation runs beside it, it moves at `share` of its speed alone.
    """
    first_s = window_s / buckets
    total_s = alone_s + (1 - share) * min(window_s - first_s, alone_s * (1 - 1 / buckets) / share)
    end_s = max(window_s + alone_s / buckets, first_s + total_s)
    return _Overlap(end_s - window_s, total_s - (end_s - window_s))


def _data_parallel(
    t: Training, compute: _Compute, groups: "_Groups", share: float
) -> tuple[_Overlap, str | None]:
    """Overlap gradients with the backward pass, and sharded weights with either pass."""
    reduce_s = gather_s = buckets = 0.0
    algorithm = None
    for params, copies in t.replicated():
        size, stride = params * _BYTES, t.tp * t.dp * t.cp // copies
        by_layer = t.sharding in ("zero2", "fsdp")
        count = math.ceil(t.layers / t.pp if by_layer else size / (t.bucket_mb * 1e6))
        name = "all_reduce" if t.sharding == "ddp" else "reduce_scatter"
        cost = groups.cost(name, stride, copies, size / count)
        reduce_s += count * cost.time_us / 1e6
        if t.sharding != "ddp":
            gather_s += count * groups.seconds("all_gather", stride, copies, size / count)
        buckets, algorithm = buckets + count, algorithm or cost.algorithm
    # Whole gradients add up in place and go out once. Sharded ones go out for each micro-batch.
    rounds = t.micro_batches if t.sharding in ("zero2", "fsdp") else 1
    forward = _overlap(gather_s, compute.forward_s, buckets, share)
    backward_s = reduce_s + gather_s * (t.sharding == "fsdp")
    backward = _overlap(backward_s, compute.backward_s, buckets, share)
    return _Overlap(*(rounds * (a + b) for a, b in zip(forward, backward, strict=True))), algorithm


class _Groups:
    """A job's process groups. Ranks are ordered by tensor, context, data and pipeline index."""

    def __init__(self, footprint: Footprint, hardware: Hardware) -> None:
        self._footprint, self._hardware = footprint, hardware
        self._ends = list(accumulate(node.gpus for node in footprint.nodes))

    def seconds(self, name: str, stride: int, size: int, size_bytes: float) -> float:
        return self.cost(name, stride, size, size_bytes).time_us / 1e6

    def cost(self, name: str, stride: int, size: int, size_bytes: float) -> Cost:
        """Return the cost for the slowest group of `size` ranks that are `stride` apart."""
        groups = (Collective(name, shape, self._hardware) for shape in self._shapes(stride, size))
        return max((group.cost(size_bytes) for group in groups), key=lambda cost: cost.time_us)

    def _shapes(self, stride: int, size: int) -> list[Footprint]:
        """Return the groups' distinct footprints. A block of ranks holds `stride` groups."""
        nodes, ranks, block = self._footprint.nodes, self._ends[-1], stride * size
        if size == 1:
            return [Footprint((nodes[0]._replace(gpus=1),))]
        # Sample the first and last group of the first block, and of each block at a node's edge.
        edges = (rank // block * block for end in self._ends for rank in (end - 1, end))
        shapes: dict[Footprint, None] = {}
        for start in dict.fromkeys(first for first in (0, *edges) if first + block <= ranks):
            for offset in {0, stride - 1}:
                members = range(start + offset, start + block, stride)
                gpus_by_node = Counter(bisect_right(self._ends, rank) for rank in members)
                shapes[self._footprint_of(gpus_by_node)] = None
        return list(shapes)

    def _footprint_of(self, gpus_by_node: Counter[int]) -> Footprint:
        job = self._footprint
        used = [(job.nodes[index], gpus) for index, gpus in gpus_by_node.items()]
        _, domain, rack = used[0][0]
        own = tuple(NodeGpus(gpus, node.domain - domain, node.rack - rack) for node, gpus in used)
        concurrent_groups = min(node.gpus // gpus for node, gpus in used)
        # A job's degraded link is in its network, unless the job has only one NVLink domain.
        crosses = any(node.domain for node in own) or job.nodes[0].domain == job.nodes[-1].domain
        return Footprint(own, job.degraded if crosses else 1.0, job.other_jobs, concurrent_groups)
