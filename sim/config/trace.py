"""Chooses the `trace` keys: those of a generated workload, or those of a file."""

from collections.abc import Mapping
from pathlib import Path

from sim.model import keys
from sim.model.errors import InputError
from sim.model.generator_keys import BacklogKeys, LabKeys
from sim.model.schema import Form, Kind, declared, key, one_of
from sim.model.trace_options import DEMAND, DEMAND_BY, LOAD, TraceOptions
from sim.traces.readers import READERS


def _files(name: str, value: object) -> tuple[Path, ...]:
    return tuple(Path(str(file)).expanduser() for file in keys.listed(value))


_FILES = Kind(_files, "paths", Form.FILES, null=())


class FileKeys(TraceOptions):
    file: tuple[Path, ...] = key(None, _FILES, "The same as TRACE. Several are read as one.")
    load: float | None = LOAD
    demand: float = DEMAND
    demand_by: Mapping[str, float] = DEMAND_BY
    format: str | None = key(
        None, one_of(*sorted(READERS)), "The file's format. Null: goes by its content."
    )


TraceKeys = BacklogKeys | LabKeys | FileKeys


def trace_group(values: object) -> type[TraceKeys]:
    given = keys.section("trace", values)
    if "file" in given:
        return FileKeys
    if "sweeps" in given:
        return BacklogKeys
    if strays := sorted(
        set(given).intersection(declared(BacklogKeys)).difference(declared(LabKeys))
    ):
        raise InputError(
            f"trace.{strays[0]} needs trace.sweeps, which selects the generator of trace=ai2. "
            "Build on that preset, or give both."
        )
    return LabKeys


TRACE = Kind(
    lambda name, values: trace_group(values).parse(name, values),
    groups=(BacklogKeys, LabKeys, FileKeys),
)
