"""Traces that a user's function makes, one for each replicate."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sim.api.traces import trace_keys
from sim.model.errors import InputError
from sim.model.workload import Workload


class TraceMaker:
    """Calls the function once for each seed, in this process, so that all cells get its jobs."""

    def __init__(self, function: Callable[[int], Any], options: Mapping[str, Any]) -> None:
        """`options` are the other `trace` keys."""
        self._function, self._options = function, options
        self._name = getattr(function, "__name__", type(function).__name__)
        self._made: dict[int, Workload] = {}
        try:
            inspect.signature(function).bind(0)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The trace function {self._name} must take one argument, an integer seed: {error}."
            ) from error

    def __call__(self, seed: int, draw: int) -> Workload:
        """Each `draw` is independent of the others, and of other seeds'."""
        own_seed = int(np.random.default_rng([seed, 3, draw]).integers(2**31))
        if own_seed not in self._made:
            self._made[own_seed] = self._make(own_seed)
        return self._made[own_seed]

    def _make(self, seed: int) -> Workload:
        call = f"{self._name}({seed})"
        try:
            jobs = self._function(seed)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[:2][-1]
            raise InputError(
                f"The trace {call} raised {error!r} at {place.filename}, line {place.lineno}."
            ) from error
        if not isinstance(jobs, pd.DataFrame):
            what = "None" if jobs is None else f"a {type(jobs).__name__}"
            raise InputError(f"The trace {call} returned {what}. It must return a DataFrame.")
        try:
            _, workload = trace_keys({**self._options, "file": jobs})
        except InputError as error:
            raise InputError(f"The trace {call}: {error}") from error
        assert workload is not None
        return replace(workload, source=replace(workload.source, name=call))
