"""Shanghai AI Lab's Acme traces, of the clusters Seren and Kalos."""

from sim.traces.columns import read_columns
from sim.traces.records import Content, Records

# Kalos's own `duration` includes the wait, so the run time is end minus start.
_COLUMNS = {
    "job_id": "job_id",
    "submit": "submit_time",
    "start": "start_time",
    "end": "end_time",
    "gpus": "gpu_num",
    "user": "user",
    "nodes": "node_num",
}
_ONLY_ACME = ("gpu_time", "type", "fail_time", "stop_time", "mem_per_pod_GB", "shared_mem_per_pod")
_UNUSED = ("cpu_num", "state", "duration", "queue", *_ONLY_ACME)
HEADERS = (*_COLUMNS.values(), *_UNUSED)


def recognises(content: Content) -> bool:
    table = content.table
    is_like_helios = table.has("submit_time", "gpu_num")
    return is_like_helios and not table.has("vc") and any(map(table.has, _ONLY_ACME))


def read(content: Content) -> Records:
    return read_columns(content, "acme", _COLUMNS, _UNUSED)
