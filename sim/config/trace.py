"""Chooses the `trace` keys: those of the generated lab, or those of a file."""

from pathlib import Path

from sim.model import keys
from sim.model.schema import Form, Kind, key, one_of
from sim.model.trace_options import LOAD, LabKeys, TraceOptions
from sim.traces.readers import READERS


def _files(name: str, value: object) -> tuple[Path, ...]:
    return tuple(Path(str(file)).expanduser() for file in keys.listed(value))


_FILES = Kind(_files, "paths", Form.FILES, null=())


class FileKeys(TraceOptions):
    file: tuple[Path, ...] = key(None, _FILES, "The same as TRACE. Several are read as one.")
    load: float | None = LOAD
    format: str | None = key(None, one_of(*sorted(READERS)), "Null: goes by the content.")


def trace_group(values: object) -> type[LabKeys | FileKeys]:
    return FileKeys if "file" in keys.section("trace", values) else LabKeys


TRACE = Kind(
    lambda name, values: trace_group(values).parse(name, values), groups=(LabKeys, FileKeys)
)
