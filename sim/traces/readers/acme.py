"""Shanghai AI Lab's Acme traces, of the clusters Seren and Kalos: a variant of Helios's."""

from sim.traces.columns import read_columns
from sim.traces.readers import helios
from sim.traces.records import Content, Records

# Kalos's own `duration` includes the wait, so the run time is end minus start.
_COLUMNS = {
    **{name: header for name, header in helios.COLUMNS.items() if header not in ("vc", "duration")},
    "end": "end_time",
}
_ONLY_ACME = ("gpu_time", "type", "fail_time", "stop_time", "mem_per_pod_GB", "shared_mem_per_pod")
_UNUSED = ("state", "duration", "queue", *_ONLY_ACME)
HEADERS = (*_COLUMNS.values(), *_UNUSED)


def recognises(content: Content) -> bool:
    table = content.table
    is_like_helios = table.has("submit_time", "gpu_num")
    return is_like_helios and not table.has("vc") and any(map(table.has, _ONLY_ACME))


def read(content: Content) -> Records:
    return read_columns(content, "acme", _COLUMNS, _UNUSED)
