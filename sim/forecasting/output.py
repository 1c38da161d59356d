"""A forecast in words, and as files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from sim.forecasting.forecast import Forecast
from sim.io.files import has_mark
from sim.model import dates
from sim.model.text import listed
from sim.model.units import counted, human_time
from sim.store.folder import write_csv, write_json
from sim.store.staging import Layout

TABLE_FILE, ABOUT_FILE, CSV_FILE = "forecast.parquet", "forecast.json", "forecast.csv"
_MARK = "schedsim forecast"
_MOST_ROWS = 15
_CLEARLY_SOONER = 0.6
"""An alternative is recommended if it starts sooner in at least this share of the forks."""
_SHOWN_NOTES = ("forecast", "at", "job.", "site.events", "assume.time_limit")


def _own_files(out: Path) -> list[Path]:
    names = (ABOUT_FILE, TABLE_FILE, CSV_FILE) if has_mark(out / ABOUT_FILE, _MARK) else ()
    return [out / name for name in names if (out / name).is_file()]


LAYOUT = Layout([ABOUT_FILE, TABLE_FILE], _own_files)


def about(found: Forecast) -> dict[str, Any]:
    """All that is not in the table of jobs."""
    variants = found.dated(found.variants).drop(columns=["job_id", "user", "submit"])
    return {
        "now": found.now + found.epoch_s,
        "policy": found.policy,
        "forks": found.forks,
        "running": found.running,
        "new_job": variants.astype(object).where(variants.notna(), None).to_dict("records"),
        "assumptions": found.notes.assumptions,
        "warnings": found.notes.warnings,
    }


def write(found: Forecast, stage: Path, *, csv: bool) -> None:
    table = found.dated(found.jobs)
    table.to_parquet(stage / TABLE_FILE, index=False)
    if csv:
        write_csv(table, stage / CSV_FILE)
    write_json({"kind": _MARK, "format": 1} | about(found), stage / ABOUT_FILE)


def summary(found: Forecast, *, in_full: bool) -> Iterator[str | pd.DataFrame]:
    """Sentences and tables for the terminal. `in_full` lists every job and assumption."""
    jobs = found.jobs.drop(found.variants.index, errors="ignore")
    zone = " UTC" * bool(
        found.source.origin and not (found.source.timezone or found.source.wall_clock)
    )
    yield (
        f"At {dates.written(found.now, found.source)}{zone}: {found.running:,} running and "
        f"{len(jobs):,} pending. Under {found.policy}, in {found.forks} futures:"
        if len(found.jobs)
        else f"At {dates.written(found.now, found.source)}{zone}, no job is pending."
    )
    yield ""
    if len(found.variants):
        yield from _new_job(found)
    if len(jobs) and (in_full or found.variants.empty):
        yield _table(found, jobs if in_full else jobs.head(_MOST_ROWS))
        if not in_full and len(jobs) > _MOST_ROWS:
            yield f"Those are the first {_MOST_ROWS}. tables=true prints all."
    if never := int(jobs.start_p50.isna().sum()):
        yield f"Without a forecast, as they are held or cannot start: {counted(never, 'job')}."
    for note in found.notes.assumptions:
        if in_full or note["key"].startswith(_SHOWN_NOTES):
            yield note["text"]


def _new_job(found: Forecast) -> Iterator[str | pd.DataFrame]:
    asked, others = found.variants.iloc[0], found.variants.iloc[1:]
    where = f" in {asked.partition}" * bool(asked.partition)
    job = f"A job of {counted(asked.gpus, 'GPU')}{where}"
    if pd.isna(asked.start_p50):
        yield f"{job} has no forecast. In its way: {asked.reason}."
    else:
        yield (
            f"{job} would likely start {_ahead(found, asked.start_p50)}, at "
            f"{dates.written(int(asked.start_p50), found.source)} (80%: {_band(found, asked)}). "
            f"It would be number {found.jobs.place[asked.name]:,} in line. In its way: "
            f"{asked.reason}."
        )
    if others.empty:
        return
    best = others[others.sooner >= _CLEARLY_SOONER].sort_values("start_p50").change.tolist()
    yield (
        f"Likely sooner: {listed(best, 'or')}."
        if best
        else "No alternative is likely to be sooner."
    )
    cells = {
        "Likely start": [_ahead(found, time) for time in others.start_p50],
        "80% band": [_band(found, row) for row in others.itertuples()],
        "Sooner in": others.sooner.map("{:.0%}".format).tolist(),
        "In its way": others.reason.tolist(),
    }
    yield from ("", pd.DataFrame(cells, pd.Index(others.change, name="Instead")))


def _table(found: Forecast, jobs: pd.DataFrame) -> pd.DataFrame:
    cells = {
        "User": jobs.user.fillna("").tolist(),
        "GPUs": jobs.gpus.map("{:,}".format).tolist(),
        "Place": [
            f"{row.place:,}{f' in {row.partition}' * bool(row.partition)}"
            if pd.notna(row.place)
            else ""
            for row in jobs.itertuples()
        ],
        "Likely start": [_ahead(found, time) for time in jobs.start_p50],
        "80% band": [_band(found, row) for row in jobs.itertuples()],
        "In its way": jobs.reason.tolist(),
    }
    shown = {title: own for title, own in cells.items() if any(own)}
    return pd.DataFrame(shown, pd.Index(jobs.job_id, name="Job"))


def _ahead(found: Forecast, time: float) -> str:
    if pd.isna(time):
        return "unknown"
    return f"in {human_time(time - found.now)}" if time > found.now else "now"


def _band(found: Forecast, row: Any) -> str:
    if pd.isna(row.start_p10):
        return ""
    first, last = (
        _ahead(found, time).removeprefix("in ") for time in (row.start_p10, row.start_p90)
    )
    return first if first == last else f"{first} to {last}"
