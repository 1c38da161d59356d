"""Splits text into Arrow arrays of lines, for files that are too large to split in Python."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sim.io.table import TEXT

_BLOCK_BYTES = 1 << 23


def numbered_lines(data: bytes, skip: int = 0) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yield line numbers and lines after the first `skip`, a block at a time to save memory."""
    first, start = 1, 0
    while start < len(data):
        block = data[start : data.find(b"\n", start + _BLOCK_BYTES) + 1 or None]
        lines = pc.split_pattern(pa.array([block.removesuffix(b"\n")], pa.string()), "\n").flatten()
        numbers = pa.array(np.arange(first, first + len(lines)))
        passed = min(max(0, skip + 1 - first), len(lines))
        yield numbers[passed:], lines[passed:]
        first, start = first + len(lines), start + len(block)


def as_cells(numbers: pa.Array, columns: Mapping[str, pa.Array]) -> pd.DataFrame:
    cells = {name: pd.array(column, TEXT) for name, column in columns.items()}
    return pd.DataFrame(cells, numbers.to_numpy())
