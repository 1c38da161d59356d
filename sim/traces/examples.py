"""Points the user to the rows of a file that were skipped or are in doubt."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sim.io.table import Table
from sim.model.trace_options import TraceOptions
from sim.traces.plausibility import IMPLAUSIBLE, evidence
from sim.traces.records import Records

EXAMPLES = 3
"""How many rows are shown for each reason."""


def place_of(files: Sequence[Records], row: int) -> tuple[Table, int]:
    """Return the table and the line that a concatenated row came from."""
    for file in files:
        if row < len(file.rows):
            break
        row -= len(file.rows)
    return file.table, int(file.rows.index[row])


def example(files: Sequence[Records], row: int, anonymize: bool) -> str:
    table, line = place_of(files, row)
    where = f"{table.unit} {line}"
    if anonymize:
        return where
    cells = table.cells.iloc[int(np.argmax(table.cells.index == line))]
    text = "|".join("" if cell is None or cell is pd.NA else str(cell)[:80] for cell in cells)
    return f"{table.name + ', ' if len(files) > 1 else ''}{where}: {text[:300]}"


def unreadable_lines(files: Sequence[Records], anonymize: bool) -> list[str]:
    return [
        f"{file.table.unit} {line}."
        if anonymize
        else f"{file.table.name + ', ' if len(files) > 1 else ''}{file.table.unit} {line}: {why}"
        for file in files
        for line, why in sorted(file.unreadable.items())
    ]


def warning_about(
    jobs: pd.DataFrame, what: str, files: Sequence[Records], options: TraceOptions
) -> str:
    """Return a warning that names the first few of the jobs that are in doubt for one reason."""
    named = []
    for row in jobs.index[:EXAMPLES]:
        job, (table, line) = jobs.loc[row], place_of(files, row)
        name = "The job" if options.anonymize else f"Job {job.job_id[:60]}"
        shown = evidence(job, what, dated=files[0].clock != "relative")
        named.append(f"{name} ({table.unit} {line}) {shown}.")
    if len(jobs) > EXAMPLES:
        named.append(f"There are {len(jobs) - EXAMPLES:,} more.")
    is_skipped = what in IMPLAUSIBLE and options.implausible == "skip"
    advice = "Such jobs are skipped; trace.implausible=keep replays them."
    return " ".join([*named, advice if is_skipped else "Such jobs are replayed: check them."])
