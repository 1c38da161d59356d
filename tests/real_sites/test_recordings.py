"""Replays of recorded Slurm sites, each from its folder alone."""

import pandas as pd
import pytest

import sim
from sim.analysis.audit import broken_rules
from tests.support import DATA, ROOT, outside_data

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

MICRO = "slurm/sites/micro"
AS_DOCUMENTED = {  # where Slurm 22.05 had a bug, or the export lacks the drain
    "10c_slurm_bug_throttled_array_reserves": ("long", 6),
    "13d_drain_without_event": ("b", 6),
    "15d_slurm_bug_gpu_given_while_sharded": ("whole", 45),
}
EXPERIMENTS = sorted(path.name for path in (DATA / MICRO).glob("*")) or ["01_cpus"]


def recorded_and_replayed(name):
    """Every attempt that Slurm started and every one of the replay, in seconds from 1970."""
    folder = outside_data(f"{MICRO}/{name}")
    run = sim.simulate(folder, warmup=0)
    assert broken_rules(run) == []
    rows = pd.read_csv(folder / "jobs.txt", sep="|", dtype=str).query("NodeList != 'None assigned'")
    real = rows.assign(start=rows.Start.astype(int)).rename(columns={"JobID": "job_id"})
    origin = pd.Timestamp(run.info["trace"]["origin"]).timestamp()
    ours = run.attempts.assign(start=run.attempts.start + origin)
    return [table.sort_values(["job_id", "start"]) for table in (real, ours)]


@pytest.mark.parametrize("name", [name for name in EXPERIMENTS if name not in AS_DOCUMENTED])
def test_a_single_rule_gives_slurms_starts(name):
    real, ours = recorded_and_replayed(name)
    assert list(ours.job_id) == list(real.job_id)
    assert list(ours.start) == pytest.approx(list(real.start), abs=3)


@pytest.mark.parametrize("name", AS_DOCUMENTED)
def test_what_the_record_cannot_teach_follows_slurms_manual(name):
    real, ours = recorded_and_replayed(name)
    job_name, start = AS_DOCUMENTED[name]
    (job_id,) = real.job_id[real.SubmitLine.str.contains(f"-J {job_name} ")]
    first = int((DATA / MICRO / name / "t0_epoch.txt").read_text())
    assert ours.set_index("job_id").start[job_id] - first == pytest.approx(start, abs=3)


def errors_of(folder):
    """The error of the mean wait and the mean error of a start, over the real mean wait."""
    ours, real = (sim.simulate(folder, policy, warmup=0) for policy in ("fair_tree", "recorded"))
    assert broken_rules(ours) == []
    assert ours.metrics["jobs_unfinished"] == ours.metrics["jobs_rejected"] == 0
    starts = [run.jobs.set_index("job_id").start for run in (ours, real)]
    wait = real.metrics["wait_mean_s"]
    return ours.metrics["wait_mean_s"] / wait - 1, (starts[0] - starts[1]).abs().mean() / wait


@pytest.mark.slow
@pytest.mark.parametrize("name", ["s1", "s1_repeat", "s1_repeat_shifted", "s2"])
def test_a_schedule_with_every_rule_is_close_to_slurms(name):
    of_mean, of_starts = errors_of(outside_data(f"slurm/sites/schedules/{name}"))
    assert abs(of_mean) < 0.15
    assert of_starts < 0.4


@pytest.mark.slow
def test_the_example_site_is_close_to_its_record():
    of_mean, of_starts = errors_of(ROOT / "traces" / "example_site")
    assert abs(of_mean) < 0.15
    assert of_starts < 0.4


@pytest.mark.slow
def test_validate_grades_the_replay_that_the_folder_gives():
    folder = ROOT / "traces" / "example_site"
    checks = sim.validate(folder, warmup=0, replicates=1).set_index("check")
    replayed = sim.simulate(folder, warmup=0).metrics["wait_mean_s"]
    assert checks.simulated["wait_mean_s"] == pytest.approx(replayed)


@pytest.mark.parametrize(
    ("keys", "turnaround_s"),
    [({"assume": "default"}, 1), ({"assume": "nothing"}, 1), ({"assume.turnaround": "0s"}, 0)],
)
def test_only_its_own_key_turns_off_a_folders_turnaround(keys, turnaround_s):
    run = sim.simulate(ROOT / "traces" / "example_site", warmup=0, **keys)
    assert run.attempts.restart_s.min() == turnaround_s
