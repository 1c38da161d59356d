"""Makes a policy's Job objects from the table, when they are needed."""

from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np
import pandas as pd

from sim.engine.packing import Ints
from sim.model.job import Job, Shape, quickly

_BATCH = 2048


class Jobs:
    """A million of them would take 400 MB, so they are made a batch at a time."""

    def __init__(self, table: pd.DataFrame, shapes: list[Shape]) -> None:
        self._ids = table.job_id.array
        self._columns = {
            name: _coded(table[name.removesuffix("_s")])
            for name in Job._fields
            if name not in ("order", "row", "job_id", "shape")
        }
        self._columns["shape"] = (np.fromiter(shapes, object, len(shapes)), None)

    def __len__(self) -> int:
        return len(self._ids)

    def owners(self) -> list[tuple[str, str]]:
        """Every account and user that go together, sorted."""
        (accounts, account), (users, user) = self._columns["account"], self._columns["user"]
        pairs = np.divmod(pd.unique(account.astype(np.int64) * len(users) + user), len(users))
        return sorted(zip(accounts[pairs[0]], users[pairs[1]], strict=True))

    def each(self, rows: Ints | None = None) -> Iterator[Job]:
        """Those of these rows, or all."""
        rows = np.arange(len(self)) if rows is None else rows
        batches = (rows[first : first + _BATCH] for first in range(0, len(rows), _BATCH))
        return chain.from_iterable(map(self._make, batches))

    def _make(self, rows: Ints) -> Iterator[Job]:
        columns = {
            name: values[rows if codes is None else codes[rows]].tolist()
            for name, (values, codes) in self._columns.items()
        }
        columns["order"] = columns["row"] = rows.tolist()
        columns["job_id"] = self._ids.take(rows).to_numpy().tolist()
        return map(quickly, repeat(Job), zip(*map(columns.__getitem__, Job._fields), strict=True))


def _coded(column: pd.Series) -> tuple[Any, Any]:
    """Equal texts become one object, which saves memory and is quick to look up."""
    if column.dtype.kind in "biu":
        return column.to_numpy(), None
    codes, names = pd.factorize(column, use_na_sentinel=False)
    return names.to_numpy(object), codes.astype(np.min_scalar_type(len(names)))
