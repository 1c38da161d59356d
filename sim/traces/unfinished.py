"""The jobs that a record does not see to their end, from which a forecast starts."""

from collections.abc import Sequence

import pandas as pd

from sim.io.table import Table
from sim.model.trace_options import TraceOptions
from sim.traces.attempts import RENAMED, REPEATED, RUNNING, WAITING, NotedRows
from sim.traces.readers.sacct import jobs as sacct
from sim.traces.records import CANCELLED, ENDED_UNSTARTED, NEVER_STARTED, STILL_PENDING, Records


def with_unstarted(jobs: pd.DataFrame, notes: NotedRows) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Keep the jobs that never started. Also return a Workload's `unfinished`."""
    never = jobs.skip.isin([NEVER_STARTED, CANCELLED, ENDED_UNSTARTED, STILL_PENDING])
    never &= jobs.gpus.notna()
    pending = jobs.skip.isin([STILL_PENDING]) | jobs.index.isin(notes.pop(WAITING, []))
    state = (
        pd.Series("unstarted", jobs.index).mask(pending, "pending").mask(jobs.running, "running")
    )
    found = pd.DataFrame({"state": state, "left_after_s": (jobs.end - jobs.submit).where(never)})
    for expected in (RUNNING, REPEATED, RENAMED):
        notes.pop(expected, None)
    kept = jobs.assign(skip=jobs.skip.mask(never), duration=jobs.duration.mask(never, 0))
    found = found.set_axis(jobs.job_id)[(never | pending | jobs.running).to_numpy(bool)]
    return kept, found[~found.index.duplicated()]


def with_queue(files: Sequence[Records], queue: Table, options: TraceOptions) -> list[Records]:
    """Add the live queue as one more file. The others know more of a job that has started."""
    for file in files:
        file.rows = file.rows[~file.rows.skip.isin([STILL_PENDING])]
    if queue.cells.empty:
        return list(files)
    live = sacct.read(queue, options)
    live.table.assumed.clear()  # they are about how sacct was run
    known = pd.MultiIndex.from_frame(pd.concat(file.rows[["job_id", "start"]] for file in files))
    is_known = pd.MultiIndex.from_frame(live.rows[["job_id", "start"]]).isin(known)
    live.rows = live.rows[~is_known | live.rows.start.isna()]
    return [file for file in (*files, live) if len(file.rows)]
