"""A run with the intermediate results that its metrics and figures share, each computed once."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import pandas as pd

from sim.analysis import timeline, waits
from sim.store.run import Run

_Result = TypeVar("_Result")


class RunData:
    """A run and tables derived from it, which are kept here so that the `Run` stays small."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.capacity, self.span = timeline.capacity(run), timeline.measured_span(run)
        self.offline = timeline.offline(run)
        self.results: dict[object, Any] = {}

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """The measured jobs."""
        return waits.measured(self.run)

    @cached_property
    def attempts(self) -> pd.DataFrame:
        return timeline.attempts(self.run)

    @cached_property
    def wanted(self) -> pd.DataFrame:
        return timeline.wanted(self.run)

    @cached_property
    def teams(self) -> list[str]:
        """The accounts with a job that was not rejected, in alphabetical order."""
        return sorted(self.wanted.account.unique())

    def with_jobs(self, jobs: pd.DataFrame) -> "RunData":
        """The same run with only these jobs measured, which gives a group's waits."""
        part = copy(self)
        part.jobs, part.results = jobs, {}
        return part


def once_per_run(compute: Callable[[RunData], _Result]) -> Callable[[RunData], _Result]:
    """Keep the function's result in the `RunData`. Callers share it, and must not change it."""

    @wraps(compute)
    def shared(data: RunData) -> _Result:
        if compute not in data.results:
            data.results[compute] = compute(data)
        return cast(_Result, data.results[compute])

    return shared
