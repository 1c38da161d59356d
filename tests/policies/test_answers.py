"""Results of independent simulators on real traces."""

import pandas as pd
import pytest

from tests.direct import replay
from tests.support import EXAMPLE, outside_data, python, starts


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["kth_fifo_1x100", "venus_fifo_20x8", "kth_easy_1x100", "venus_easy_1x160"]
)
def test_every_start_matches(name):
    path = outside_data(f"answers/{name}.csv.gz")
    _, policy, shape = name.split("_")
    expected = pd.read_csv(path, dtype={"job_id": str}).set_index("job_id").expected_start
    assert starts(replay(path, policy, *map(int, shape.split("x")))) == expected.to_dict()


@pytest.mark.slow
def test_partition_gives_the_published_mean_wait_on_venus():
    trace = outside_data("traces/helios_venus_2020-09.csv.gz")
    run = replay(
        trace, "partition", None, accounts=outside_data("traces/helios_venus_accounts.yaml")
    )
    assert run.metrics["jobs_finished"] == 23_859
    assert round(run.metrics["wait_mean_s"], 1) == 53_951.3
    assert run.metrics["jct_mean_s"] == pytest.approx(53_951.3 + run.jobs.duration.mean(), abs=0.05)


@pytest.mark.parametrize("policy", ["fifo", "priority", "fair_share"])
def test_an_independent_audit_accepts_the_run_folder(tmp_path, policy):
    audit = outside_data("../checks/audit.py")
    replay(EXAMPLE, policy, 4, assume="default", out=tmp_path / "run", report=False)
    assert python(audit, tmp_path / "run", cwd=tmp_path) == "every rule holds\n"
