"""Lists of trackable resources, such as `cpu=8,gres/gpu:h100=4,gres/gpu=4,node=1`."""

import math
import re

import numpy as np
import pandas as pd

from sim.io.table import TEXT, Table
from sim.traces.columns import MAX_GPUS

_ITEM = r"[^=,]+=[^=,]*"
_MEMORY = r"^(?:.*,)? *mem=(\d{1,15}(?:\.\d+)?)([kmgtp]?)(?:,.*)?$"
_GB = {"k": 2**-20, "": 2**-10, "m": 2**-10, "g": 1, "t": 2**10, "p": 2**20}
_COUNTED = ["gpu", "cpu", "node", "shard", "mps"]
_COUNT = re.compile(r"(\d{1,9}(?:\.\d+)?)(K?)")


def resources(table: Table, cells: pd.Series) -> pd.DataFrame:
    """Parse each list into its counts, `memory_gb` and `gpu_type`. An empty one gives nulls."""
    # Memory and billing vary from job to job, and without them few distinct lists are left.
    lowered = cells.str.lower()
    brief = lowered.str.replace(r"(?:mem|billing|energy)=[^,=]*", "_=", regex=True)
    codes, lists = brief.factorize()
    listed = pd.Series(lists.str.fullmatch(f"(?:{_ITEM}(?:,{_ITEM})*)?")).take(codes)
    listed = listed.set_axis(cells.index)
    table.refuse(cells, ~listed, "is not a list such as cpu=8,gres/gpu=4.")
    found = pd.DataFrame(map(_parse, lists), columns=[*_COUNTED, "gpu_type"])
    found = found.astype({"gpu_type": TEXT}).take(codes).set_axis(cells.index)
    counts = found[_COUNTED]
    wrong = (cells != "") & ~((counts % 1 == 0) & (counts <= MAX_GPUS)).all(axis=1)
    table.refuse(cells, wrong, "has a count that is not a whole number.")
    return found.assign(memory_gb=_memory_gb(lowered))


def _memory_gb(lists: pd.Series) -> pd.Series:
    sizes = lists.where(lists.str.match(_MEMORY)).str.replace(_MEMORY, r"\1 \2", regex=True)
    codes, distinct = sizes.factorize()
    parts = (text.split(" ") for text in distinct)
    values = np.array([*(float(size) * _GB[unit] for size, unit in parts), np.nan])
    return pd.Series(values[codes], lists.index)


def _parse(text: str) -> tuple[float | str | None, ...]:
    """`gres/gpu` is the total of the typed entries. `gres/gpumem` and its like are not GPUs."""
    if not text:
        return *[math.nan] * len(_COUNTED), None
    items = {name.strip(): count for name, _, count in (i.partition("=") for i in text.split(","))}
    (gpus, types), (shards, _), (mps, _) = (_gres(items, name) for name in ("gpu", "shard", "mps"))
    cpus, nodes = (_count(items.get(name, "0")) for name in ("cpu", "node"))
    return gpus, cpus, nodes, shards, mps, types[0] if len(types) == 1 else None


def _gres(items: dict[str, str], kind: str) -> tuple[float, list[str]]:
    """Return the count of one generic resource, and the types of it that the list names."""
    total, prefix = f"gres/{kind}", f"gres/{kind}:"
    typed = {
        name.removeprefix(prefix): _count(count)
        for name, count in items.items()
        if name.startswith(prefix) and _count(count)
    }
    return _count(items[total]) if total in items else sum(typed.values()), list(typed)


def expand_counts(cells: pd.Series) -> pd.Series:
    """Write out counts such as 1K."""
    short = cells[cells.str.fullmatch(r"\d{1,6}(?:\.\d+)?K")].unique()
    return cells.replace({text: str(round(_count(text))) for text in short})


def _count(text: str) -> float:
    """Parse a count, which sacct writes as 1K if it is 1024."""
    count = _COUNT.fullmatch(text.strip().upper())
    return float(count[1]) * (1024 if count[2] else 1) if count else math.nan
