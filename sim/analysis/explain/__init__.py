"""Why a job waited, or how an account fared: in plain words, from a run's tables alone."""

from difflib import get_close_matches
from os import PathLike
from pathlib import Path

import pandas as pd

from sim.analysis.explain.account import tell_account
from sim.analysis.explain.history import History
from sim.analysis.explain.job import tell_guest, tell_job
from sim.analysis.explain.moment import tell_account_at, tell_job_at
from sim.analysis.explain.record import tell_recorded_account, tell_recorded_job
from sim.analysis.explain.text import Page
from sim.model.errors import InputError, some_of
from sim.model.text import listed, printable
from sim.model.units import counted
from sim.store.folder import read_run
from sim.store.run import Run

_MOST_COMPARED = 2000
"""At most this many ids are ranked by their likeness to an unknown one."""


def explain(
    run: Run | str | PathLike[str],
    job_id: str | int | None = None,
    *,
    account: str | None = None,
    at: object = None,
) -> str:
    """Say what happened to a job and why; or to an account, if no job has that name.

    `run` is a Run or its folder. `account` is a full path, or the end of just one. With `at`, a
    date or a time from the first submission, it tells of that moment alone.
    """
    if (job_id is None) == (account is None):
        raise InputError("explain takes either a job's id or an account.")
    if isinstance(run, str | PathLike):
        run = read_run(Path(run).expanduser(), tuples=False)
    elif not isinstance(run, Run):
        raise InputError(f"explain takes a Run or its folder, not a {type(run).__name__}.")
    name, page, history = str(account if job_id is None else job_id), Page(), History(run)
    paths = [path for path in history.paths if path == name]
    paths = paths or [path for path in history.paths if path.endswith(f"/{name}")]
    ids = pd.concat([run.jobs.job_id, run.guests.job_id])
    ids = ids if account is None else ids[:0]
    time = None if at is None else history.moment(at)
    if time is not None and (run.guests.job_id == name).any():
        raise InputError(printable(f"Job {name} never went to the scheduler, so it has no at=."))
    if time is not None and (ids == name).any():
        tell_job_at(page, history, name, time)
    elif time is not None and len(paths) == 1:
        tell_account_at(page, history, paths[0], time)
    elif (ids == name).any():
        tell = tell_guest if (run.guests.job_id == name).any() else tell_job
        (tell_recorded_job if run.is_recorded else tell)(page, history, name)
        if paths:
            page.paragraph(f"An account has this name too. Ask for it with account={name}.")
    elif len(paths) == 1:
        (tell_recorded_account if run.is_recorded else tell_account)(page, history, paths[0])
    elif paths:
        raise InputError(printable(f"Several accounts end in {name}: {some_of(paths)}."))
    else:
        raise InputError(printable(_unknown(name, ids, history)))
    page.paragraph(history.footnote())
    return str(page)


def _unknown(name: str, ids: pd.Series, history: History) -> str:
    text = f"This run has no {'job or ' * bool(len(ids))}account {name!r}."
    if near := _nearest(name, ids, history.paths):
        text += f" Did you mean {listed(near, 'or')}?"
    else:
        text += f" Its jobs are {some_of(ids[:3])} and so on." * bool(len(ids))
        text += f" Its accounts are {some_of(history.paths)}."
    skipped = history.run.info["trace"]["skipped"]
    if skipped and len(ids):
        reasons = some_of(f"{reason} ({count:,})" for reason, count in skipped.items())
        text += f" It skipped {counted(sum(skipped.values()), 'job')} of the trace: {reasons}."
    return text


def _nearest(name: str, ids: pd.Series, paths: list[str]) -> list[str]:
    """Up to three likely names. Of many ids, only those that contain it or begin alike count."""
    containing = ids[ids.str.contains(name, regex=False)][:_MOST_COMPARED].tolist() if name else []
    for length in range(1, len(name) + 1):
        if len(ids) <= _MOST_COMPARED or not (alike := ids.str.startswith(name[:length])).any():
            break
        ids = ids[alike]
    names = dict.fromkeys([*containing, *ids[:_MOST_COMPARED], *paths])
    same = [known for known in names if known.lower().lstrip("0") == name.lower().lstrip("0")]
    return list(dict.fromkeys([*same, *get_close_matches(name, names), *containing]))[:3]
