"""Lists of trackable resources, such as `cpu=8,gres/gpu:h100=4,gres/gpu=4,node=1`."""

import math
import re

import pandas as pd

from sim.io.table import TEXT, Table
from sim.traces.columns import MAX_GPUS

_ITEM = r"[^=,]+=[^=,]*"
_COUNT = re.compile(r"(\d{1,9}(?:\.\d+)?)(K?)")


def resources(table: Table, cells: pd.Series) -> pd.DataFrame:
    """Parse each list into `gpu`, `cpu`, `node` and `gpu_type`. An empty list gives nulls."""
    # Memory and billing vary from job to job, and without them few distinct lists are left.
    brief = cells.str.lower().str.replace(r"(?:mem|billing|energy)=[^,=]*", "_=", regex=True)
    codes, lists = brief.factorize()
    listed = pd.Series(lists.str.fullmatch(f"(?:{_ITEM}(?:,{_ITEM})*)?")).take(codes)
    listed = listed.set_axis(cells.index)
    table.refuse(cells, ~listed, "is not a list such as cpu=8,gres/gpu=4.")
    found = pd.DataFrame(map(_parse, lists), columns=["gpu", "cpu", "node", "gpu_type"])
    found = found.astype({"gpu_type": TEXT}).take(codes).set_axis(cells.index)
    counts = found[["gpu", "cpu", "node"]]
    wrong = (cells != "") & ~((counts % 1 == 0) & (counts <= MAX_GPUS)).all(axis=1)
    table.refuse(cells, wrong, "has a count that is not a whole number.")
    return found


def _parse(text: str) -> tuple[float, float, float, str | None]:
    """`gres/gpu` is the total of the typed entries. `gres/gpumem` and its like are not GPUs."""
    if not text:
        return math.nan, math.nan, math.nan, None
    items = {name.strip(): count for name, _, count in (i.partition("=") for i in text.split(","))}
    typed = {
        name.removeprefix("gres/gpu:"): _count(count)
        for name, count in items.items()
        if name.startswith("gres/gpu:") and _count(count)
    }
    gpus = _count(items["gres/gpu"]) if "gres/gpu" in items else sum(typed.values())
    cpus, nodes = (_count(items.get(name, "0")) for name in ("cpu", "node"))
    return gpus, cpus, nodes, next(iter(typed)) if len(typed) == 1 else None


def expand_counts(cells: pd.Series) -> pd.Series:
    """Write out counts such as 1K."""
    short = cells[cells.str.fullmatch(r"\d{1,6}(?:\.\d+)?K")].unique()
    return cells.replace({text: str(round(_count(text))) for text in short})


def _count(text: str) -> float:
    """Parse a count, which sacct writes as 1K if it is 1024."""
    count = _COUNT.fullmatch(text.strip().upper())
    return float(count[1]) * (1024 if count[2] else 1) if count else math.nan
