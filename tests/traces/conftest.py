import pytest

from sim.config import presets
from sim.scenario.workloads import load_workload, trace_settings


@pytest.fixture
def load(write):
    """Read paths, or text as files, under `trace` keys."""

    def load(*files, **keys):
        paths = [
            write(f"trace{n or ''}.dat", file) if isinstance(file, str | bytes) else file
            for n, file in enumerate(files)
        ]
        trace = presets.preset("trace", "file") | {"file": paths} | keys
        return load_workload(trace_settings(trace), 0)

    return load
