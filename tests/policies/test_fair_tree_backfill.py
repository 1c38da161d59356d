"""Backfill puts off, skips and resumes much of its work. It must equal one that does it all."""

import random
from collections import Counter
from itertools import islice

import pandas as pd
import pytest

from sim.model.units import FOREVER
from sim.policies import FairTree
from sim.policies.fair_tree import pending, planner, policy
from tests.direct import replay
from tests.support import job


class PlainBackfill:
    """Each blocked job reserves at its turn, by trying every time. It knows of no partitions."""

    def __init__(self, settings, pending, running, view):
        self.settings, self.pending, self.running, self.view = settings, pending, running, view
        self.reserved, self.tested, self.tasks = [], Counter(), Counter()

    def starts(self):
        queue = self.pending.in_order(self.passed_over)
        for _, _, own, lane, length_s in islice(queue, self.settings.bf_max_job_test):
            self.tested[own.user] += 1
            if plan := self.running.plan(own, lane.kind, self.open(own, self.view.now, length_s)):
                yield own, plan
            else:
                self.tasks[own.array] += 1 if self.reserve(own, lane.kind, length_s) else FOREVER

    def passed_over(self, own, lane):
        if own.array and self.tasks[own.array]:
            return self.tasks[own.array] >= self.settings.bf_max_job_array_resv
        too_many = 0 < self.settings.bf_max_job_user <= self.tested[own.user]
        return too_many or not self.view.within_limits(own)

    def open(self, own, start, length_s, site=True):
        nodes = self.view.open_to(own, start) if site else self.view.resources.all_nodes
        for taken, since, until in self.reserved:
            if since <= start + length_s and until > start:
                nodes -= taken
        return nodes

    def reserve(self, own, kind, length_s):
        view, step_s = self.view, self.settings.bf_resolution
        time, horizon = view.now, view.now + self.settings.bf_window + 1
        estimates = self.running.estimates(kind)
        openings = [horizon, *view.calendar.changes, *(end for _, _, end in self.reserved)]
        while time < horizon:
            until = min(opening for opening in openings if opening > time)
            nodes = self.open(own, time, length_s)
            if estimates.timeline.fits_before(own, until, nodes):
                start, taken = estimates.of(own, own.order, nodes)
                start = max(start, time, view.now + 1)
                if start < until and taken:
                    end = start + length_s
                    if not taken - self.open(own, start, length_s, site=False):
                        self.reserved.append((taken, start - start % step_s, end + -end % step_s))
                        return True
                    until = start
            time = until
        return False


def bursts(seed, arrays):
    """Runs of like jobs, which overload six nodes."""
    rng, jobs, submit = random.Random(seed), [], 0
    while len(jobs) < 50:
        submit, name = submit + rng.choice([0, 20, 200]), len(jobs)
        gpus, limit = rng.choice([1, 1, 2, 3, 8, 8, 12, 24]), rng.choice([200, 300, 900, 2500])
        more = {
            "time_limit": limit,
            "priority": rng.randrange(3),
            "cpus": gpus * rng.choice([1, 3]),
        }
        more |= {"array": str(name)} if arrays and name % 2 else {}
        account = rng.choice("abcd")
        for n in range(rng.choice([1, 1, 2, 6])):
            duration = rng.randrange(20, limit + 20)
            jobs.append(job(f"{name}_{n}", submit, duration, gpus, account, user=account, **more))
    return jobs


SITES = {
    "plain": ({}, {}),
    "short window": ({"bf_window": "30m", "bf_resolution": "5m", "bf_max_job_test": 20}, {}),
    "aging": ({"priority_weight_age": 10**5, "priority_max_age": "30m"}, {}),
    "arrays": ({"bf_max_job_array_resv": 2, "bf_max_job_user": 8}, {}),
    "preemption": ({"preempt_type": "qos", "preempt_exempt_time": "5m"}, {}),
    "racks": ({}, {"racks": 2, "placement": {"name": "pack", "max_wait": "9m"}}),
    "cpus": ({}, {"cluster": {"cpus_per_node": 26}, "placement": {"name": "slurm"}}),
    "limits": ({}, {"limits": {"gpus_per_user": 24}, "placement": {"name": "spread"}}),
    "maintenance": ({}, {"site": {"outages": [{"start": "50m", "end": "1h"}]}}),
}


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
@pytest.mark.parametrize("site", SITES)
def test_the_schedule_is_that_of_a_plain_backfill(monkeypatch, site, seed):
    own, keys = SITES[site]
    case = (bursts(f"{site}{seed}", site == "arrays"), {"name": "fair_tree"} | own, 6)
    quick = replay(*case, **keys)
    monkeypatch.setattr(planner, "_FEW", 0)
    pd.testing.assert_frame_equal(quick.attempts, replay(*case, **keys).attempts)
    monkeypatch.setattr(policy, "Backfill", PlainBackfill)
    monkeypatch.setattr(pending, "_LONGEST_RUN", 1)
    monkeypatch.setattr(FairTree, "_has_room", lambda self: True)
    pd.testing.assert_frame_equal(quick.attempts, replay(*case, **keys).attempts)
