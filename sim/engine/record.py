"""Collects what happens in a replay, and turns it into the run tables."""

from collections import defaultdict

import numpy as np
import pandas as pd

from sim.engine import judge as judging
from sim.engine.causes import attribute
from sim.engine.outages import Outages
from sim.engine.packing import Ints, layout, unpacked
from sim.engine.stays import FINISHED, NEVER_BEGAN, PREEMPTED, Stays
from sim.model.job import Job
from sim.policies.base import Reserve
from sim.store.tables import CAUSES, SCHEMAS, conform, empty, texts

_HOLD = layout(3)
_STATES = ("unfinished", "finished", "abandoned", "rejected")
_UNFINISHED, _FINISHED, _ABANDONED, _REJECTED = range(len(_STATES))


class Record:
    def __init__(self) -> None:
        self.stays = Stays()
        self.reservations: list[tuple[int, Reserve]] = []
        self.abandoned: list[int] = []
        self.rejected: dict[str, list[int]] = defaultdict(list)
        """Jobs by the reason that they can never run."""
        self._holds = bytearray()

    def hold(self, job: Job, since: int, until: int) -> None:
        """The job has been interrupted, and is kept out of the queue."""
        self._holds += _HOLD.pack(job.row, since, until)

    def tables(self, jobs: pd.DataFrame, notes: judging.Notes, end: int) -> dict[str, pd.DataFrame]:
        seconds, waits, causes = attribute(notes.peers.values(), len(jobs))
        reservations = [
            (made.job.job_id, now, made.time, *made.placement) for now, made in self.reservations
        ]
        supply = unpacked(notes.supply, judging.SUPPLY)
        tables = {
            "jobs": self._jobs(jobs, seconds, end),
            "attempts": self.stays.table(jobs.job_id),
            "waits": waits.assign(job_id=jobs.job_id.array.take(waits.row.to_numpy())),
            "causes": causes,
            "supply": pd.DataFrame(supply, columns=list(SCHEMAS["supply"])),
            "reservations": pd.DataFrame(reservations, columns=list(SCHEMAS["reservations"])),
        }
        return {name: conform(name, table) for name, table in tables.items()}

    def _jobs(self, jobs: pd.DataFrame, seconds: Ints, end: int) -> pd.DataFrame:
        began = self.stays.column("outcome") != NEVER_BEGAN
        rows, starts, ends, outcomes = (
            self.stays.column(name)[began] for name in ("row", "start", "end", "outcome")
        )
        state, reasons = np.full(len(jobs), _UNFINISHED), np.zeros(len(jobs), int)
        state[rows[outcomes == FINISHED]] = _FINISHED
        state[self.abandoned] = _ABANDONED
        for reason, rejected in enumerate(self.rejected.values(), 1):
            state[rejected], reasons[rejected] = _REJECTED, reason
        admitted, submit = state != _REJECTED, jobs.submit.to_numpy()

        def by_job(how: np.ufunc, values: Ints, default: int = 0, rows: Ints = rows) -> Ints:
            totals = np.full(len(jobs), default, np.int64)
            how.at(totals, rows, values)
            return totals

        last = by_job(np.maximum, ends, -1)
        never_ran = last < 0
        not_over = never_ran | (state == _UNFINISHED)
        wait = (np.where(not_over, end, last) - submit).clip(0) - by_job(np.add, ends - starts)

        # Held: until it became eligible, until it rejoined the queue, and while its victims saved.
        holds = unpacked(self._holds, _HOLD)
        seconds[:, CAUSES.index("held")] = admitted * (
            (jobs.eligible.to_numpy().clip(max=end) - submit).clip(0)
            + by_job(np.add, np.diff(holds[:, 1:].clip(max=end))[:, 0], rows=holds[:, 0])
            + by_job(np.add, self.stays.column("handover_s"), rows=self.stays.column("row"))
        )
        columns = {
            "start": pd.arrays.IntegerArray(by_job(np.minimum, starts, end), never_ran),
            "end": pd.arrays.IntegerArray(last, not_over),
            "state": texts(_STATES, state),
            "rejected_as": texts([None, *self.rejected], reasons),
            "preemptions": np.bincount(rows[outcomes == PREEMPTED], minlength=len(jobs)),
            "wait": wait * admitted,
            "measured": jobs.measured & admitted & (submit <= end),
            **{f"wait_{cause}": seconds[:, code] for code, cause in enumerate(CAUSES)},
        }
        return pd.DataFrame(
            {name: columns[name] if name in columns else jobs[name] for name in SCHEMAS["jobs"]},
            copy=False,
        )


def outage_tables(outages: Outages, patience_s: int, end: int) -> dict[str, pd.DataFrame]:
    rows = [
        (
            one.outage.node,
            one.outage.kind,
            one.outage.start,
            one.emptied,
            one.end,
            (end if one.emptied is None else one.emptied) - one.outage.start > patience_s,
        )
        for one in outages.closures
    ]
    tables = {"outages": rows, "offline": outages.offline}
    return {
        name: conform(name, pd.DataFrame(found, columns=list(SCHEMAS[name])))
        if found
        else empty(name)
        for name, found in tables.items()
    }
