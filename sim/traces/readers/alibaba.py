"""Alibaba's spot GPU trace, `job_info_df.csv`."""

import numpy as np

from sim.io import cells as parse
from sim.traces.columns import MAX_GPUS, read_columns, require
from sim.traces.records import Content, Records

_COLUMNS = {
    "job_id": "job_name",
    "submit": "submit_time",
    "duration": "duration",
    "gpus": "worker_num",  # until it is multiplied below
    "account": "organization",
    "gpu_type": "gpu_model",
    "qos": "job_type",
}
HEADERS = (*_COLUMNS.values(), "gpu_request", "cpu_request")


def recognises(content: Content) -> bool:
    return content.table.has("job_name", "gpu_request") and "gpus" not in content.options.columns


def read(content: Content) -> Records:
    table = content.table
    require(table, "alibaba", {"gpus": "gpu_request"})
    records = read_columns(content, "alibaba", _COLUMNS, HEADERS)
    rows, cells = records.rows, table.column("gpu_request")
    assert cells is not None
    each = parse.numbers(cells, content.options.decimal or parse.find_decimal(table, [cells]))
    shares = (rows.gpus == 1) & (each > 0) & (each < 1)
    rows["gpus_per_worker"] = np.ceil(each).where(rows.gpus > 1)
    rows["gpus"] *= np.ceil(each)
    table.refuse(cells, ~((each >= 0) & (rows.gpus <= MAX_GPUS)), "is not a number of GPUs.")
    if shares.any():
        rows["gpu_fraction"], rows["gpus"] = each.where(shares), rows.gpus.mask(shares, 0)
    rounded = (each % 1 > 0) & ~shares
    records.note(rounded, "asking for part of a GPU, given a whole one for each worker")
    records.assume(
        "trace", "gpu_request is taken as the GPUs of each worker. Workers may share a node."
    )
    if "qos" in rows and "qos" not in content.options.columns:
        spot = rows.qos.str.lower().map({"hp": False, "spot": True}).astype("boolean")
        unknown = spot.isna() & rows.qos.notna()
        table.refuse(rows.qos.rename("job_type"), unknown, "is not HP or Spot.")
        rows["preemptible"] = rows.get("preemptible", spot)
        rows["priority"] = rows.get("priority", (~spot).astype("Float64").astype(float))
        text = "HP jobs have priority 1 and are not preemptible. Spot jobs have priority 0."
        records.assume("trace.qos_priority", text)
    return records
