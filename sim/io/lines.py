"""Text as Arrow arrays of lines, for formats that are too large to split in Python."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sim.io.files import blocks
from sim.io.table import TEXT


def numbered_lines(data: bytes, skip: int = 0) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Line numbers and lines, a block at a time, after the first `skip` lines."""
    first = 1
    for block in blocks(data):
        lines = pc.split_pattern(pa.array([block.removesuffix(b"\n")], pa.string()), "\n").flatten()
        numbers = pa.array(np.arange(first, first + len(lines)))
        passed = min(max(0, skip + 1 - first), len(lines))
        yield numbers[passed:], lines[passed:]
        first += len(lines)


def as_cells(numbers: pa.Array, columns: Mapping[str, pa.Array]) -> pd.DataFrame:
    cells = {name: pd.array(column, TEXT) for name, column in columns.items()}
    return pd.DataFrame(cells, numbers.to_numpy())
