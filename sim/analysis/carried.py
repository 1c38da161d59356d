"""Lets a table of results carry the basis of its intervals, for `differences` to find it there.

It travels in `attrs` as one text, which pandas copies at no cost and keeps in a Parquet file.
"""

import base64
from io import BytesIO

import numpy as np
import pandas as pd

from sim.analysis import intervals
from sim.store.study import WHAT_OF, Basis

_INTERVAL, _BLOCKS = "interval", "blocks"


def attached(table: pd.DataFrame, basis: Basis) -> pd.DataFrame:
    table, attrs = table.copy(deep=False), {_INTERVAL: basis.interval}
    if basis.blocks is not None:
        own = basis.blocks.merge(_means(table))
        attrs[_BLOCKS] = base64.b64encode(own.to_parquet(compression="zstd")).decode()
    table.attrs = table.attrs | attrs
    return table


def detached(table: pd.DataFrame) -> tuple[pd.DataFrame, Basis]:
    """The table without its `attrs`, and its basis. Blocks say nothing of a value since edited."""
    attrs, table = table.attrs, table.copy(deep=False)
    table.attrs = {}
    basis = Basis(attrs[_INTERVAL]) if _INTERVAL in attrs else Basis()
    if _BLOCKS not in attrs:
        return table, basis
    stored = pd.read_parquet(BytesIO(base64.b64decode(attrs[_BLOCKS])))
    both = stored.merge(_means(table), on=["cell", *WHAT_OF], suffixes=("", "_now"))
    return table, basis._replace(blocks=both[np.isclose(both["mean"], both.mean_now, 1e-9, 0)])


def _means(table: pd.DataFrame) -> pd.DataFrame:
    return intervals.levels(table, Basis())[["cell", *WHAT_OF, "mean"]]
