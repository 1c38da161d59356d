import pytest

from sim.config.trace import FileKeys
from sim.scenario.workloads import load_workload


@pytest.fixture
def load(write):
    """Read paths, or text as files, under `trace` keys."""

    def load(*files, **keys):
        paths = [
            write(f"trace{n or ''}.dat", file) if isinstance(file, str | bytes) else file
            for n, file in enumerate(files)
        ]
        return load_workload(FileKeys.parse("trace", {"file": paths} | keys), 0)

    return load
