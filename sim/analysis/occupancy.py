"""Who held the nodes: over time, and in the worst episodes of fragmentation."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.analysis import timeline
from sim.analysis.run_data import RunData
from sim.analysis.timeline import Floats, least_size, under_way
from sim.model.job import Shape
from sim.model.units import HOUR, MINUTE
from sim.store.run import Run

Ints = NDArray[np.int64]
IDLE, DRAINING, IN_REPAIR = -1, -2, -3
_MOST_ROWS = 1024
_BRIDGED_S = 10 * MINUTE
"""A shorter pause does not end an episode."""


def allocations(attempts: pd.DataFrame) -> pd.DataFrame:
    """A row for each `node` of each `attempt` (its position in the table), with its `gpus`."""
    counts = np.fromiter(map(len, attempts.nodes), np.int64, len(attempts))
    nodes, gpus = (
        np.fromiter(chain.from_iterable(attempts[name]), np.int64, counts.sum())
        for name in ("nodes", "node_gpus")
    )
    positions = np.repeat(np.arange(len(attempts)), counts)
    return pd.DataFrame({"attempt": positions, "node": nodes, "gpus": gpus}, copy=False)


def picture(data: RunData, teams: Sequence[str], times: Floats) -> Ints:
    """Who held each GPU (a row; of many, an even sample) at each time (a column).

    Values are positions in `teams`, one more for any other team, or the states named above.
    Within a node, GPUs are sorted by team: a replay counts them and does not tell them apart.
    """
    attempts, sizes = data.attempts, np.array(data.run.info["node_gpus"], np.int64)
    rows = min(int(sizes.sum()), _MOST_ROWS)
    gpu = ((np.arange(rows) + 0.5) * sizes.sum() / rows).astype(np.int64)
    node_of = np.searchsorted(sizes.cumsum(), gpu, "right")
    within = gpu - (sizes.cumsum() - sizes)[node_of]
    nodes, row_node = np.unique(node_of, return_inverse=True)

    first, last = (np.searchsorted(times, attempts[end].to_numpy()) for end in ("start", "end"))
    seen = last > first
    attempts, first, last = attempts[seen], first[seen], last[seen]
    team = pd.Index(teams).get_indexer(attempts.account)
    team[team < 0] = len(teams)
    found = allocations(attempts)
    attempt, node, gpus = found[found.node.isin(nodes)].to_numpy().T
    changes = np.zeros((len(teams) + 1, len(nodes), len(times) + 1), np.int32)
    place = team[attempt], np.searchsorted(nodes, node)
    np.add.at(changes, (*place, first[attempt]), gpus)
    np.add.at(changes, (*place, last[attempt]), -gpus)

    image = np.full((rows, len(times)), IDLE, np.int64)
    _mark_outages(image, data.run, node_of, times)
    stacked = changes.cumsum(axis=2, dtype=np.int32).cumsum(axis=0, dtype=np.int32)
    for number in reversed(range(len(teams) + 1)):
        image[stacked[number, row_node, :-1] > within[:, None]] = number
    return image


def _mark_outages(image: Ints, run: Run, node_of: Ints, times: Floats) -> None:
    outages = run.outages[["node", "start", "emptied", "end"]].fillna(run.info["end_s"])
    node, start, emptied, end = outages.to_numpy(np.int64).T
    tops, bottoms = np.searchsorted(node_of, node), np.searchsorted(node_of, node, "right")
    for state, spell in ((DRAINING, (start, emptied)), (IN_REPAIR, (emptied, end))):
        lefts, rights = np.searchsorted(times, spell)
        for top, bottom, left, right in zip(tops, bottoms, lefts, rights, strict=True):
            image[top:bottom, left:right] = state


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


def worst_episodes(data: RunData, span: tuple[float, float], most: int) -> list[Episode]:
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
    scattered = causes[causes.cause == "fragmentation"]
    classes = scattered.job_class[scattered.stranded_gpus == stranded_gpus]
    wait = waits.loc[waits.start[waits.job_class.isin(classes)].idxmin()]
    job = run.jobs[run.jobs.job_id == wait.job_id].iloc[0].copy()
    job["gpus"] = least_size(run, job.job_id) or job.gpus
    return job, run.waits.job_id[run.waits.job_class == wait.job_class]


def _in_the_way(data: RunData, job: pd.Series, peers: pd.Series, moment: int) -> pd.DataFrame:
    """The attempts without which the job would have fitted on free GPUs, the smallest first."""
    run, running = data.run, under_way(data.attempts, moment)
    sizes = np.array(run.info["node_gpus"])
    placed = allocations(running)
    free = sizes - np.bincount(placed.node, placed.gpus, len(sizes))
    usable = _usable(run, peers, moment)
    shapes = run.attempts.node_gpus[run.attempts.job_id == job.job_id]
    shapes = shapes[shapes.map(sum) == job.gpus]
    parts = shapes.iloc[0] if len(shapes) else Shape.of(job.gpus, int(sizes.max()), None).parts
    short = []
    for part in sorted(parts, reverse=True):
        room = np.where(usable & (sizes >= part), free, -1)
        if room[node := int(room.argmax())] < 0:
            return running.iloc[:0].assign(held=0)
        usable[node] = False
        short += [node] * bool(free[node] < part)
    held = placed[placed.node.isin(short) & (placed.gpus > 0)].groupby("attempt").gpus.sum()
    blockers = running.iloc[held.index].assign(held=held.to_numpy())
    return blockers.sort_values(["held", "end"], ascending=[True, False], kind="stable")


def _usable(run: Run, peers: pd.Series, moment: int) -> np.ndarray:
    """Which nodes were open and, where nodes differ, are known to suit jobs of the class."""
    usable = np.ones(len(run.info["node_gpus"]), bool)
    cluster = run.config["cluster"]
    if cluster.get("file") or cluster.get("node_groups") or cluster.get("add", {}).get("gpu"):
        used = allocations(run.attempts[run.attempts.job_id.isin(peers)]).node
        usable = np.isin(np.arange(len(usable)), used)
    usable[under_way(run.outages, moment).node.to_numpy()] = False
    return usable
