"""How near forecasts come to real starts: `make forecasts` rewrites their tables in the manual.

Usage: python -m reports.forecasts FOLDER    (the one that holds slurm/ and histories/)
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import sim
from reports.pages import MANUAL, fill, markdown
from sim.model.units import DAY, human_time

_PAGE = MANUAL / "forecast.md"
_SAMPLED = 200
_LATELY_S = 14 * DAY
_HISTORY_S = 90 * DAY
_JOBS_PER_USER = 8
"""Lonestar6's cap, as `validate infer=true` finds it."""


def on_snapshots(schedules: Path, forks: int | None = None) -> pd.DataFrame:
    """For each pending job of each snapshot, the forecast and the `real` start, from then."""
    tables = []
    for folder in sorted(schedules.glob("*/snapshots/*")):
        record = pd.read_csv(folder.parents[1] / "jobs.txt", sep="|", dtype={"JobID": str})
        jobs = sim.forecast(folder, forks=forks)
        jobs["real"] = jobs.job_id.map(record.set_index("JobID").Start).astype(float)
        times = jobs[["start_p10", "start_p50", "start_p90", "real"]] - jobs.attrs["now"]
        tables.append(times.assign(snapshot=f"{folder.parents[1].name}/{folder.name}"))
    return pd.concat(tables, ignore_index=True)


def at_submission(jobs: pd.DataFrame, count: int) -> Iterator[dict[str, float]]:
    """Forecast jobs of the record's second half, each as it was submitted.

    The cluster is one pool of the most nodes that were in use in the two weeks before.
    """
    taken, freed = (
        jobs.groupby(time).gpus.sum() for time in (jobs.start, jobs.start + jobs.duration)
    )
    in_use, waits = taken.sub(freed, fill_value=0).sort_index().cumsum(), jobs.start - jobs.submit
    for job in jobs.iloc[len(jobs) // 2 :].sample(count, random_state=0).itertuples():
        now, known = job.submit, jobs.start < job.submit
        size = max(job.gpus, int(in_use.loc[now - _LATELY_S : now - 1].max()))
        record = jobs[jobs.submit.between(now - _HISTORY_S, now)]
        first = record.submit.min()
        record = record.assign(start=record.start.mask(record.start == now, now + 1))
        keys = {
            "cluster": {"nodes": 1, "gpus_per_node": size},
            "limits": {"jobs_per_user": _JOBS_PER_USER},
        }
        found = sim.forecast(record, at=f"{now - first}s", forks=19, **keys)
        band = found.set_index("job_id").loc[job.job_id, ["start_p10", "start_p50", "start_p90"]]
        own = waits[known & (jobs.user == job.user)]
        usual = (own if len(own) else waits[known]).median()
        yield dict(band.astype(float) - found.attrs["now"], real=job.start - now, usual=usual)


def _scores(jobs: pd.DataFrame, answer: pd.Series | int) -> dict[str, str]:
    errors = (answer - jobs.real).abs()
    return {"Mean error": human_time(errors.mean()), "Median error": human_time(errors.median())}


def _in_band(jobs: pd.DataFrame) -> str:
    return f"{jobs.real.between(jobs.start_p10, jobs.start_p90).mean():.0%}"


def snapshot_table(jobs: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {
            "Snapshot": name,
            "Pending": len(own),
            "Error of the forecast": f"{(own.start_p50 - own.real).abs().mean():.0f} s",
            "Error of “now”": f"{own.real.abs().mean():.0f} s",
            "In the band": _in_band(own),
        }
        for name, own in [*jobs.groupby("snapshot"), ("All", jobs)]
    ]
    return pd.DataFrame(rows)


def backtest_table(jobs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for which, own in (("All", jobs), ("Waited over 10 min", jobs[jobs.real > 600])):
        answers = {"Forecast": own.start_p50, "The user's median past wait": own.usual, "“Now”": 0}
        for name, answer in answers.items():
            row = {"Jobs": f"{which} ({len(own)})", "Answer": name} | _scores(own, answer)
            rows.append(row | {"In the band": _in_band(own) * (name == "Forecast")})
    return pd.DataFrame(rows)


def main(folder: Path) -> None:
    warnings.simplefilter("ignore", sim.ReplayWarning)
    record = sim.load_trace(folder / "histories" / "lonestar6_a100.csv.gz")
    tables = {
        "snapshots": snapshot_table(on_snapshots(folder / "slurm" / "sites" / "schedules")),
        "lonestar6": backtest_table(pd.DataFrame(at_submission(record, _SAMPLED))),
    }
    fill(_PAGE, {n: markdown(own, own.astype(str).to_numpy()) for n, own in tables.items()})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
