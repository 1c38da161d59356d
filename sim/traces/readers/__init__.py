"""One module for each trace format.

A reader has `HEADERS`, the columns that it looks for in a table; `recognises(content)`; and
`read(content)`, which returns Records. `sim.traces.assembly` then sorts, merges, selects and
counts the jobs.
"""

from collections.abc import Collection
from typing import Protocol

from sim.traces.readers import acme, alibaba, helios, kueue, native, philly, sacct, swf
from sim.traces.records import Content, Records


class Reader(Protocol):
    @property
    def HEADERS(self) -> Collection[str]: ...  # noqa: N802

    def recognises(self, content: Content) -> bool: ...

    def read(self, content: Content) -> Records: ...


READERS: dict[str, Reader] = {
    "kueue": kueue,
    "philly": philly,
    "swf": swf,
    "sacct": sacct,
    "alibaba": alibaba,
    "acme": acme,
    "helios": helios,
    "native": native,
}
"""The first reader that recognises a file reads it. Those that need no table come first."""
