"""Kueue's Workload objects, as `kubectl get workloads -A` prints them in JSON or YAML."""

import re
from collections import Counter
from collections.abc import Iterator

from sim.io.json_records import text
from sim.io.table import TEXT, Table, text_cells
from sim.model.errors import InputError, some_of
from sim.traces.attempts import RENAMED, REPEATED, RUNNING, WAITING
from sim.traces.columns import refuse_blanks, values_of
from sim.traces.readers.kueue.objects import Value, objects
from sim.traces.readers.kueue.pods import Pods
from sim.traces.records import NEVER_STARTED, NO_TIMES, Content, Records

HEADERS = ()
_GROUP = "kueue.x-k8s.io"
_VERSIONS = ("", "v1beta1", "v1beta2")
_FIELDS = {
    "job_id": "name",
    "account": "queueName",
    "submit": "creationTimestamp",
    "start": "Admitted",
    "end": "Finished",
    "duration": "accumulatedPastExecutionTimeSeconds",
    "time_limit": "maximumExecutionTimeSeconds",
    "priority": "priority",
    "qos": "priorityClassName",
    "gpus": "GPUs",
    "gpus_per_worker": "GPUs of a pod",
    "gpu_type": "GPU type",
    "cpus": "cpu",
    "memory_gb": "memory",
}
"""Each column's name in errors. As read, `start` is when the Admitted condition last changed, and
`duration` has only the attempts that are over."""
_EVICTED = (
    "that were evicted, replayed as one job with the attempts' total run time; their recorded "
    "start is as if they had run without a break"
)
_NOT_WHOLE = "whose accelerators are MIG slices, DRA claims or other than GPUs"


def recognises(content: Content) -> bool:
    version = rb"""apiVersion["']?\s*:\s*["']?kueue\.x-k8s\.io/"""
    return b"apiVersion" in content.data[:100_000] and bool(re.search(version, content.data))


def read(content: Content) -> Records:
    other_kinds, other_resources = Counter[str](), set[str]()
    remarks: dict[str, list[int]] = {}
    listed = _rows(content, other_kinds, other_resources, remarks)
    cells = text_cells(listed, [*_FIELDS.values(), "admitted", "evicted", "foreign"])
    if cells.empty:
        has = f" It has {some_of(other_kinds)}." if other_kinds else ""
        raise InputError(f"{content.name} holds no Workload of {_GROUP}.{has}")
    admitted, evicted, foreign = (
        cells.pop(key) != "" for key in ("admitted", "evicted", "foreign")
    )
    table = Table(content.name, cells, "entry")
    if other_kinds:
        what = f"that are not Kueue's Workloads, and are ignored ({some_of(other_kinds)})"
        table.noted[what] = other_kinds.total()
    columns = {name: cells[header] for name, header in _FIELDS.items()}
    refuse_blanks(table, columns["submit"])
    records = Records(table, *values_of(table, columns, content.options))
    records.ignored_columns = tuple(sorted(other_resources))
    rows = records.rows
    rows["running"] = admitted & rows.end.isna()
    waiting = ~admitted & rows.end.isna()
    latest = rows[["submit", "start", "end"]].max(axis=None)
    this_time = (rows.end.fillna(latest) - rows.start).where(admitted, 0)
    never = ~admitted & rows.duration.isna()
    evicted |= admitted & (rows.duration > 0)
    before = rows.duration.fillna(0)
    rows["start"], rows["duration"] = (rows.start - before).mask(never), before + this_time
    records.skip(never & ~evicted, NEVER_STARTED)
    records.skip(never | rows.start.isna() | ~(this_time >= 0), NO_TIMES)
    records.skip(foreign, _NOT_WHOLE)
    rows["gpus"] = rows.gpus.mask(foreign)  # or they would count as jobs with no GPU
    records.note(rows.running, RUNNING)
    records.note(evicted, _EVICTED)
    records.note(waiting & ~never, WAITING)
    for what, entries in remarks.items():
        records.note(rows.index.to_series().isin(entries), what)
    _keep_last_copies(records)
    return records


def _rows(
    content: Content, kinds: Counter[str], resources: set[str], remarks: dict[str, list[int]]
) -> Iterator[tuple[int, list[str]]]:
    """Yield each Workload's cells. Collect the other kinds and resources, and what is unusual."""
    for number, kind, item in objects(content):
        group, _, version = item["apiVersion"].text().rpartition("/")
        if kind != "Workload" and group == _GROUP and item["spec"]["podSets"]:
            item.stop(f"kind {kind[:60]!r} has podSets. Did you mean Workload?")
        if kind != "Workload" or group not in (_GROUP, ""):
            kinds[f"{kind} of {group}" if kind == "Workload" else kind] += 1
            continue
        if version not in _VERSIONS:
            item.stop(f"Workload {version} is not supported. Use v1beta1 or v1beta2.")
        pods = Pods(item)
        resources |= pods.other_resources
        for what in pods.remarks():
            remarks.setdefault(what, []).append(number)
        yield number, _cells(item, pods)


def _cells(item: Value, pods: Pods) -> list[str]:
    metadata, spec, status = item["metadata"], item["spec"], item["status"]
    namespace = metadata["namespace"].text() or "default"
    conditions = {one["type"].text(): one for one in status["conditions"].items()}
    true = {name for name, one in conditions.items() if one["status"].text().lower() == "true"}
    since = {name: one["lastTransitionTime"] for name, one in conditions.items()}
    past = ("accumulatedPastExecutionTimeSeconds", "accumulatedPastExexcutionTimeSeconds")
    values = [
        f"{namespace}/{metadata['name'].required()}",
        f"{namespace}/{spec['queueName'].text()}".removesuffix("/"),
        metadata["creationTimestamp"].text(),
        since["Admitted"].required() if "Admitted" in since else "",
        since["Finished"].required() if "Finished" in true else "",
        status[past[0]].text() or status[past[1]].text(),  # v1beta1 misspells it
        spec["maximumExecutionTimeSeconds"].text(),
        spec["priority"].text(),
        spec["priorityClassRef"]["name"].text() or spec["priorityClassName"].text(),
        pods.gpus,
        pods.gpus_per_worker or "",
        pods.gpu_type,
        pods.cpus or "",
        pods.memory_gb or "",
        "Admitted" in true or "",
        "Evicted" in conditions or "",
        (pods.other_accelerators and not pods.gpus) or "",
    ]
    return list(map(text, values))


def _keep_last_copies(records: Records) -> None:
    """Exports that were appended to one file hold a Workload several times, and reuse names."""
    rows = records.rows
    progress = rows.assign(usable=rows.skip.isna(), over=rows.end.notna())
    ordered = progress.sort_values(["submit", "usable", "over", "duration"], kind="stable")
    copies = ordered.duplicated(["job_id", "submit"], keep="last")
    records.note(ordered.duplicated(["job_id", "submit"]).sort_index(), REPEATED)
    turn = (ordered[~copies].groupby("job_id").cumcount() + 1).sort_index()
    records.rows = rows = rows.loc[turn.index]
    rows["job_id"] = rows.job_id.mask(turn > 1, rows.job_id + "#" + turn.astype(TEXT))
    records.note(turn > 1, RENAMED)
    records.table.cells = records.table.cells.loc[turn.index]
