"""A forecast for 2,000 pending jobs on 1,000 GPUs: the whole command, in floors of its jobs."""

import time

import pandas as pd

import sim
from tests.benchmarks.floor import floor_s
from tests.benchmarks.process import as_process
from tests.forecasting.sites import crowded


def test_forecast(benchmark, capsys, tmp_path):
    folder, out = crowded(tmp_path / "site"), tmp_path / "out"
    floor, began = floor_s(sim.load_trace(folder)), time.perf_counter()
    cost = benchmark.pedantic(as_process, ["-m", "sim", "forecast", folder, f"out={out}"], rounds=1)
    wall_s = time.perf_counter() - began
    assert pd.read_parquet(out / "forecast.parquet").start_p50.count() == 2000
    benchmark.extra_info["floors"] = cost.cpu_s / floor
    with capsys.disabled():
        print(f"\nForecast: {cost.cpu_s / floor:.0f} floors, {wall_s:.1f} s on the clock")
