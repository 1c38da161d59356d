"""Rows of integers, packed as they come: small in memory, and already columns at the end."""

from struct import Struct

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def layout(columns: int, zeros: int = 0) -> Struct:
    """`zeros` more columns are filled in."""
    return Struct(f"{columns}q{zeros * 8}x")


def unpacked(packed: bytearray, row: Struct) -> Ints:
    """A view, with one line for each row."""
    return np.frombuffer(packed, np.int64).reshape(-1, row.size // 8)
