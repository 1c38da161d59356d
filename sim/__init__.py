"""schedsim: a discrete-event simulator of GPU-cluster scheduling.

The public interface is what this module, `sim.figures`, `sim.policies` and `sim.testing` export.
Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sim.version import __version__

if TYPE_CHECKING:
    from sim import figures
    from sim.api import (
        check,
        compare,
        differences,
        explain,
        forecast,
        load_run,
        load_trace,
        runs,
        simulate,
        summary,
        sweep,
        validate,
    )
    from sim.api.network import calibrate, collective, steptime
    from sim.api.simulation import Simulation
    from sim.model.errors import InputError, PolicyError, ReplayWarning
    from sim.store.run import Run

__all__ = [
    "InputError",
    "PolicyError",
    "ReplayWarning",
    "Run",
    "Simulation",
    "__version__",
    "calibrate",
    "check",
    "collective",
    "compare",
    "differences",
    "explain",
    "figures",
    "forecast",
    "load_run",
    "load_trace",
    "runs",
    "simulate",
    "steptime",
    "summary",
    "sweep",
    "validate",
]

_HOMES = {
    "InputError": "sim.model.errors",
    "PolicyError": "sim.model.errors",
    "ReplayWarning": "sim.model.errors",
    "Run": "sim.store.run",
    "Simulation": "sim.api.simulation",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `schedsim --help` does not wait for pandas.
    if name not in __all__:
        raise AttributeError(f"module 'sim' has no attribute {name!r}")
    if name == "figures":
        return import_module("sim.figures")
    return getattr(import_module(_HOMES.get(name, "sim.api")), name)
