"""Fits positive constants to measured times. `calibrate` and the built-in constants both use it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sim.network.collectives import AUTO, Collective, Floats
from sim.network.fabric import full_intra_link, full_network_link
from sim.network.footprint import Footprint
from sim.network.hardware import Hardware

LARGE_BYTES = 64 * 2**20
_PULL = {"network_gbytes_per_s": 0.05, "intra_gbytes_per_s": 0.3}
_USUAL_PULL = 0.15
"""The weight that holds a fitted value near the spec sheet, unless `_PULL` has another."""
_TOLERATED = 0.1
"""The scale of the Cauchy loss: a log error well above this counts as an outlier."""


class Measurement(NamedTuple):
    """One curve: a collective's time at several sizes."""

    collective: str
    nodes: int
    gpus_per_node: int
    sizes: Floats
    times_us: Floats
    algorithm: str = AUTO
    protocol: str = AUTO

    def predict(self, hardware: Hardware) -> Floats:
        footprint = Footprint.compact([self.gpus_per_node] * self.nodes, hardware)
        run = Collective(self.collective, footprint, hardware, self.algorithm, self.protocol)
        return run.times_us(self.sizes)

    def errors(self, hardware: Hardware) -> Floats:
        """Return the signed error of each prediction, as a share of the measured time."""
        return self.predict(hardware) / self.times_us - 1

    def every_other(self, first: int) -> "Measurement":
        return self._replace(sizes=self.sizes[first::2], times_us=self.times_us[first::2])


def fit(
    start: Mapping[str, float],
    errors: Callable[[dict[str, float]], Floats],
    weights: Floats,
    pull: Mapping[str, float],
    tolerances: Sequence[float] = (_TOLERATED,),
) -> dict[str, float]:
    """Minimise the Cauchy loss of the log errors, at each of the `tolerances` in turn.

    `pull` weighs a penalty on each constant's distance from its `start`.
    """
    from scipy.optimize import least_squares

    names, origin = list(start), np.array(list(start.values()), float)
    pulls, roots = np.array([pull[name] for name in names]), np.sqrt(weights)

    def values(logs: Floats) -> dict[str, float]:
        return dict(zip(names, (origin * np.exp(logs - 1)).tolist(), strict=True))

    def residuals(logs: Floats, tolerance: float) -> Floats:
        miss = np.log1p(errors(values(logs))) / tolerance
        softened = np.sign(miss) * tolerance * np.sqrt(np.log1p(miss**2))
        return np.concatenate([roots * softened, pulls * (logs - 1)])

    logs = np.ones(len(names))  # from 1, because the solver scales its first step by them
    solve = partial(least_squares, residuals, bounds=(-7, 9), diff_step=1e-3, ftol=1e-4)
    for tolerance in tolerances:
        logs = solve(logs, max_nfev=40, args=(tolerance,)).x
    return values(logs)


def fit_links(curves: Sequence[Measurement], hardware: Hardware) -> Hardware:
    """Return the hardware with `measured` values for the links that these curves use."""
    hardware = hardware.replace(measured={})
    start = {"launch_us": float(hardware.generation["launch_us"])}
    links = {}
    if any(curve.gpus_per_node > 1 or hardware.nvlink_nodes > 1 for curve in curves):
        links["intra"] = full_intra_link(hardware)
    if any(curve.nodes > hardware.nvlink_nodes for curve in curves):
        links["network"] = full_network_link(hardware)
    for side, link in links.items():
        start |= {f"{side}_{name}": max(getattr(link, name), 0.01) for name in link._fields[1:]}
    if all(curve.nodes > hardware.nvlink_nodes for curve in curves):
        # The network's latency hides these, and a fit would trade one for the other.
        hidden = ("launch_us", "intra_hop_us", "intra_ramp_us")
        start = {name: value for name, value in start.items() if name not in hidden}

    def errors(values: dict[str, float]) -> Floats:
        trial = hardware.replace(measured=values)
        return np.concatenate([curve.errors(trial) for curve in curves])

    # Training moves large buffers, and most rows of a log are small ones.
    weights = np.concatenate([np.where(curve.sizes >= LARGE_BYTES, 3.0, 1.0) for curve in curves])
    pull = {name: _PULL.get(name, _USUAL_PULL) for name in start}
    # Only the limiting link has a gradient, so also try a start at which the network limits.
    starts = [start]
    if "network" in links:
        starts.append(start | {"network_gbytes_per_s": start["network_gbytes_per_s"] / 4})
    fits = [fit(start, errors, weights, pull, (1.0, _TOLERATED)) for start in starts]
    best = min(fits, key=lambda values: float(weights @ np.abs(np.log1p(errors(values)))))
    return hardware.replace(measured={name: float(f"{value:.4g}") for name, value in best.items()})
