from tests.traces.conftest import load

__all__ = ["load"]
