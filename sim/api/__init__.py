"""The Python interface. It takes the same keys as the command line."""

from sim.analysis.explain import explain
from sim.api.checks import check, validate
from sim.api.forecasts import forecast
from sim.api.network import calibrate, collective, steptime
from sim.api.replays import compare, load_run, simulate, sweep
from sim.api.results import differences, runs, summary
from sim.api.traces import load_trace

__all__ = [
    "calibrate",
    "check",
    "collective",
    "compare",
    "differences",
    "explain",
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
