"""The columns of every run table. docs/reference/outputs.md explains each."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd
import pyarrow as pa

CAUSES = [
    "held",
    "policy",
    "outage",
    "cpu_memory",
    "fragmentation",
    "protection",
    "budget",
    "capacity",
]

_TYPES = {  # as (pandas, Arrow)
    "int": ("int64", pa.int64()),
    "int or null": (pd.Int64Dtype(), pa.int64()),
    "float": ("float64", pa.float64()),
    "bool": ("bool", pa.bool_()),
    "text": (pd.StringDtype(), pa.string()),
    "ints": ("object", pa.list_(pa.int64())),
}

SCHEMAS = {
    "jobs": {
        **dict.fromkeys(["job_id", "account", "user", "kind"], "text"),
        **dict.fromkeys(["gpus", "priority", "submit", "eligible", "duration"], "int"),
        **dict.fromkeys(["start", "end"], "int or null"),
        **dict.fromkeys(["state", "rejected_as"], "text"),
        "measured": "bool",
        "busy": "float",
        "part_of": "text",
        **dict.fromkeys(["preemptions", "wait", *(f"wait_{cause}" for cause in CAUSES)], "int"),
        "hold": "int",
        "gpu_fraction": "float",
    },
    "attempts": {
        "job_id": "text",
        **dict.fromkeys(["start", "end"], "int"),
        **dict.fromkeys(["nodes", "node_gpus"], "ints"),
        "funded": "bool",
        "protected_until": "int",
        **dict.fromkeys(["outcome", "preempted_by"], "text"),
        **dict.fromkeys(["work_s", "restart_s", "save_s", "lost_s"], "int"),
        **dict.fromkeys(["step_time_s", "slowdown"], "float"),
        "algorithm": "text",
        "communication": "float",
        "unlimited": "bool",
        **dict.fromkeys(["turn", "handover_s", "grace_s"], "int"),
        "partition": "text",
        **dict.fromkeys(["hardware_slowdown", "placement_slowdown"], "float"),
    },
    "waits": {"job_id": "text", **dict.fromkeys(["start", "end", "job_class"], "int")},
    "causes": {
        **dict.fromkeys(["job_class", "start", "end"], "int"),
        "cause": "text",
        "stranded_gpus": "int",
    },
    "supply": dict.fromkeys(
        ["time", "free_gpus", "largest_on_free", "available_gpus", "largest_on_available"], "int"
    ),
    "reservations": {
        "job_id": "text",
        **dict.fromkeys(["made", "due"], "int"),
        **dict.fromkeys(["nodes", "node_gpus"], "ints"),
    },
    "outages": {
        "node": "int",
        "kind": "text",
        "start": "int",
        **dict.fromkeys(["emptied", "end"], "int or null"),
        "needs_person": "bool",
    },
    "offline": dict.fromkeys(["time", "repair_gpus", "drain_gpus"], "int"),
    "gaming": {
        **dict.fromkeys(["job_id", "user", "tactics"], "text"),
        **dict.fromkeys(["delay", "honest_delay"], "int"),
    },
    "guests": {
        **dict.fromkeys(["job_id", "host"], "text"),
        **dict.fromkeys(["gpus", "submit", "duration", "start", "end", "interruptions"], "int"),
        "measured": "bool",
    },
    "accounts": {
        "account": "text",
        "since": "int",
        **dict.fromkeys(["weight", "share"], "float"),
        "quota": "int or null",
        "usage_gpu_s": "float",
    },
    "requests": {
        **dict.fromkeys(["job_id", "qos", "partition", "gpu_type"], "text"),
        **dict.fromkeys(["cpus", "memory_mb", "shards", "time_limit", "limit_class"], "int"),
        **dict.fromkeys(
            ["exclusive", "reservation", "array", "after", "model", "asked_type"], "text"
        ),
    },
    "sizes": {
        "job_id": "text",
        "gpus": "int",
        "speedup": "float",
        **dict.fromkeys(["cpus", "memory_mb", "time_limit", "limit_class"], "int"),
    },
    "limits": {
        "limit_class": "int",
        **dict.fromkeys(["partition", "limit", "setting"], "text"),
        "most": "float",
        "kind": "text",
        "half_life_s": "int",
        "resets": "ints",
        "amount": "float",
        "enforced": "bool",
    },
    "limit_changes": {
        **dict.fromkeys(["limit", "setting"], "text"),
        "time": "int",
        "most": "float",
    },
    "capacity": dict.fromkeys(["time", "gpus", "closed_gpus"], "int"),
    "calendar": {
        "name": "text",
        **dict.fromkeys(["start", "end"], "int"),
        "nodes": "ints",
        "announced": "int",
    },
}
SCENARIO_TABLES = (
    "gaming",
    "guests",
    "accounts",
    "requests",
    "sizes",
    "limits",
    "limit_changes",
    "capacity",
    "calendar",
)
"""Those that describe what was replayed, and that the engine does not make."""


MANY_ROWS = 100_000


def release_memory(table: pd.DataFrame) -> None:
    """Between steps on a large table: memory that is free, but in pieces, would add to the peak."""
    if len(table) > MANY_ROWS:
        pa.default_memory_pool().release_unused()


def conform(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """The table with exactly its schema's columns, in their order and types."""
    types = {column: _TYPES[kind][0] for column, kind in SCHEMAS[name].items()}
    table = table[list(types)]
    wrong = {column: types[column] for column, has in table.dtypes.items() if has != types[column]}
    return (table.astype(wrong) if wrong else table).reset_index(drop=True)


