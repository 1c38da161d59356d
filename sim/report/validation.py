"""A validation in words and tables, for the page and for the terminal."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from sim.analysis import agreement, metrics
from sim.analysis.agreement import SIDES, Agreement
from sim.analysis.queue_agreement import QueueAgreement
from sim.analysis.statistics import share
from sim.model.units import HOUR, counted, human_time
from sim.report import numbers
from sim.store.study import Study

_GROUPINGS = {"size": "job size", "account": "account", "period": "period"}
_BY_GROUP = {f"wait_by_{by}": f"Mean wait of each {noun}" for by, noun in _GROUPINGS.items()}
_BY_GROUP["queue_by_day"] = "Mean queue of each day"
_TITLES = _BY_GROUP | {"waiting_job_hours": "Waiting, in job-hours"}
_VERDICTS = {
    "good": "Trust the replay for the level of waits, and for who waits and when.",
    "fair": "Trust the replay for overall waits, but not for waits by {missed}.",
    "rough": "Use the replay to find large effects and their direction. Do not quote its waits.",
    "poor": "Do not trust this replay. It does not reproduce what happened.",
    "untested": "Too few jobs waited for this trace to test the replay.",
}
_OF_A_QUEUE = {
    "good": "Trust the replay for how much waiting there is, and when; not for who waits.",
    "fair": "Trust the replay for how much waiting there is, but not for when.",
}
_TELLING_SHARE = 0.2
"""A larger gap between the two sides' shares of waiting beside idle GPUs is pointed out."""


def verdict(found: Agreement | QueueAgreement) -> str:
    if isinstance(found, QueueAgreement):
        return f"Verdict: {found.verdict}. {(_VERDICTS | _OF_A_QUEUE)[found.verdict]}"
    missed = ", or by ".join(_GROUPINGS[by] for by in found.missed_groupings())
    return f"Verdict: {found.verdict}. {_VERDICTS[found.verdict].format(missed=missed)}"


def checks(found: Agreement | QueueAgreement) -> pd.DataFrame:
    rows = {}
    for row in found.checks.itertuples():
        if row.Index == "utilization":
            error = numbers.interval("utilization", row.error, math.nan, change=True)
        else:
            error = relative(row.error, signed=row.Index not in _BY_GROUP)
        values = (row.recorded, row.simulated)
        shown = ["" if math.isnan(value) else numbers.shown(row.Index)(value) for value in values]
        title = _TITLES.get(row.Index) or metrics.named(row.Index).title
        rows[title] = [*shown, error, row.grade]
    return pd.DataFrame(rows, ["Recorded", "Simulated", "Error", "Agreement"]).T


def by_group(found: Agreement, grouping: str) -> pd.DataFrame:
    """A table of each group's mean waits. Accounts are in order of their count of jobs."""
    means = found.by(grouping)
    if grouping == "account":
        means = means.sort_values("jobs", ascending=False, kind="stable")
    table = means[SIDES].map(human_time).rename(columns=str.title)
    table.insert(0, "Jobs", means.jobs.map("{:,}".format))
    errors = (means.simulated - means.recorded) / means.recorded.where(means.recorded > 0)
    table["Error"] = errors.map(relative)
    return table.set_axis(means.index.astype(str)).rename_axis(_GROUPINGS[grouping].capitalize())


def relative(error: float, *, signed: bool = True) -> str:
    if math.isnan(error):
        return "n/a"
    rounded = round(error, 2)
    return f"{rounded:{'+' * signed},.0%}".replace("-", "−") if rounded else "0%"


def yardstick(study: Study, found: Agreement) -> pd.DataFrame:
    """The replay's error on the second half, beside that of a guess and beside its own noise."""
    errors = found.yardstick()
    table = errors.map(relative).set_axis(["Replay", "Repeating the first half"], axis=1)
    replays = study.results[study.results.cell == list(study.runs)[-1]]
    if len(replays) > 1:
        reach = (replays[errors.index].max() - replays[errors.index].min()) / 2
        real = found.checks.recorded[errors.index]
        table["The replay's noise"] = "±" + (reach / real.where(real > 0)).map(
            partial(relative, signed=False)
        )
    titles = [metrics.named(name).title for name in errors.index]
    return table.replace("±n/a", "n/a").set_axis(titles).rename_axis("Error on the second half")


