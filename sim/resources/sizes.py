"""The sizes at which elastic jobs can run, and what a job asks for at each."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from sim.model.errors import some_of
from sim.model.job import Job, Shape
from sim.resources.shapes import Shapes


class _Request(NamedTuple):
    """The fields of a Job that go by its size."""

    gpus: int
    shape: Shape
    time_limit_s: int
    partition: str
    cpus: int
    memory_mb: int
    limit_class: int


class Sizes:
    """It never changes, so forks share it. Jobs go by id, as added ones can move their rows."""

    def __init__(self, table: pd.DataFrame | None = None, shapes: Shapes | None = None) -> None:
        """`table` has a row for each job and size, the smallest first."""
        self.speedups: dict[str, dict[int, float]] = {}
        """For each elastic job: by size, its speed over that at the size that it asked for."""
        self._asked: dict[str, int] = {}
        self._requests: dict[tuple[str, int], _Request] = {}
        if table is None or shapes is None:
            return
        ids, zeros = table.job_id.tolist(), pd.Series(0, table.index)
        names = ("time_limit", "partition", "cpus", "memory_mb", "limit_class")
        others = (table.get(name, zeros).tolist() for name in names)
        requests = map(_Request, table.gpus.tolist(), shapes.of(table), *others)
        for job_id, request, speedup in zip(ids, requests, table.speedup.tolist(), strict=True):
            self.speedups.setdefault(job_id, {})[request.gpus] = speedup
            self._requests[job_id, request.gpus] = request
        self._asked = dict(zip(ids, table.asked_gpus.tolist(), strict=True))

    def of(self, job: Job) -> Mapping[int, float]:
        return self.speedups.get(job.job_id) or {job.gpus: 1.0}

    def asked(self, job: Job) -> int:
        """The size in the trace, whatever this Job's is."""
        return self._asked.get(job.job_id, job.gpus)

    def at(self, job: Job, gpus: int) -> Job | None:
        """The job at this size; None if that is not valid."""
        if gpus == job.gpus:
            return job
        request = self._requests.get((job.job_id, gpus))
        return job._replace(**request._asdict()) if request else None

    def why_not(self, job: Job, gpus: object) -> str:
        return f"at {gpus!r} GPUs, but its valid sizes are {some_of(self.of(job), 20)}"

    def as_submitted(self, job: Job) -> Job:
        return self.at(job, self.asked(job)) or job
