"""The worst episodes of fragmentation, and the jobs that stood in the way."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.analysis import occupancy, timeline
from sim.analysis.run_data import RunData
from sim.analysis.timeline import under_way
from sim.model.job import Shape
from sim.model.units import HOUR, MINUTE
from sim.store.run import Run

_BRIDGED_S = 10 * MINUTE
"""A shorter pause does not end an episode."""


class Episode(NamedTuple):
    """A stretch of time in which some job waited only because of fragmentation."""

    start: int
    end: int
    gpu_hours: float
    """The time of the GPUs that were free or reclaimable, but formed no placement."""
    moment: int
    """The start of its costliest unchanging stretch, which the other fields describe."""
    stranded_gpus: int
    job: pd.Series
    """Of the jobs that could not use those GPUs, the one that had waited longest."""
    in_the_way: pd.DataFrame
    """The attempts on the nodes nearest to having room, each with the GPUs that it `held` there."""


def worst(data: RunData, span: tuple[float, float], most: int) -> list[Episode]:
    steps = timeline.stranded(data.run)
    starts, ends = steps.times[:-1].clip(*span), steps.times[1:].clip(*span)
    spells = pd.DataFrame({"start": starts, "end": ends, "gpus": steps.levels[:-1]})
    spells = spells[(spells.gpus > 0) & (ends > starts)]
    spells = spells.assign(cost=spells.gpus * (spells.end - spells.start) / HOUR)
    spells["episode"] = (spells.start - spells.end.shift() >= _BRIDGED_S).cumsum()
    found = []
    for number, cost in spells.groupby("episode").cost.sum().nlargest(most).items():
        own = spells[spells.episode == number]
        moment, gpus = map(int, own.loc[own.cost.idxmax(), ["start", "gpus"]])
        job, peers = _waiting_job(data.run, moment, gpus)
        blockers = _in_the_way(data, job, peers, moment)
        start, end = int(own.start.min()), int(own.end.max())
        found.append(Episode(start, end, cost, moment, gpus, job, blockers))
    return found


def _waiting_job(run: Run, moment: int, stranded_gpus: int) -> tuple[pd.Series, pd.Series]:
    """The longest-waiting job that could not use those GPUs, and the ids of its class's jobs."""
    causes, waits = under_way(run.causes, moment), under_way(run.waits, moment)
    classes = causes.job_class[causes.stranded_gpus == stranded_gpus]
    wait = waits.loc[waits.start[waits.job_class.isin(classes)].idxmin()]
    job = run.jobs[run.jobs.job_id == wait.job_id].iloc[0]
    return job, run.waits.job_id[run.waits.job_class == wait.job_class]


def _in_the_way(data: RunData, job: pd.Series, peers: pd.Series, moment: int) -> pd.DataFrame:
    """The attempts without which the job would have fitted on free GPUs, the smallest first."""
    run, running = data.run, under_way(data.attempts, moment)
    sizes = np.array(run.info["node_gpus"])
    placed = occupancy.allocations(running)
    free = sizes - np.bincount(placed.node, placed.gpus, len(sizes))
    usable = _usable(run, peers, moment)
    shapes = run.attempts.node_gpus[run.attempts.job_id == job.job_id]
    parts = shapes.iloc[0] if len(shapes) else Shape.of(job.gpus, int(sizes.max()), None).parts
    short = []
    for part in sorted(parts, reverse=True):
        room = np.where(usable & (sizes >= part), free, -1)
        if room[node := int(room.argmax())] < 0:
            return running.iloc[:0].assign(held=0)
        usable[node] = False
        short += [node] * bool(free[node] < part)
    held = placed[placed.node.isin(short)].groupby("attempt").gpus.sum()
    blockers = running.iloc[held.index].assign(held=held.to_numpy())
    return blockers.sort_values(["held", "end"], ascending=[True, False], kind="stable")


def _usable(run: Run, peers: pd.Series, moment: int) -> np.ndarray:
    """Which nodes were open and, where nodes differ, are known to suit jobs of the class."""
    usable = np.ones(len(run.info["node_gpus"]), bool)
    if any(run.config["cluster"].get(key) for key in ("file", "node_groups")):
        used = occupancy.allocations(run.attempts[run.attempts.job_id.isin(peers)]).node
        usable = np.isin(np.arange(len(usable)), used)
    usable[under_way(run.outages, moment).node.to_numpy()] = False
    return usable