def padded(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Conform the table, with null, 0 or false in the columns that it lacks."""
    blanks = {"int": 0, "bool": False}
    absent = {key: blanks.get(kind) for key, kind in SCHEMAS[name].items() if key not in table}
    return conform(name, table.assign(**absent))


def texts(names: Sequence[str | None], codes: Any) -> Any:
    """A text column that has `names[code]` for each code."""
    return pd.array(list(names), pd.StringDtype()).take(codes)


def empty(name: str) -> pd.DataFrame:
    return _empty(name).copy()


@cache
def _empty(name: str) -> pd.DataFrame:
    blank = {kind: pd.Series(dtype=_TYPES[kind][0]).values for kind in set(SCHEMAS[name].values())}
    return pd.DataFrame({column: blank[kind] for column, kind in SCHEMAS[name].items()})


def arrow_schema(name: str) -> pa.Schema:
    return pa.schema([(column, _TYPES[kind][1]) for column, kind in SCHEMAS[name].items()])


def to_arrow(name: str, table: pd.DataFrame) -> pa.Table:
    schema = arrow_schema(name)
    if name == "attempts" and table.preempted_by.isna().all():
        # As pandas itself would store it. pandas 3 reads an empty text column back as one that
        # stays text when it is mapped to times, which breaks users' comparisons.
        index = schema.get_field_index("preempted_by")
        schema = schema.set(index, pa.field("preempted_by", pa.null()))
        table = table.assign(preempted_by=None)
    return pa.Table.from_pandas(table, schema, preserve_index=False)


def from_arrow(name: str, stored: pa.Table, *, tuples: bool = True) -> pd.DataFrame:
    """The table in pandas. Without `tuples`, lists stay in Arrow's form, which is far quicker."""
    lists = [column for column, kind in SCHEMAS[name].items() if kind == "ints"]
    others = [column for column in stored.column_names if column not in lists]
    table = conform(name, stored.select(others).to_pandas().assign(**dict.fromkeys(lists)))
    for column in lists:
        table[column] = (
            pd.Series(map(tuple, stored[column].to_pylist()), dtype=object)
            if tuples
            else pd.arrays.ArrowExtensionArray(stored[column])
        )
    return table
