"""Logs of records, in forms that stay small and quick to copy at a million jobs."""

from struct import Struct
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Record = TypeVar("Record", bound=tuple[int, ...])
Item = TypeVar("Item")


class RecordLog(Generic[Record]):
    """Named tuples of integers, stored packed and read back one by one or as columns."""

    __slots__ = ("_bytes", "_kind", "_layout")

    def __init__(self, kind: type[Record]) -> None:
        self._kind: Any = kind
        self._layout = Struct(f"{len(kind.__annotations__)}q")
        self._bytes = bytearray()

    def append(self, *fields: int) -> None:
        self._bytes += self._layout.pack(*fields)

    def __getitem__(self, index: int) -> Record:
        record: Record = self._kind(*self._layout.unpack_from(self._bytes, self._at(index)))
        return record

    def __setitem__(self, index: int, record: Record) -> None:
        self._layout.pack_into(self._bytes, self._at(index), *record)

    def _at(self, index: int) -> int:
        return index * self._layout.size

    def columns(self) -> Any:
        """One record, in which each field is an array. The log must not grow afterwards."""
        rows = np.frombuffer(self._bytes, np.int64).reshape(-1, len(self._kind._fields))
        return self._kind(*rows.T)


class Values(list[Item]):
    """A list of things that never change, which a copy of the replay can therefore share."""