def waiting(found: Agreement) -> pd.DataFrame:
    """Where the recorded waiting went; empty if there was none."""
    seconds = found.waiting()
    seconds = seconds[:0] if not seconds.any() else seconds
    columns = {
        "Share": (seconds / seconds.sum()).map("{:.0%}".format),
        "Job-hours": (seconds / HOUR).map(numbers.whole),
    }
    return pd.DataFrame(columns).rename_axis("Recorded waiting")


def remarks(study: Study, found: Agreement | QueueAgreement) -> Iterator[str]:
    """What bears on the verdict, and where to look if it is not good."""
    if isinstance(found, QueueAgreement):
        yield from _of_a_queue(study, found)
        return
    compared = f"This covers {counted(len(found.jobs), 'job')}. Waits count from becoming eligible."
    if found.left_out:
        compared += f" It leaves out {counted(found.left_out, 'job')} that only one side has."
    yield compared
    if found.verdict == "untested":
        yield (
            f"It takes {agreement.LEAST_QUEUED} jobs that waited over {agreement.QUEUED_S} s. The "
            f"record has {found.queued.recorded}, and the replay {found.queued.simulated}."
        )
        return
    yield (
        f"Job by job, {found.alike_share():.0%} of the waits are within {agreement.NOISE_S} s or "
        f"{agreement.CLOSE_TOTAL:.0%} of the record. Scheduling is chaotic, so that is not graded."
    )
    yield from _spread(study, found)
    ours, guess = found.yardstick().loc["wait_mean_s"]
    if abs(ours) > abs(guess) and found.verdict != "good":
        yield (
            f"Simply repeating the first half's waits does better on the second ({relative(guess)} "
            f"against {relative(ours)} in the mean), though it cannot answer a what-if."
        )
    if found.verdict != "good":
        yield from _leads(found)
        if not study.inference and found.checks.error["wait_mean_s"] < 0:
            yield "infer=true looks for such rules in the record."


def _of_a_queue(study: Study, found: QueueAgreement) -> Iterator[str]:
    yield (
        f"This covers {counted(len(found.samples), 'sample')} of the queue, on "
        f"{counted(len(found.days), 'day')}. It must count the same kinds of job as the trace."
    )
    if missing := found.days.index.max() + 1 - len(found.days):
        yield f"Both sides leave out {counted(missing, 'day')} without a sample."
    if len(found.days) > 1:
        real, ours = found.days.iloc[(len(found.days) + 1) // 2 :].mean()
        yield (
            "On the later half of those days, the replay errs by "
            f"{relative(share(ours - real, real))}, "
            f"and simply repeating the earlier half by {relative(found.repeating_error())}."
        )
    if len(means := study.results.wait_mean_s) > 1 and means.any():
        noise = relative((means.max() - means.min()) / 2 / means.mean(), signed=False)
        yield f"Over {len(means)} shaken copies, the replay's own noise is ±{noise}."


def _spread(study: Study, found: Agreement) -> Iterator[str]:
    means = study.results.wait_mean_s[study.results.cell == list(study.runs)[1]]
    real, ours = found.checks.loc["wait_mean_s", SIDES]
    if len(means) < 2 or not real > 0:
        return
    ends = (ours + end - means.iloc[0] for end in (means.min(), means.max()))
    low, high = (relative(end / real - 1) for end in ends)
    extent = f"stays at {low}" if low == high else f"runs from {low} to {high}"
    yield (
        f"Over {len(means)} replays, with submissions moved by up to {study.first.config['shake']} "
        f"in all but the first, the error of the mean wait {extent}."
    )


def _leads(found: Agreement) -> Iterator[str]:
    """Suggest where to look for the cause of a disagreement."""
    mean, idle = found.checks.loc["wait_mean_s"], found.idle_waiting()
    if idle["recorded"] - np.nan_to_num(idle["simulated"]) > _TELLING_SHARE:
        yield (
            f"For {idle['recorded']:.0%} of the recorded waiting, enough GPUs stood idle. So "
            "something that the replay lacks held jobs back: look for limits, partitions, "
            "reservations, outages, or a cluster that is smaller than the one given."
        )
    elif mean.grade == agreement.CLOSE:
        yield "Check what orders the queue: the shares, usage at the start, and priority weights."
    elif mean.simulated < mean.recorded:
        yield (
            "The replay's waits are too short. Look for jobs that the trace lacks, outages, "
            "limits, or a policy that passes blocked jobs less freely."
        )
    else:
        yield (
            "The replay's waits are too long. Look for a larger cluster, limits or GPU types that "
            "did not really bind, or a policy that passes blocked jobs more freely."
        )
