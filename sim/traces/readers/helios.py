"""SenseTime's Helios `cluster_log.csv`."""

from sim.model.workload import REQUIRED_COLUMNS
from sim.traces.columns import read_columns
from sim.traces.records import Content, Records

COLUMNS = {
    "job_id": "job_id",
    "submit": "submit_time",
    "duration": "duration",
    "gpus": "gpu_num",
    "cpus": "cpu_num",
    "user": "user",
    "account": "vc",
    "nodes": "node_num",
    "start": "start_time",
}
_UNUSED = ("state", "end_time", "queue")
HEADERS = (*COLUMNS.values(), *_UNUSED)


def recognises(content: Content) -> bool:
    table = content.table
    return table.has("submit_time", "gpu_num") and not table.has(*REQUIRED_COLUMNS)


def read(content: Content) -> Records:
    return read_columns(content, "helios", COLUMNS, _UNUSED)
