"""Who held each node, and when."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.analysis.run_data import RunData
from sim.analysis.timeline import Floats
from sim.store.run import Run

Ints = NDArray[np.int64]
IDLE, DRAINING, IN_REPAIR = -1, -2, -3
_MOST_ROWS = 1024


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
