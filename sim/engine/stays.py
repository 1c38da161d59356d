"""The course of every attempt: written as it starts, and corrected if it is cut short."""

from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.engine.packing import layout, unpacked
from sim.model.job import Placement
from sim.model.rules import Pace
from sim.model.units import FOREVER
from sim.store.tables import texts

OUTCOMES = ("finished", "preempted", "drained", "failed", "unfinished")
FINISHED, PREEMPTED, DRAINED, FAILED, UNFINISHED = range(len(OUTCOMES))
NEVER_BEGAN = -1
"""It was told to leave while it still waited for its victims, so it is no attempt at all."""


class Stay(NamedTuple):
    """An attempt restarts, then works and saves, then does work that it loses."""

    row: int
    start: int
    end: int
    work_s: int
    restart_s: int
    save_s: int
    handover_s: int
    protected_until: int
    funded: int
    # The rest are 0 unless it is cut short.
    outcome: int
    preempted_by: int
    """The row of that job, if the outcome is PREEMPTED."""
    lost_s: int
    grace_s: int


_STAY = layout(len(Stay._fields))
PLAN = layout(Stay._fields.index("outcome"), zeros=4)
"""The fields of a Stay that are known when it starts."""


class Stays:
    """Indexed by turn: the number of attempts that had started before."""

    def __init__(self) -> None:
        self._packed = bytearray()
        self._placements: list[Placement] = []
        self.paces: list[Pace] = []

    def add(self, plan: bytes, placement: Placement, pace: Pace) -> int:
        """Takes a packed PLAN, and returns its turn."""
        self._packed += plan
        self._placements.append(placement)
        self.paces.append(pace)
        return len(self.paces) - 1

    def __getitem__(self, turn: int) -> Stay:
        return Stay._make(_STAY.unpack_from(self._packed, turn * _STAY.size))

    def __setitem__(self, turn: int, stay: Stay) -> None:
        _STAY.pack_into(self._packed, turn * _STAY.size, *stay)

    def column(self, name: str) -> Any:
        return unpacked(self._packed, _STAY)[:, Stay._fields.index(name)]

    def table(self, job_ids: pd.Series) -> pd.DataFrame:
        """The attempts table, with each job's `row` beside it."""
        turns = np.lexsort((self.column("row"), self.column("start")))
        turns = turns[self.column("outcome")[turns] != NEVER_BEGAN]
        columns = {name: self.column(name)[turns] for name in Stay._fields}
        unlimited = columns["protected_until"] >= FOREVER
        rivals = np.where(columns["outcome"] == PREEMPTED, columns["preempted_by"], -1)
        columns |= {
            "job_id": job_ids.array.take(columns["row"]),
            "funded": columns["funded"] != 0,
            "protected_until": np.where(unlimited, columns["end"], columns["protected_until"]),
            "outcome": texts(OUTCOMES, columns["outcome"]),
            "preempted_by": job_ids.array.take(rivals, allow_fill=True),
            "unlimited": unlimited,
            "turn": turns,
        }
        for field, name in enumerate(("nodes", "node_gpus")):
            columns[name] = np.fromiter(map(itemgetter(field), self._placements), object)[turns]
        return pd.DataFrame(columns | self._pace_columns(turns), copy=False)

    def _pace_columns(self, turns: Any) -> dict[str, Any]:
        """Most attempts share a few Pace objects, so each is read once."""
        codes, identities = pd.factorize(np.fromiter(map(id, self.paces), np.int64))
        seen_at = np.empty(len(identities), np.int64)
        seen_at[codes] = np.arange(len(codes))
        distinct, codes = [self.paces[turn] for turn in seen_at.tolist()], codes[turns]
        numbers = {
            name: np.array([getattr(pace, name) for pace in distinct], float)[codes]
            for name in ("slowdown", "step_time_s", "communication")
        }
        return numbers | {"algorithm": texts([pace.algorithm for pace in distinct], codes)}
