"""Scenarios recorded from Kueue's own scheduler, each replayed by the engine from manifests."""

import json
from functools import cache
from itertools import groupby

import pytest
import yaml

from sim.policies import Kueue
from tests.direct import replay
from tests.policies.kueue_support import as_manifests
from tests.support import job, outside_data

QUEUED = 10_000
"""When the pending workloads join, long after the running ones were admitted."""
PERIOD = 4 * QUEUED


class RejectsNothing(Kueue):
    """As in Kueue, a workload that could never be admitted stays in its queue."""

    def refuses(self, job):
        return None


@cache
def recordings():
    described = yaml.safe_load(outside_data("kueue/cases.yaml").read_text())["cases"]
    lines = outside_data("kueue/random_cases.jsonl").read_text().splitlines()
    return [*described, *map(json.loads, lines)]


def rows_of(case, zero):
    """As in the recordings, nothing ends by itself while the case is on."""
    prefix = f"{case['name']}."
    for one in case["running"] + case["pending"]:
        row = job(prefix + one["name"], zero + one["created"], 15_000, one["gpus"])
        row |= {"account": prefix + one["queue"], "priority": one.get("priority", 0)}
        yield row | {"eligible": zero + one.get("admitted", QUEUED), "resumable": False}


def play(cases, policy, path):
    """Each case's events, as (second, `admit NAME` or `evict NAME`).

    The cases share one replay, each with a tree and a time of its own. Victims are not requeued.
    """
    rows = [row for at, case in enumerate(cases) for row in rows_of(case, at * PERIOD)]
    trees = (
        as_manifests(one["queues"], one.get("cohorts", ()), f"{one['name']}.") for one in cases
    )
    path.write_text(json.dumps({"kind": "List", "items": [one for tree in trees for one in tree]}))
    built = policy(manifests=path, preemption_strategies=cases[0].get("fairSharing"))
    until = f"{len(cases) * PERIOD}s"
    run = replay(rows, built, 1, 1000, assume={"abandon_after": 1}, until=until)
    first = min(row["submit"] for row in rows)
    events = {case["name"]: [] for case in cases}
    for stay in run.attempts.itertuples():
        name, _, workload = stay.job_id.partition(".")
        happened = [(stay.start, "admit"), (stay.end, "evict")][: 1 + (stay.outcome == "preempted")]
        for time, what in happened:
            if 0 <= (since := (time + first) % PERIOD - QUEUED) < 1000:
                events[name].append((since, f"{what} {workload}"))
    return events


def by_cycle(events):
    return [[what for _, what in same] for _, same in groupby(sorted(events), lambda one: one[0])]


def agrees(case, events):
    """In admissions and victims; and in what each cycle did, where that was recorded."""
    wanted = {f"admit {name}" for name in case["expect"]["admitted"]}
    wanted |= {f"evict {name}" for name in case["expect"]["victims"]}
    steps = [step.split(" ", 1) for step in case.get("trace", ())]
    cycles = by_cycle((int(number), what) for number, what in steps)
    return {what for _, what in events} == wanted and (not steps or by_cycle(events) == cycles)


@pytest.mark.slow
def test_every_scenario_gives_kueues_admissions_and_victims_in_kueues_order(tmp_path):
    def strategies(case):
        return case.get("fairSharing", [])

    agreed, blocked = [], []
    for _, group in groupby(sorted(recordings(), key=strategies), strategies):
        cases = list(group)
        events = play(cases, Kueue, tmp_path / "site.json")
        for case in cases:
            (agreed if agrees(case, events[case["name"]]) else blocked).append(case)
    assert len(agreed) == 260
    # In these, a StrictFIFO head that can never fit blocks its queue for ever. A replay rejects it.
    assert sorted(case["name"] for case in blocked) == ["r005", "r116"]
    for case in blocked:
        assert agrees(case, play([case], RejectsNothing, tmp_path / "site.json")[case["name"]])
