"""The time of a collective: by the fastest algorithm and protocol, or by those that are forced."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.model.errors import InputError
from sim.network.algorithms import ALGORITHMS, Route, ring_copies
from sim.network.fabric import Fabric
from sim.network.footprint import Footprint
from sim.network.hardware import Hardware

AUTO = "auto"
Floats = NDArray[np.float64]


class Cost(NamedTuple):
    """The time of one collective, in three terms, and how it was run."""

    algorithm: str | None
    protocol: str | None
    latency_us: float
    """The launch and the hops, which even an empty buffer pays."""
    pipeline_us: float
    """The time until chunks flow at the full rate."""
    bandwidth_us: float
    """The time that the bytes take on the limiting link."""
    limiting_link: str | None
    busbw_gbytes_per_s: float
    """As nccl-tests defines it: the rate at which a ring would take this long."""

    @property
    def time_us(self) -> float:
        return self.latency_us + self.pipeline_us + self.bandwidth_us


class _Curve:
    """The time of one route, as a function of the buffer's size."""

    def __init__(self, algorithm: str, route: Route, hardware: Hardware) -> None:
        protocol, traffic = hardware.catalog["protocols"][route.protocol], route.traffic
        self.algorithm, self.route = algorithm, route
        self.limit = max(traffic, key=lambda t: t.us_per_byte)
        self.us_per_byte = self.limit.us_per_byte
        ramps = (protocol["ramp"] * t.link.ramp_us * t.us_per_byte for t in traffic)
        self.us_per_root_byte: float = sum(ramp**0.5 for ramp in ramps)
        self.forward_us_per_byte = sum(t.forwards * t.us_per_byte for t in traffic)
        self.chunk_bytes: float = 1024 * protocol["chunk_kib"]

    def pipeline_us(self, size: float | Floats) -> float | Floats:
        """With the best chunk size, the chunks' overheads grow as the square root of the size."""
        first_chunk = size * self.chunk_bytes / (size + self.chunk_bytes)
        return self.us_per_root_byte * size**0.5 + self.forward_us_per_byte * first_chunk

    def time_us(self, size: float | Floats) -> float | Floats:
        return self.route.latency_us + self.pipeline_us(size) + self.us_per_byte * size


class Collective:
    """A collective on one group of ranks, at any size. Raises InputError if it cannot run there."""

    def __init__(
        self,
        name: str,
        footprint: Footprint,
        hardware: Hardware,
        algorithm: str = AUTO,
        protocol: str = AUTO,
    ) -> None:
        self._bus_factor = ring_copies(name, footprint.ranks)
        self._curves: list[_Curve] = []
        if footprint.ranks == 1:
            return
        fabric = Fabric(footprint, hardware)
        excluded = ("gather_to_one",) if hardware.sharp else ("gather_to_one", "sharp")
        automatic = [candidate for candidate in ALGORITHMS if candidate not in excluded]
        self._curves = [
            _Curve(candidate, route, hardware)
            for candidate in (automatic if algorithm == AUTO else [algorithm])
            for route in ALGORITHMS[candidate](name, fabric)
            if protocol in (AUTO, route.protocol)
        ]
        if not self._curves:
            possible = [
                f"{candidate} ({', '.join(protocols)})"
                for candidate, routes in ALGORITHMS.items()
                if (protocols := [route.protocol for route in routes(name, fabric)])
            ]
            raise InputError(
                f"algorithm={algorithm} with protocol={protocol} cannot run {name} on these "
                f"GPUs and links. These can: {', '.join(possible)}."
            )

    def cost(self, size_bytes: float) -> Cost:
        if not self._curves:
            return Cost(None, None, 0.0, 0.0, 0.0, None, 0.0)
        best = min(self._curves, key=lambda curve: float(curve.time_us(size_bytes)))
        pipeline_us = float(best.pipeline_us(size_bytes))
        terms = (best.route.latency_us, pipeline_us, best.us_per_byte * size_bytes)
        busbw = size_bytes * self._bus_factor / (sum(terms) * 1e3) if size_bytes else 0.0
        return Cost(best.algorithm, best.route.protocol, *terms, best.limit.link.name, busbw)

    def times_us(self, sizes_bytes: Floats) -> Floats:
        times = [np.asarray(curve.time_us(sizes_bytes)) for curve in self._curves]
        return np.asarray(np.min(times, axis=0)) if times else np.zeros(len(sizes_bytes))


def nearest_available(
    name: str, footprint: Footprint, hardware: Hardware, algorithm: str, protocol: str
) -> tuple[str, str]:
    """Return a forced algorithm and protocol, with `auto` for either that cannot run here."""
    for choice in ((algorithm, protocol), (algorithm, AUTO), (AUTO, protocol)):
        with suppress(InputError):
            Collective(name, footprint, hardware, *choice)
            return choice
    return AUTO, AUTO
