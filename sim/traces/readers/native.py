"""schedsim's own columns; and any other table, through `trace.columns`."""

from sim.io import times
from sim.io.cells import is_blank
from sim.model.workload import COLUMNS, TIMES
from sim.traces.columns import read_columns
from sim.traces.records import Content, Records

ORIGIN = "origin"
"""A column with the date and time from which bare seconds count."""
HEADERS = (*COLUMNS, ORIGIN)


def recognises(content: Content) -> bool:
    return True


def read(content: Content) -> Records:
    records = read_columns(content, "native", {column: column for column in COLUMNS})
    cells = content.table.column(ORIGIN)
    if records.clock != "relative" or cells is None:
        return records
    dates = cells[~is_blank(cells)]
    if dates.empty or not dates.str.match(r"\d+[-./]\d+[-./]\d").all():
        return records  # some other origin, such as a site's name
    found, records.clock = times.seconds(content.table, {ORIGIN: dates}, "point", content.options)
    for column in set(TIMES).intersection(records.rows):
        records.rows[column] += found[ORIGIN].reindex(cells.index).ffill().bfill()
    records.ignore_all_but(*HEADERS, *content.options.columns.values())
    return records
